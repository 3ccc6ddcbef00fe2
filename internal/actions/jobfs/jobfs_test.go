package jobfs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"sluice.dev/sluice/internal/actions/jobfs"
	"sluice.dev/sluice/internal/testkit"
)

func TestAPipeThatReplacesAnEntryDuringAWalkIsAnErrorAndNoWait(t *testing.T) {
	for _, swapped := range []string{"folder", "folder/file"} {
		dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{"folder/file": "text"})
		root, err := os.OpenRoot(dir)
		testkit.Must(t, err)
		defer root.Close()
		files, reached := jobfs.FS{Root: root}, false
		err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && name == swapped {
				reached = true
				testkit.Must(t, root.RemoveAll(name))
				testkit.Must(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
			}
			if err == nil && !entry.IsDir() {
				_, err = fs.ReadFile(files, name)
			}
			return err
		})
		if !reached || err == nil {
			t.Errorf("%s: reached %v, and got the error %v", swapped, reached, err)
		}
	}
}
