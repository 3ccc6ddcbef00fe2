package process

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

func (e *Executor) newWorkspace() (string, error) {
	dir, err := os.MkdirTemp(e.options.Dir, "command-")
	if err != nil {
		return "", fmt.Errorf("creating a workspace: %w", err)
	}
	return dir, nil
}

// folderWithin refuses a path that leaves top, by .. or by a link.
func folderWithin(top, name string) (string, error) {
	root, err := os.OpenRoot(top)
	if err != nil {
		return "", err
	}
	defer func() { _ = root.Close() }()
	if info, err := root.Stat(filepath.Clean(name)); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%q is not a folder within the source; correct the path", name)
	}
	return filepath.Join(top, name), nil
}

// removeAll also removes folders that a step made read-only, as Go does with its module cache.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	// What cannot be unlocked is reported by the second removal.
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
