package source_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/source"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/gittest"
)

func gitIn(t *testing.T, dir, input string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestACheckoutIsACleanShallowClone(t *testing.T) {
	repo, web, dir := testkit.NewRepo(t), gittest.Serve(t), t.TempDir()
	repo.Commit("earlier", nil)
	testkit.Must(t, os.Symlink("dir/é b.txt", filepath.Join(repo.Dir, "link")))
	commit := repo.Commit("files", testkit.Files{"run.sh": "#!/bin/sh\n", "dir/é b.txt": "text", "dir.txt": "", "large": noise(5 << 20)})
	mirror := open(t, strings.Replace(web.URL(repo), "://", "://user:hunter2@", 1))
	must(mirror.Checkout(t.Context(), commit, dir, source.CheckoutOptions{GitFolder: true, Ref: main}))(t)

	if status := gitIn(t, dir, "", "status", "--porcelain", "--branch"); status != "## main" {
		t.Errorf("git status says %q", status)
	}
	if history := gitIn(t, dir, "", "log", "--format=%H"); history != commit {
		t.Errorf("the history is %q, want only %s", history, commit)
	}
	gitIn(t, dir, "", "fsck", "--strict")
	if origin := gitIn(t, dir, "", "remote", "get-url", "origin"); origin != web.URL(repo) {
		t.Errorf("origin is %s", origin)
	}
	wantFile(t, mirror, commit, "link", "text")
}

func TestACheckoutWritesNothingOutsideItsFolder(t *testing.T) {
	repo, outside, dir := testkit.NewRepo(t), t.TempDir(), t.TempDir()
	plain := repo.Commit("plain", testkit.Files{"folder/file": "x", "file": "x"})
	testkit.Must(t, errors.Join(os.Symlink(outside, filepath.Join(dir, "folder")), os.Symlink(filepath.Join(outside, "file"), filepath.Join(dir, "file"))))
	mirror := open(t, repo.Dir)
	must(mirror.Checkout(t.Context(), plain, dir, source.CheckoutOptions{}))(t)
	if written := must(os.ReadDir(outside))(t); len(written) > 0 {
		t.Fatalf("the checkout wrote through a link: %v", written)
	}
	for _, name := range []string{"..", ".GIT"} {
		tree := gitIn(t, repo.Dir, "040000 tree "+repo.Git("rev-parse", "HEAD:folder")+"\t"+name+"\n", "mktree")
		if _, err := mirror.Checkout(t.Context(), repo.Git("commit-tree", "-m", "odd", tree), filepath.Join(outside, "in"), source.CheckoutOptions{}); err == nil {
			t.Errorf("an entry named %s was checked out", name)
		}
	}
}

func TestSizeLimitsHoldExactly(t *testing.T) {
	repo, lim := testkit.NewRepo(t), limits.Default()
	lim.CheckoutSize, lim.FileSize = 64*limits.KiB, 32*limits.KiB
	mirror := must(newCache(t, source.Options{Limits: lim}).Mirror(source.Remote{URL: repo.Dir}))(t)
	half := strings.Repeat("x", 32<<10)
	fits := repo.Commit("fits", testkit.Files{"a": half, "b": half})
	must(mirror.Checkout(t.Context(), fits, t.TempDir(), source.CheckoutOptions{}))(t)
	wantFile(t, mirror, fits, "b", half)

	over := repo.Commit("over", testkit.Files{"b": half + "x"})
	_, checkoutErr := mirror.Checkout(t.Context(), over, t.TempDir(), source.CheckoutOptions{})
	_, fileErr := mirror.ReadFile(t.Context(), over, "b")
	_, fetchErr := mirror.Fetch(t.Context(), repo.Commit("noise", testkit.Files{"c": noise(128 << 10)}))
	for _, tc := range []struct {
		err  error
		flag limits.Flag
	}{{checkoutErr, limits.CheckoutSizeFlag}, {fileErr, limits.FileSizeFlag}, {fetchErr, limits.CheckoutSizeFlag}} {
		if exceeded, ok := errors.AsType[*limits.ExceededError](tc.err); !ok || exceeded.Flag != tc.flag {
			t.Errorf("got %v, want the limit --%s", tc.err, tc.flag)
		}
	}
}

func TestSubmodulesAndLFSFilesAreIncludedOrReported(t *testing.T) {
	library, repo, web, dir := testkit.NewRepo(t), testkit.NewRepo(t), gittest.Serve(t), t.TempDir()
	web.Token.Store(new("t0ken"))
	pinned := library.Commit("pinned", testkit.Files{"lib.txt": "pinned"})
	library.Commit("later", testkit.Files{"lib.txt": "later"})
	repo.Commit("files", testkit.Files{
		"assets/model.bin": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
		".gitmodules": "[submodule \"near\"]\npath = deploy/near\nurl = ../" + filepath.Base(library.Dir) +
			"\n[submodule \"far\"]\npath = vendor/far\nurl = " + library.Dir + "\n",
	})
	for _, name := range []string{"deploy/near", "vendor/far", "undeclared"} {
		repo.Git("update-index", "--add", "--cacheinfo", "160000,"+pinned+","+name)
	}
	repo.Git("commit", "--message", "submodules")
	mirror := must(newCache(t, source.Options{}).Mirror(source.Remote{URL: web.URL(repo), Credentials: source.Credentials{Password: "t0ken"}}))(t)
	omissions := must(mirror.Checkout(t.Context(), "main", dir, source.CheckoutOptions{}))(t)

	if content := must(os.ReadFile(filepath.Join(dir, "deploy/near/lib.txt")))(t); string(content) != "pinned" {
		t.Errorf("the submodule holds %q", content)
	}
	testkit.Must(t, omissions.Within("deploy"))
	wantFailure(t, omissions.Within("assets"), source.Incomplete, "Git LFS")
	wantFailure(t, omissions.Within("vendor/far/chart"), source.Incomplete, "another server")
	wantFailure(t, omissions.Within("undeclared"), source.Incomplete, "no URL")
	_, err := mirror.ReadFile(t.Context(), "main", "assets/model.bin")
	wantFailure(t, err, source.Incomplete, "Git LFS")
}
