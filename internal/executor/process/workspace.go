package process

import (
	"fmt"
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
