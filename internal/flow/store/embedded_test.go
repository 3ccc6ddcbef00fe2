package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"sluice.dev/sluice/internal/flow/store"
	"sluice.dev/sluice/internal/testkit"
)

func TestAStoreOfANewerFormatIsRefusedUntouched(t *testing.T) {
	file := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(file, 0o600, nil)
	testkit.Must(t, err)
	testkit.Must(t, db.Update(func(tx *bbolt.Tx) error {
		meta, _ := tx.CreateBucket([]byte("meta"))
		return meta.Put([]byte("format"), []byte("2"))
	}))
	testkit.Must(t, db.Close())
	before, err := os.ReadFile(file)
	testkit.Must(t, err)
	if _, err := store.OpenEmbedded(file); err == nil || !strings.Contains(err.Error(), "needs a newer Sluice") {
		t.Errorf("got %v", err)
	}
	if after, _ := os.ReadFile(file); !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
}
