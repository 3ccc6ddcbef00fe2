package standard

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/testkit"
)

func TestTheOldestCachesOfAScopeGoWhenItIsOverItsQuota(t *testing.T) {
	blobs := blob.Folder(t.TempDir())
	for age, key := range []string{"mine/new", "mine/mid", "mine/old", "theirs/older"} {
		testkit.Must(t, blobs.Put(t.Context(), key, strings.NewReader("1234")))
		testkit.Must(t, os.Chtimes(filepath.Join(string(blobs), key), time.Time{}, time.Unix(1000-int64(age), 0)))
	}
	testkit.Must(t, cacheStore{blobs: blobs, dir: "mine"}.evict(t.Context(), 8))
	left, err := filepath.Glob(filepath.Join(string(blobs), "*", "*"))
	testkit.Must(t, err)
	if got := strings.ReplaceAll(strings.Join(left, " "), string(blobs)+"/", ""); got != "mine/mid mine/new theirs/older" {
		t.Errorf("left %q", got)
	}
}
