package folder

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/testkit"
)

func TestAPlainRepositoryIsReadAsGitReadsItAndOthersAreLeftToGit(t *testing.T) {
	for change, wantPlain := range map[string]bool{
		"status":                         true,
		"switch -c feature/é":            true,
		"switch --detach":                false,
		"switch --orphan empty":          false,
		"pack-refs --all":                false,
		"config core.bare true":          false,
		"config core.workTree /":         false,
		"config include.path other":      false,
		"config extensions.noop true":    false,
		"init --separate-git-dir=.moved": false,
	} {
		t.Run(change, func(t *testing.T) {
			repo := testkit.NewRepo(t)
			repo.Commit("first", testkit.Files{"a": "x"})
			repo.Git(strings.Fields(change)...)
			dir, err := filepath.EvalSymlinks(repo.Dir)
			testkit.Must(t, err)
			got, isPlain := plainRepository(dir)
			if isPlain != wantPlain {
				t.Fatalf("plain is %v: %+v", isPlain, got)
			}
			if want, err := askGitForRepository(t.Context(), dir); isPlain && (err != nil || got != want) {
				t.Errorf("got %+v, and git says %+v, %v", got, want, err)
			}
		})
	}
}

func TestGitsVariablesAndAnotherOwnerAreLeftToGit(t *testing.T) {
	repo := testkit.NewRepo(t)
	repo.Commit("first", testkit.Files{"a": "x"})
	t.Run("variable", func(t *testing.T) {
		t.Setenv("GIT_DIR", t.TempDir())
		if _, isPlain := plainRepository(repo.Dir); isPlain {
			t.Error("GIT_DIR was passed over")
		}
	})
	if os.Geteuid() != 0 {
		return // Only root can give a folder away.
	}
	testkit.Must(t, os.Chown(repo.Dir, 54321, 54321))
	if _, isPlain := plainRepository(repo.Dir); isPlain {
		t.Error("another user's repository was trusted")
	}
}
