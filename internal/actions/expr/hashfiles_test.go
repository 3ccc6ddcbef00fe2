package expr_test

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sluice.dev/sluice/internal/actions/expr"
	"sluice.dev/sluice/internal/testkit"
)

func TestHashFiles(t *testing.T) {
	dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{
		"outside/secret.txt": "secret",
		"work/a.txt":         "a",
		"work/.hidden/h.txt": "h",
		"work/lib/b.txt":     "b",
		"work/lib/sub/c.go":  "c",
		"work/{x,y}/d.md":    "d",
	})
	workspace := filepath.Join(dir, "work")
	testkit.Must(t, os.Symlink("../outside/secret.txt", filepath.Join(workspace, "leak.txt")))
	testkit.Must(t, os.Symlink(filepath.Join(dir, "outside"), filepath.Join(workspace, "out")))
	testkit.Must(t, os.Symlink("a.txt", filepath.Join(workspace, "link")))
	testkit.Must(t, syscall.Mkfifo(filepath.Join(workspace, "pipe.txt"), 0o600))

	// Each file holds one letter, so a string names the files in order.
	for patterns, letters := range map[string]string{
		"'a.txt'":                          "a",
		"'./*.txt'":                        "a",
		"'**/*.txt'":                       "hab",
		"'lib'":                            "bc",
		"'lib/'":                           "bc",
		"'a.txt/'":                         "",
		"'*/sub/*.go'":                     "c",
		"'lib/**', '!**/*.go'":             "b",
		"'lib', '!lib/sub', '**/c.go'":     "bc",
		"'lib/b.txt', 'a.txt', 'a.txt'":    "ba",
		"'# note\na.txt\nlib/b.txt'":       "ab",
		"'{x,y}/*.md'":                     "d",
		"'link'":                           "a",
		"'" + workspace + "/a.txt'":        "a",
		"'missing', 'missing/*'":           "",
		"'../outside/*', '" + dir + "/o*'": "",
		"'leak.txt', 'out', 'out/*'":       "",
	} {
		want, total := "", sha256.New()
		for letter := range strings.SplitSeq(letters, "") {
			sum := sha256.Sum256([]byte(letter))
			total.Write(sum[:])
			want = hex.EncodeToString(total.Sum(nil))
		}
		got, err := eval(t, "hashFiles("+patterns+")", expr.Env{OpenWorkspace: func() (*os.Root, error) { return os.OpenRoot(workspace) }})
		if err != nil || got.String() != want {
			t.Errorf("hashFiles(%s) = %q, %v; want the hash of %q", patterns, got, err, letters)
		}
	}
}
