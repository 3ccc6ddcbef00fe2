package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"sluice.dev/sluice/internal/cli/term"
)

// saveQuiet lets an editor or a checkout finish writing before a snapshot is taken.
const saveQuiet = 150 * time.Millisecond

// deliverEachChange delivers now and after every save, until it is interrupted. A save ends the wait for the delivery before it.
func (d *deliverCommand) deliverEachChange(ctx context.Context, conn *connection, began time.Time) error {
	saved, err := watchFolder(ctx, d.folder, string(d.dataDir))
	if err != nil {
		return fmt.Errorf("watching %s: %w", d.folder, err)
	}
	var shown string
	for ; ctx.Err() == nil; began = time.Now() {
		round, nextRound := context.WithCancel(ctx)
		go func() {
			defer nextRound()
			select {
			case <-saved:
			case <-round.Done():
			}
		}()
		if outcome := d.deliverRound(round, conn, began, shown); round.Err() == nil && outcome != shown {
			shown = outcome
			d.note("\nWatching %s for changes. Press Ctrl-C to stop.", d.folder)
		}
		<-round.Done()
	}
	return nil
}

// deliverRound reports an outcome only if it is not the one on the screen: a
// save that changes nothing stays silent, also when this output is such a save.
func (d *deliverCommand) deliverRound(ctx context.Context, conn *connection, began time.Time, shown string) (outcome string) {
	var results []*deliveryResult
	project, err := d.loadProject()
	if err == nil {
		results, err = d.deliver(ctx, conn, project)
	}
	for _, result := range results {
		outcome += fmt.Sprintln(result.Build, result.Release, result.Phase, result.Message)
	}
	if err == nil && outcome != shown {
		for _, result := range results {
			err = errors.Join(err, d.report(ctx, conn, result, time.Since(began)))
		}
	}
	if err != nil {
		if outcome = err.Error(); outcome != shown && ctx.Err() == nil {
			fmt.Fprintln(d.display, term.PaletteFor(d.cmd.ErrOrStderr()).Bad("error:"), term.Text(outcome))
		}
	}
	return outcome
}

// watchFolder signals once the files below root have changed and then been still.
func watchFolder(ctx context.Context, root, dataDir string) (<-chan struct{}, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	add := func(dir string) error {
		return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || !entry.IsDir():
				return nil // the snapshot reports what cannot be read
			case path == dataDir || slices.Contains([]string{".git", "node_modules"}, entry.Name()):
				return filepath.SkipDir
			default:
				return watcher.Add(path)
			}
		})
	}
	if root, err = filepath.EvalSymlinks(root); err == nil {
		err = add(root)
	}
	if err != nil {
		return nil, errors.Join(err, watcher.Close())
	}
	saved := make(chan struct{}, 1)
	go func() {
		defer watcher.Close()
		var still <-chan time.Time
		for {
			select {
			case event := <-watcher.Events:
				if event.Has(fsnotify.Create) {
					_ = add(event.Name) // it may be gone again already
				}
				still = time.After(saveQuiet)
			case <-watcher.Errors: // events were lost, so anything may have changed
				still = time.After(saveQuiet)
			case <-still:
				select {
				case saved <- struct{}{}:
				default:
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return saved, nil
}
