package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// state lists the entries that belong to one history of a control plane. Caches are
// among them, so that a run never reads what a run of another history wrote.
var state = []Entry{API, Flows, Snapshots, RunLogs, Blobs, Mirrors}

// Replace makes the entries of staged, a folder on the same file system, this folder's state. The
// exchange is left to the next Acquire or Lock.Settle, which moves the present state to Path(Replaced, aside).
func (d Dir) Replace(staged Dir, aside string) error {
	if _, err := os.Lstat(d.Path(Replaced, aside)); err == nil {
		return fmt.Errorf("%s exists already; try again", d.Path(Replaced, aside))
	}
	if err := os.MkdirAll(d.Path(incoming), 0o700); err != nil {
		return err
	}
	return os.Rename(string(staged), d.Path(incoming, aside))
}

// Settle carries out Replace. Every step is one rename, so after a crash it carries on where it was.
func (l *Lock) Settle() error {
	waiting, err := os.ReadDir(l.dir.Path(incoming))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range waiting {
		if err == nil {
			err = l.dir.exchange(Dir(l.dir.Path(incoming, entry.Name())), Dir(l.dir.Path(Replaced, entry.Name())))
		}
	}
	if err != nil {
		return fmt.Errorf("finishing the restore of %s: %w; nothing is lost, and the next start tries again", l.dir, err)
	}
	return os.Remove(l.dir.Path(incoming))
}

func (d Dir) exchange(staged, aside Dir) error {
	// The format file makes aside a data folder, and marks that all of the earlier state is in it.
	if _, err := os.Stat(aside.Path(formatFile)); err != nil {
		if err := os.MkdirAll(string(aside), 0o700); err != nil {
			return err
		}
		if err := d.moveState(aside); err != nil {
			return err
		}
		if err := aside.writeFormat(); err != nil {
			return err
		}
	}
	if err := staged.moveState(d); err != nil {
		return err
	}
	if err := os.RemoveAll(string(staged)); err != nil {
		return err
	}
	if kept, err := os.ReadDir(string(aside)); err != nil || len(kept) > 1 {
		return err
	}
	// There was no earlier state.
	err := os.RemoveAll(string(aside))
	_ = os.Remove(filepath.Dir(string(aside))) // it may hold that of other restores
	return err
}

func (d Dir) moveState(to Dir) error {
	for _, entry := range state {
		if err := os.Rename(d.Path(entry), to.Path(entry)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
