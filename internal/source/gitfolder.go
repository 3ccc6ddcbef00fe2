package source

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// writeGitFolder makes the checkout a shallow clone, as actions/checkout does on GitHub.
func writeGitFolder(root *os.Root, from objects, commit *object.Commit, entries []object.TreeEntry, ref, origin string) error {
	if err := root.RemoveAll(".git"); err != nil {
		return err
	}
	if err := root.Mkdir(".git", 0o755); err != nil {
		return err
	}
	clone := openStorage(osfs.New(filepath.Join(root.Name(), ".git")))
	defer func() { _ = clone.Close() }()
	hashes := map[plumbing.Hash]bool{commit.Hash: true, commit.TreeHash: true}
	staged := &index.Index{Version: 2}
	for _, entry := range entries {
		if entry.Mode != filemode.Submodule {
			hashes[entry.Hash] = true
		}
		if entry.Mode != filemode.Dir {
			staged.Entries = append(staged.Entries, &index.Entry{Name: entry.Name, Hash: entry.Hash, Mode: entry.Mode})
		}
	}
	settings := config.NewConfig()
	settings.Remotes["origin"] = &config.RemoteConfig{Name: "origin", URLs: []string{origin}}
	if _, err := writePack(clone, from, hashes); err != nil {
		return err
	}
	if err := errors.Join(clone.Init(), clone.SetIndex(staged), clone.SetShallow([]plumbing.Hash{commit.Hash}), clone.SetConfig(settings)); err != nil {
		return err
	}
	head, name := plumbing.NewHashReference(plumbing.HEAD, commit.Hash), plumbing.ReferenceName(ref)
	if (name.IsBranch() || name.IsTag()) && name.Validate() == nil {
		if err := clone.SetReference(plumbing.NewHashReference(name, commit.Hash)); err != nil {
			return err
		}
		if name.IsBranch() {
			head = plumbing.NewSymbolicReference(plumbing.HEAD, name)
		}
	}
	return clone.SetReference(head)
}
