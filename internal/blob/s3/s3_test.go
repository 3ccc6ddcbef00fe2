package s3_test

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/iotest"

	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/blob/s3"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/runlog"
	"sluice.dev/sluice/internal/testkit"
)

func keysBelow(t *testing.T, store blob.Store, dir string) string {
	t.Helper()
	found, err := store.List(t.Context(), dir)
	testkit.Must(t, err)
	var keys []string
	for _, info := range found {
		if keys = append(keys, info.Key); info.Size != int64(len(info.Key)) || info.Modified.IsZero() {
			t.Errorf("listed %+v", info)
		}
	}
	return strings.Join(keys, " ")
}

func TestABucketOnARealServer(t *testing.T) {
	options := s3.Options{URL: testkit.S3(t) + "/prefix", AccessKey: testkit.S3AccessKey, SecretKey: testkit.S3SecretKey}
	bucket, err := s3.Open(t.Context(), options)
	testkit.Must(t, err)

	t.Run("blobs are listed and deleted by folder", func(t *testing.T) {
		for _, key := range []string{"run/b", "run/a%2Fé +/x", "running/c"} {
			testkit.Must(t, bucket.Put(t.Context(), key, strings.NewReader(key)))
		}
		if got := keysBelow(t, bucket, "run") + keysBelow(t, blob.Below(bucket, "other"), "run"); got != "run/a%2Fé +/x run/b" {
			t.Errorf("listed %q", got)
		}
		testkit.Must(t, errors.Join(bucket.Delete(t.Context(), "run"), bucket.Delete(t.Context(), "absent")))
		if got := keysBelow(t, bucket, "run") + keysBelow(t, bucket, "running"); got != "running/c" {
			t.Errorf("left %q", got)
		}
		if _, err := bucket.Open(t.Context(), "run/b"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("opening a deleted blob: %v", err)
		}
	})
	t.Run("a failed write keeps the old blob, which has several parts", func(t *testing.T) {
		old := strings.Repeat("0123456789abcdefg", 1<<20)
		testkit.Must(t, bucket.Put(t.Context(), "a", strings.NewReader(old)))
		if bucket.Put(t.Context(), "a", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))) == nil {
			t.Fatal("the failed write reported success")
		}
		content, err := bucket.Open(t.Context(), "a")
		testkit.Must(t, err)
		defer content.Close()
		if got, err := io.ReadAll(content); err != nil || string(got) != old {
			t.Errorf("read %d bytes, %v", len(got), err)
		}
	})
	t.Run("a key cannot leave the prefix", func(t *testing.T) {
		for _, key := range []string{"../x", "/x", "a/../../x", "", "."} {
			if bucket.Put(t.Context(), key, strings.NewReader("")) == nil || bucket.Delete(t.Context(), key) == nil {
				t.Errorf("%q was accepted", key)
			}
		}
	})
	t.Run("wrong keys and a missing bucket are named at the start", func(t *testing.T) {
		wrong, missing := options, options
		wrong.SecretKey, missing.URL = "wrong", strings.Replace(options.URL, "/sluice/", "/absent/", 1)
		for want, options := range map[string]s3.Options{"the keys": wrong, "no bucket absent": missing} {
			if _, err := s3.Open(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
	t.Run("a run's log goes on, and is read, on machines that never had it", func(t *testing.T) {
		id := runlog.ID{Kind: "BuildRun", Namespace: "team", Name: "app", UID: "1"}
		elsewhere := func() *runlog.Store { return runlog.NewStore(t.TempDir(), limits.Default()).ArchiveIn(bucket) }
		for _, text := range []string{"first", "second"} {
			writer, err := elsewhere().Append(id)
			testkit.Must(t, err)
			writer.Write(runlog.Stream{Job: "build"}, text)
			testkit.Must(t, writer.Close())
		}
		var got string
		collect := func(line runlog.Line) error { got += line.Text + ";"; return nil }
		if err := elsewhere().Read(t.Context(), id, runlog.Query{Follow: true}, collect); err != nil || got != "first;second;" {
			t.Errorf("got %q, %v", got, err)
		}
		testkit.Must(t, elsewhere().Delete(id.Kind, id.Namespace, id.Name))
		if err := elsewhere().Read(t.Context(), id, runlog.Query{}, collect); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("reading a deleted log: %v", err)
		}
	})
}

func TestABucketsURLIsCheckedWithoutRepeatingIt(t *testing.T) {
	for _, text := range []string{"", "s3://bucket", "https://host", "https://host/", "https://key:hunter2@host/bucket", "https://host/bucket/../x", "https://host/bucket?hunter2"} {
		if err := s3.CheckURL(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}
