package source

import (
	"bufio"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/go-git/go-billy/v5"
)

// packView is a mirror's folder without its retired packs.
type packView struct {
	billy.Filesystem
	dir     string
	retired []string
}

// ReadDir also passes over a file that goes while it lists, for which go-git would see no pack at all.
func (v packView) ReadDir(path string) ([]fs.FileInfo, error) {
	if path != packFolder("") {
		return v.Filesystem.ReadDir(path)
	}
	return slices.DeleteFunc(packFiles(v.dir), func(file fs.FileInfo) bool {
		return slices.Contains(v.retired, filepath.Join(packFolder(v.dir), file.Name()))
	}), nil
}

// Open buffers an index, which go-git reads from start to end, four bytes at a time.
func (v packView) Open(path string) (billy.File, error) {
	file, err := v.Filesystem.Open(path)
	if err != nil || filepath.Ext(path) != ".idx" {
		return file, err
	}
	return bufferedIndex{File: file, buffer: bufio.NewReader(file), stat: func() (fs.FileInfo, error) { return v.Stat(path) }}, nil
}

type bufferedIndex struct {
	billy.File
	buffer *bufio.Reader
	stat   func() (fs.FileInfo, error)
}

func (i bufferedIndex) Read(into []byte) (int, error) { return i.buffer.Read(into) }

// Stat lets go-git refuse a damaged index before it allocates by that one's counts.
func (i bufferedIndex) Stat() (fs.FileInfo, error) { return i.stat() }
