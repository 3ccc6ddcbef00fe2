package runlog

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"sluice.dev/sluice/internal/blob"
)

// archiveTimeout bounds the move of one log.
const archiveTimeout = 2 * time.Minute

// ArchiveIn makes the store move each log to archive when its execution ends, so that it outlives the folder.
func (s *Store) ArchiveIn(archive blob.Store) *Store {
	s.archive = archive
	return s
}

func (id ID) key() string { return path.Join(id.Kind, id.Namespace, id.Name, id.UID) }

// open prefers the folder, which has a log only while it is newer than the archive's.
func (s *Store) open(ctx context.Context, id ID) (io.ReadCloser, error) {
	name, err := s.file(id)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) && s.archive != nil {
		return s.archive.Open(ctx, id.key())
	}
	return file, err
}

// restore brings back the lines of earlier executions, which the next upload would otherwise replace.
func (s *Store) restore(id ID, name string) error {
	if _, err := os.Stat(name); s.archive == nil || err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), archiveTimeout)
	defer cancel()
	content, err := s.archive.Open(ctx, id.key())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	return blob.Folder(s.dir).Put(ctx, id.key(), content)
}

// retire leaves the log in the folder if the archive does not take it.
func (s *Store) retire(id ID, name string) error {
	if s.archive == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), archiveTimeout)
	defer cancel()
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := s.archive.Put(ctx, id.key(), file); err != nil {
		return err
	}
	return os.Remove(name)
}

func (s *Store) deleteArchived(kind, namespace, name string) error {
	if s.archive == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), archiveTimeout)
	defer cancel()
	return s.archive.Delete(ctx, path.Join(kind, namespace, name))
}
