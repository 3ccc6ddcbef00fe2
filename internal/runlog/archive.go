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
	"sluice.dev/sluice/internal/limits"
)

const (
	// archiveTimeout bounds the move of one log.
	archiveTimeout = 2 * time.Minute
	// copyPause is the wait between a line and its copy in the archive, for a short log.
	copyPause = 3 * time.Second
	// clockSlack allows for the archive's clock, and is less than a failover takes.
	clockSlack = 2 * time.Second
)

// ArchiveIn makes the store copy each log to archive as it grows, and move it there when its execution ends, so that it outlives the folder.
func (s *Store) ArchiveIn(archive blob.Store) *Store {
	s.archive = archive
	return s
}

func (id ID) key() string { return path.Join(id.Kind, id.Namespace, id.Name, id.UID) }

// outdated reports a log of the folder that a crash left, and with which another machine has since gone on.
func (s *Store) outdated(ctx context.Context, id ID, local fs.FileInfo) bool {
	stored, _ := s.archive.List(ctx, id.key()) // with the archive away, the folder's is the best there is
	return len(stored) == 1 && stored[0].Modified.Sub(local.ModTime()) > clockSlack
}

// inArchive reports whether the archive, and not the folder, is the place to look for a log.
func (s *Store) inArchive(ctx context.Context, id ID, name string) bool {
	if s.archive == nil {
		return false
	}
	local, err := os.Stat(name)
	return err != nil || s.writer(id) == nil && s.outdated(ctx, id, local)
}

func (s *Store) open(ctx context.Context, id ID) (io.ReadCloser, error) {
	name, err := s.file(id)
	if err != nil {
		return nil, err
	}
	if !s.inArchive(ctx, id, name) {
		// The file goes when its execution ends, which may be now.
		if file, err := os.Open(name); s.archive == nil || !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	return s.archive.Open(ctx, id.key())
}

// restore brings back the lines of earlier executions, which the next upload would otherwise replace.
func (s *Store) restore(id ID, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), archiveTimeout)
	defer cancel()
	if !s.inArchive(ctx, id, name) {
		return nil
	}
	content, err := s.archive.Open(ctx, id.key())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	return blob.Folder(s.dir).Put(ctx, id.key(), content)
}

// copyAsItGrows bounds what is lost with the machine. An object cannot be added
// to, so each copy is the whole log, and each mebibyte of it adds a second's wait.
func (w *Writer) copyAsItGrows(grown <-chan struct{}) {
	var size limits.Size
	for grown != nil {
		<-grown
		select {
		case <-w.closed:
			return
		case <-time.After(copyPause + time.Duration(size/limits.MiB)*time.Second):
		}
		grown = w.growth()
		size, _ = w.store.upload(w.id, w.file.Name()) // the last upload reports an archive that stays away
	}
}

func (s *Store) upload(id ID, name string) (limits.Size, error) {
	ctx, cancel := context.WithTimeout(context.Background(), archiveTimeout)
	defer cancel()
	file, err := os.Open(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return limits.Size(info.Size()), s.archive.Put(ctx, id.key(), io.LimitReader(file, info.Size()))
}

// retire leaves the log in the folder if the archive does not take it.
func (s *Store) retire(id ID, name string) error {
	if s.archive == nil {
		return nil
	}
	if _, err := s.upload(id, name); err != nil {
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
