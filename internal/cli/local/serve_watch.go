package local

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

// watchedFS watches the folder of whatever a definition looks for, found or
// not, before it is read: so no save is missed, and a missing file is seen when it comes.
type watchedFS struct{ site *site }

func (w watchedFS) Open(name string) (fs.File, error) {
	w.site.watch(filepath.Dir("/" + name))
	return w.site.disk.Open(name)
}

func (w watchedFS) Stat(name string) (fs.FileInfo, error) {
	w.site.watch(filepath.Dir("/" + name))
	return fs.Stat(w.site.disk, name)
}

func (w watchedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	w.site.watch(filepath.Clean("/" + name))
	return fs.ReadDir(w.site.disk, name)
}

func (s *site) startWatching() {
	var err error
	if s.watcher, err = fsnotify.NewWatcher(); err != nil {
		fmt.Fprintf(s.stderr, "warning: saved files will not be reloaded: %v\n", err)
	}
}

// watch watches folders, not files, since editors save by renaming.
func (s *site) watch(dir string) {
	if s.watcher != nil {
		_ = s.watcher.Add(dir) // one that is missing is noticed from the folder above
	}
}

func (s *site) close() {
	if s.watcher != nil {
		_ = s.watcher.Close() // nothing is left to do about it
	}
}

// quietPeriod lets the several writes of one save count once.
const quietPeriod = 100 * time.Millisecond

// follow reloads after each save, until ctx ends.
func (s *site) follow(ctx context.Context) {
	if s.watcher == nil {
		<-ctx.Done()
		return
	}
	var quiet <-chan time.Time
	for {
		select {
		case change := <-s.watcher.Events:
			if change.Op != fsnotify.Chmod && (mattersToSite(change.Name) || slices.Contains(s.roots, change.Name)) {
				quiet = time.After(quietPeriod)
			}
		case <-s.watcher.Errors:
			quiet = time.After(quietPeriod) // changes may have been missed
		case <-quiet:
			if err := s.deploy(ctx, s.load(ctx)); err != nil && ctx.Err() == nil {
				fmt.Fprintln(s.stderr, "error:", err)
			}
		case <-ctx.Done():
			return
		}
	}
}
