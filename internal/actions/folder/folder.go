// Package folder makes a user's working folder the source of a run. It only ever reads the folder.
package folder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/limits"
)

// Folder is a working folder, which need not be in a git repository.
type Folder struct {
	Dir string
	// Skip lists absolute paths to leave out, such as Sluice's own folders.
	Skip  []string
	Limit limits.Size
	// Repository is the zero value outside a repository, and without git.
	Repository Repository
}

// Copy writes the folder's files as they are now, but for those that git ignores, into an empty folder.
func (f Folder) Copy(ctx context.Context, into string) error {
	target, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	// All is listed first, so that a folder that is too large is refused before any of it is copied.
	c := &copier{Folder: f, target: target, made: map[string]bool{".": true}}
	c.Skip = append(slices.Clip(c.Skip), into)
	if err := c.gatherTree(ctx, ".", f.Repository.Top != ""); err != nil {
		return err
	}
	for _, found := range c.entries {
		if err := cmp.Or(context.Cause(ctx), c.copyEntry(found)); err != nil {
			return err
		}
	}
	if f.Repository.Top != f.Dir || f.Repository.SHA == "" {
		return nil
	}
	return f.Repository.writeGitFolder(ctx, target)
}

type copier struct {
	Folder
	target  *os.Root
	made    map[string]bool
	size    limits.Size
	entries []entry
}

type entry struct {
	name string
	mode fs.FileMode
}

func (c *copier) gatherTree(ctx context.Context, dir string, askGit bool) error {
	names, err := c.list(ctx, dir, askGit)
	for _, name := range names {
		if err = errors.Join(err, context.Cause(ctx)); err == nil {
			err = c.gather(ctx, filepath.Join(dir, name), askGit)
		}
	}
	return err
}

func (c *copier) list(ctx context.Context, dir string, askGit bool) ([]string, error) {
	if askGit {
		listing, err := git(ctx, filepath.Join(c.Dir, dir), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		names := slices.Compact(strings.FieldsFunc(listing, func(r rune) bool { return r == 0 })) // a conflict lists a file once for each side
		// Nothing is listed in a folder that the repository around it ignores as a whole.
		if err != nil || len(names) > 0 || dir != "." || c.Repository.Top == c.Dir {
			return names, err
		}
	}
	entries, err := os.ReadDir(filepath.Join(c.Dir, dir))
	var names []string
	for _, entry := range entries {
		if entry.Name() != ".git" {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (c *copier) gather(ctx context.Context, name string, inRepository bool) error {
	source := filepath.Join(c.Dir, name)
	if slices.ContainsFunc(c.Skip, func(skipped string) bool { return strings.HasPrefix(source+"/", skipped+"/") }) {
		return nil
	}
	info, err := os.Lstat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // git still lists a deleted file
	}
	if err != nil {
		return err
	}
	c.entries = append(c.entries, entry{name, info.Mode()})
	if info.IsDir() { // in a repository, this is a submodule
		_, noRepository := os.Lstat(filepath.Join(source, ".git"))
		return c.gatherTree(ctx, name, inRepository && noRepository == nil)
	}
	if info.Mode().IsRegular() {
		c.size += limits.Size(info.Size())
	}
	if c.size > c.Limit {
		return limits.Exceeded("the size of "+c.Dir, c.Limit, limits.CheckoutSizeFlag)
	}
	return nil
}

func (c *copier) copyEntry(e entry) error {
	if parent := filepath.Dir(e.name); !c.made[parent] {
		if err := c.target.MkdirAll(parent, 0o755); err != nil {
			return err
		}
		c.made[parent] = true
	}
	source := filepath.Join(c.Dir, e.name)
	switch {
	case e.mode.IsDir():
		return c.target.MkdirAll(e.name, 0o755)
	case e.mode.Type() == fs.ModeSymlink:
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return c.target.Symlink(link, e.name)
	case e.mode.IsRegular():
		return copyFile(source, c.target, e.name, e.mode.Perm()|0o600)
	}
	return nil
}

func copyFile(source string, target *os.Root, name string, mode fs.FileMode) error {
	from, err := os.Open(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // deleted since it was listed
	}
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := target.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("copying %s: %w", source, err)
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
