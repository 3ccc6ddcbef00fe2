package blob_test

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/iotest"

	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/testkit"
)

func keysBelow(t *testing.T, store blob.Store, dir string) string {
	t.Helper()
	found, err := store.List(t.Context(), dir)
	testkit.Must(t, err)
	var keys []string
	for _, info := range found {
		keys = append(keys, info.Key)
	}
	return strings.Join(keys, " ")
}

func TestBlobsAreListedAndDeletedByFolder(t *testing.T) {
	store := blob.Folder(t.TempDir())
	for _, key := range []string{"run/b", "run/a/x", "running/c"} {
		testkit.Must(t, store.Put(t.Context(), key, strings.NewReader(key)))
	}
	if got := keysBelow(t, store, "run"); got != "run/a/x run/b" {
		t.Errorf("listed %q", got)
	}
	testkit.Must(t, store.Delete(t.Context(), "run"))
	if got := keysBelow(t, store, "run") + keysBelow(t, store, "running"); got != "running/c" {
		t.Errorf("left %q", got)
	}
	if _, err := store.Open(t.Context(), "run/b"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a deleted blob: %v", err)
	}
}

func TestAFailedWriteKeepsTheOldBlob(t *testing.T) {
	store := blob.Folder(t.TempDir())
	testkit.Must(t, store.Put(t.Context(), "a", strings.NewReader("old")))
	if store.Put(t.Context(), "a", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))) == nil {
		t.Fatal("the failed write reported success")
	}
	content, err := store.Open(t.Context(), "a")
	testkit.Must(t, err)
	defer content.Close()
	testkit.Must(t, iotest.TestReader(content, []byte("old")))
}

func TestAKeyCannotLeaveTheFolder(t *testing.T) {
	store := blob.Folder(t.TempDir())
	for _, key := range []string{"../x", "/x", "a/../../x", "", ".", ".partial/x"} {
		if store.Put(t.Context(), key, strings.NewReader("")) == nil || store.Delete(t.Context(), key) == nil {
			t.Errorf("%q was accepted", key)
		}
	}
}
