package source_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/source"
	"sluice.dev/sluice/internal/testkit"
)

func snapshot(t *testing.T, options source.SnapshotOptions, want ...string) string {
	t.Helper()
	commit := must(source.Snapshot(t.Context(), options))(t)
	if got := gitIn(t, options.Repository, "", "-c", "core.quotePath=false", "ls-tree", "-r", "--name-only", source.SnapshotRef); got != strings.Join(want, "\n") {
		t.Fatalf("the snapshot holds\n%s\nwant %q", got, want)
	}
	return commit
}

func TestASnapshotOfAFolderInARepository(t *testing.T) {
	repo := testkit.NewRepo(t)
	testkit.WriteFiles(t, repo.Dir, testkit.Files{"app/kept.log": "added despite the rule"})
	repo.Git("add", "app/kept.log")
	repo.Commit("one", testkit.Files{".gitignore": "*.log\n", "outside": "x", "app/edited": "old", "app/deleted": "x", "app/.gitattributes": "* text=auto\n"})
	dir := testkit.WriteFiles(t, filepath.Join(repo.Dir, "app"), testkit.Files{"edited": "new\r\n", "né w": "x", "ignored.log": "x", "nested/inner": "x"})
	testkit.Must(t, os.Remove(filepath.Join(dir, "deleted")))
	gitIn(t, filepath.Join(dir, "nested"), "", "init", "--quiet")
	before := repo.Git("status", "--porcelain")

	options := source.SnapshotOptions{Dir: dir, Repository: filepath.Join(t.TempDir(), "private.git")}
	files := []string{".gitattributes", "edited", "kept.log", "nested/inner", "né w"}
	first := snapshot(t, options, files...)
	wantFile(t, open(t, options.Repository), first, "edited", "new\r\n")
	if again := snapshot(t, options, files...); again != first {
		t.Errorf("an unchanged folder gave a new commit")
	}
	testkit.WriteFiles(t, dir, testkit.Files{"edited": "now\r\n"})
	if next := snapshot(t, options, files...); gitIn(t, options.Repository, "", "rev-parse", next+"^") != first {
		t.Errorf("an edit did not give a commit after the first")
	}
	if subjects := gitIn(t, options.Repository, "", "log", "--format=%s"); subjects != "Change edited\nSnapshot of app" {
		t.Errorf("the subjects are %q", subjects)
	}
	if after := repo.Git("status", "--porcelain"); after != before {
		t.Errorf("the user's repository changed from\n%s\nto\n%s", before, after)
	}
}

func TestASnapshotOfAFolderThatNoRepositoryTracks(t *testing.T) {
	outer := testkit.NewRepo(t)
	outer.Commit("one", testkit.Files{".gitignore": "scratch/\n"})
	for _, dir := range []string{t.TempDir(), filepath.Join(outer.Dir, "scratch", "project")} {
		testkit.WriteFiles(t, dir, testkit.Files{".gitignore": "out/\n", "out/x": "x", "a": "a", "data/secret": "x"})
		snapshot(t, source.SnapshotOptions{Dir: dir, Repository: filepath.Join(dir, "data", "private.git"), Exclude: []string{filepath.Join(dir, "data")}}, ".gitignore", "a")
	}
}

func TestASnapshotOverTheLimitIsRefused(t *testing.T) {
	lim := limits.Default()
	lim.CheckoutSize = 3
	_, err := source.Snapshot(t.Context(), source.SnapshotOptions{Dir: testkit.WriteFiles(t, t.TempDir(), testkit.Files{"a": "1234"}), Repository: t.TempDir(), Limits: lim})
	if _, exceeded := errors.AsType[*limits.ExceededError](err); !exceeded {
		t.Fatalf("got %v", err)
	}
}
