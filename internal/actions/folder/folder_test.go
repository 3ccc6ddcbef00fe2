package folder_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/actions/folder"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

func open(t *testing.T, dir string) folder.Folder {
	t.Helper()
	dir, err := filepath.EvalSymlinks(dir)
	testkit.Must(t, err)
	repository, err := folder.FindRepository(t.Context(), dir)
	testkit.Must(t, err)
	return folder.Folder{Dir: dir, Limit: limits.MiB, Repository: repository}
}

func copyHolds(t *testing.T, source folder.Folder, want string) string {
	t.Helper()
	into := t.TempDir()
	testkit.Must(t, source.Copy(t.Context(), into))
	var names []string
	testkit.Must(t, fs.WalkDir(os.DirFS(into), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(name, ".git/") {
			names = append(names, name)
		}
		return err
	}))
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the copy holds %q, want %q", got, want)
	}
	return into
}

func TestACopyHasEditsAndHistoryButNoIgnoredFileOrCredential(t *testing.T) {
	repo := testkit.NewRepo(t)
	sha := repo.Commit("first", testkit.Files{".gitignore": "*.env\nout/\n", "app/edited": "old", "deleted": "x"})
	repo.Git("tag", "v1")
	repo.Git("remote", "add", "origin", "https://user:hunter2@git.example.com/team/app.git")
	testkit.WriteFiles(t, repo.Dir, testkit.Files{"app/edited": "new", "app/new é": "x", "app/local.env": "x", "out/built": "x"})
	testkit.Must(t, os.Remove(filepath.Join(repo.Dir, "deleted")))
	testkit.Must(t, os.Symlink("nowhere", filepath.Join(repo.Dir, "link")))

	source := open(t, repo.Dir)
	if facts := source.Repository; facts.SHA != sha || facts.Ref != "refs/heads/main" || !strings.HasSuffix(facts.Origin, "team/app.git") {
		t.Errorf("got %+v", facts)
	}
	inspect := exec.Command("sh", "-c", "git describe --tags; git diff --name-only; grep -rl hunter2 .git || true")
	inspect.Dir = copyHolds(t, source, ".gitignore app/edited app/new é link")
	if output, err := inspect.CombinedOutput(); string(output) != "v1\napp/edited\ndeleted\n" {
		t.Errorf("git in the copy says %q, %v", output, err)
	}

	copyHolds(t, open(t, filepath.Join(repo.Dir, "app")), "edited new é")
	copyHolds(t, open(t, filepath.Join(repo.Dir, "out")), "built")
}

func TestARepositoryWithNoCommitCanBeCopied(t *testing.T) {
	repo := testkit.NewRepo(t)
	copyHolds(t, open(t, testkit.WriteFiles(t, repo.Dir, testkit.Files{"a": "x"})), "a")
}

func TestAPlainFolderIsCopiedUpToTheLimit(t *testing.T) {
	source := folder.Folder{Dir: testkit.WriteFiles(t, t.TempDir(), testkit.Files{"a": "12", "sub/b": "34", "state/c": "56"}), Limit: 4}
	source.Skip = []string{filepath.Join(source.Dir, "state")}
	copyHolds(t, source, "a sub/b")
	source.Limit = 3
	if err := source.Copy(t.Context(), t.TempDir()); err == nil || !strings.Contains(err.Error(), "--max-checkout-size") {
		t.Errorf("got %v, want the limit", err)
	}
}
