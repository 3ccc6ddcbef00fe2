package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// partialDir holds blobs that are still being written, so that List never shows them.
const partialDir = ".partial"

// Folder is a Store in a local directory, which it creates on the first write.
type Folder string

func (f Folder) path(key string) (string, error) {
	if first, _, _ := strings.Cut(key, "/"); !fs.ValidPath(key) || key == "." || first == partialDir {
		return "", fmt.Errorf("%q is not a valid blob key", key)
	}
	return filepath.Join(string(f), filepath.FromSlash(key)), nil
}

// Put implements Store.
func (f Folder) Put(_ context.Context, key string, content io.Reader) error {
	path, err := f.path(key)
	if err != nil {
		return err
	}
	if err := f.write(path, content); err != nil {
		return fmt.Errorf("storing %s: %w", key, err)
	}
	return nil
}

func (f Folder) write(path string, content io.Reader) error {
	staging := filepath.Join(string(f), partialDir)
	if err := errors.Join(os.MkdirAll(staging, 0o700), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	partial, err := os.CreateTemp(staging, "")
	if err != nil {
		return err
	}
	_, err = io.Copy(partial, content)
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return nil
}

// Open implements Store.
func (f Folder) Open(_ context.Context, key string) (io.ReadCloser, error) {
	path, err := f.path(key)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// List implements Store.
func (f Folder) List(_ context.Context, dir string) ([]Info, error) {
	if _, err := f.path(dir); err != nil {
		return nil, err
	}
	var found []Info
	err := fs.WalkDir(os.DirFS(string(f)), dir, func(key string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			if info, err = entry.Info(); err == nil {
				found = append(found, Info{Key: key, Size: info.Size(), Modified: info.ModTime()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // never written, or deleted during the walk
		}
		return err
	})
	slices.SortFunc(found, func(a, b Info) int { return strings.Compare(a.Key, b.Key) })
	return found, err
}

// Delete implements Store.
func (f Folder) Delete(_ context.Context, key string) error {
	path, err := f.path(key)
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}
