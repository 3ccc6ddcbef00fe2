// Package runlog keeps the logs of builds and policy runs, by job and step.
//
// A run has one file. After a line that names the format, each line either
// declares a stream ("=3 " and the Stream as JSON) or belongs to one ("3 text").
package runlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/limits"
)

const formatLine = "sluice-run-log 1\n"

// ID names the log of one run. The UID keeps a recreated run from inheriting it.
type ID struct{ Kind, Namespace, Name, UID string }

// Stream is the step that a line came from.
type Stream struct {
	// Attempt counts the run's executions from 1.
	Attempt int    `json:"attempt"`
	Job     string `json:"job,omitempty"`
	// Step counts from 1; lines of the job itself have 0.
	Step     int    `json:"step,omitempty"`
	StepName string `json:"stepName,omitempty"`
}

// Line is one line of a log, without its line ending.
type Line struct {
	Stream
	Text string `json:"text"`
}

// Store keeps logs in a folder.
type Store struct {
	dir     string
	jobSize limits.Size
	// archive may be nil.
	archive blob.Store

	mu      sync.Mutex
	writers map[ID]*Writer
}

// NewStore returns a store that creates dir on the first write.
func NewStore(dir string, limits limits.Limits) *Store {
	return &Store{dir: dir, jobSize: limits.LogSize, writers: map[ID]*Writer{}}
}

// Room is the free space on the store's disk, where that can be told.
func (s *Store) Room() (room limits.Size, known bool) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(s.dir, &disk)
	if errors.Is(err, fs.ErrNotExist) {
		err = syscall.Statfs(filepath.Dir(s.dir), &disk)
	}
	// Some file systems give no size at all.
	return limits.Size(disk.Bavail) * limits.Size(disk.Bsize), err == nil && disk.Blocks > 0
}

var errBadID = errors.New("not the name of a run")

func (s *Store) path(parts ...string) (string, error) {
	for _, part := range parts {
		if part == "." || strings.ContainsAny(part, "/\x00") || !fs.ValidPath(part) {
			return "", fmt.Errorf("%q is %w", part, errBadID)
		}
	}
	return filepath.Join(s.dir, filepath.Join(parts...)), nil
}

func (s *Store) file(id ID) (string, error) { return s.path(id.Kind, id.Namespace, id.Name, id.UID) }

func (s *Store) writer(id ID) *Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writers[id]
}

// Delete removes the logs of every run that has had this name. An absent log is no error.
func (s *Store) Delete(kind, namespace, name string) error {
	dir, err := s.path(kind, namespace, name)
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir), s.deleteArchived(kind, namespace, name))
}
