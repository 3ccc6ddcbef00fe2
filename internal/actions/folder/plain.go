package folder

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// plainRepository reads the usual kind of repository from its top folder, which spares a start
// of git. It leaves all else to git: other owners and layouts, packed refs, and git's variables.
func plainRepository(dir string) (Repository, bool) {
	gitDir := filepath.Join(dir, ".git")
	if !isOwnFolder(dir) || !isOwnFolder(gitDir) || slices.ContainsFunc(os.Environ(), movesRepository) {
		return Repository{}, false
	}
	read := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(gitDir, name)) // what is missing fails the checks below
		return strings.TrimSuffix(string(content), "\n")
	}
	config := strings.ToLower(read("config"))
	unusual := func(word string) bool { return strings.Contains(config, word) }
	if !strings.Contains(config, "bare = false") || slices.ContainsFunc([]string{"worktree", "[extensions", "[include"}, unusual) || read("commondir") != "" {
		return Repository{}, false
	}
	ref, onBranch := strings.CutPrefix(read("HEAD"), "ref: ")
	if !onBranch || !strings.HasPrefix(ref, "refs/heads/") || strings.Contains(ref, "..") {
		return Repository{}, false
	}
	sha := read(ref)
	return Repository{Top: dir, gitDir: gitDir, commonDir: gitDir, SHA: sha, Ref: ref}, len(sha) == 40 && strings.Trim(sha, "0123456789abcdef") == ""
}

func isOwnFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

func movesRepository(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR"}, name)
}
