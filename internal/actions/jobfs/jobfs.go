// Package jobfs reads a folder that a job's processes may change at any moment.
//
// An os.Root keeps links from leading out, but its own file system blocks for
// ever on a named pipe that took the place of a file or folder after a listing.
package jobfs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// FS is a root as a file system. Open takes regular files only, and ReadDir folders only.
type FS struct{ Root *os.Root }

// Open implements fs.FS.
func (f FS) Open(name string) (fs.File, error) {
	file, err := f.Root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a regular file", path.Base(name))
	}
	return file, nil
}

// ReadDir implements fs.ReadDirFS.
func (f FS) ReadDir(name string) ([]fs.DirEntry, error) {
	folder, err := f.Root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	entries, err := folder.ReadDir(0)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Stat implements fs.StatFS.
func (f FS) Stat(name string) (fs.FileInfo, error) { return f.Root.Stat(name) }

// Lstat implements fs.ReadLinkFS.
func (f FS) Lstat(name string) (fs.FileInfo, error) { return f.Root.Lstat(name) }

// ReadLink implements fs.ReadLinkFS.
func (f FS) ReadLink(name string) (string, error) { return f.Root.Readlink(name) }
