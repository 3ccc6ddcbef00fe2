package testkit

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Repo is a real git repository on branch main.
type Repo struct {
	Dir string
	t   testing.TB
}

// NewRepo creates an empty repository that is removed with the test.
func NewRepo(t testing.TB) *Repo {
	t.Helper()
	repo := &Repo{Dir: t.TempDir(), t: t}
	repo.Git("init", "--quiet", "--initial-branch=main")
	return repo
}

// Git runs git in the repository, without the user's settings, and returns its trimmed output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir = r.Dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// Commit writes files, commits the whole work tree and returns the commit's hash.
func (r *Repo) Commit(message string, files Files) string {
	r.t.Helper()
	WriteFiles(r.t, r.Dir, files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message", message)
	return r.Git("rev-parse", "HEAD")
}
