package runlog_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/runlog"
	"sluice.dev/sluice/internal/testkit"
)

var (
	id    = runlog.ID{Kind: "BuildRun", Namespace: "shop", Name: "web", UID: "1"}
	build = runlog.Stream{Attempt: 1, Job: "build", Step: 2, StepName: "Say \"hi\"\n"}
	test  = runlog.Stream{Attempt: 1, Job: "test"}
)

func appendTo(t *testing.T, store *runlog.Store) *runlog.Writer {
	t.Helper()
	writer, err := store.Append(id)
	testkit.Must(t, err)
	return writer
}

func expect(t *testing.T, store *runlog.Store, query runlog.Query, want string) {
	t.Helper()
	var got []string
	testkit.Must(t, store.Read(t.Context(), id, query, func(line runlog.Line) error {
		got = append(got, fmt.Sprintf("%d/%s:%s", line.Attempt, line.Job, line.Text))
		return nil
	}))
	if strings.Join(got, "|") != want {
		t.Errorf("got %q, want %q", strings.Join(got, "|"), want)
	}
}

func TestALogSurvivesACrashInTheMiddleOfALine(t *testing.T) {
	dir := t.TempDir()
	writer := appendTo(t, runlog.NewStore(dir, limits.Default()))
	writer.Write(build, "one\n=0 {}")
	writer.Write(test, "")
	writer.Write(build, "cut short")
	testkit.Must(t, writer.Close())
	path := filepath.Join(dir, "BuildRun", "shop", "web", "1")
	info, err := os.Stat(path)
	testkit.Must(t, err)
	testkit.Must(t, os.Truncate(path, info.Size()-4))

	restarted := runlog.NewStore(dir, limits.Default())
	writer = appendTo(t, restarted)
	writer.Write(runlog.Stream{Attempt: 2, Job: "test"}, "again")
	testkit.Must(t, writer.Close())
	expect(t, restarted, runlog.Query{Follow: true}, "1/build:one|1/build:=0 {}|1/test:|1/build:cut sh|2/test:again")
	expect(t, restarted, runlog.Query{Skip: 4}, "2/test:again")

	testkit.Must(t, restarted.Delete(id.Kind, id.Namespace, id.Name))
	if err := restarted.Read(t.Context(), id, runlog.Query{}, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after deletion: %v", err)
	}
}

func TestOneJobsFloodIsCutAndSparesTheOthers(t *testing.T) {
	small := limits.Default()
	small.LogSize = limits.KiB
	store := runlog.NewStore(t.TempDir(), small)
	writer := appendTo(t, store)
	for range 100 {
		writer.Write(build, strings.Repeat("y", 1023))
	}
	writer.Write(test, "fine")
	testkit.Must(t, writer.Close())
	expect(t, store, runlog.Query{Skip: 5}, "1/build:the job's log is over the limit of 1 KiB; reduce it, or raise --max-log-size|1/test:fine")
}

func serve(t *testing.T, store *runlog.Store) func(runlog.ID, runlog.Query, func(runlog.Line) error) error {
	mux := http.NewServeMux()
	mux.Handle(runlog.Route, store.Handler())
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return func(id runlog.ID, query runlog.Query, emit func(runlog.Line) error) error {
		response, err := server.Client().Get(server.URL + runlog.URL(id, query))
		testkit.Must(t, err)
		defer func() { _ = response.Body.Close() }()
		return runlog.Decode(response, emit)
	}
}

func TestAFollowerGetsEachLineBeforeTheNextIsWritten(t *testing.T) {
	store := runlog.NewStore(t.TempDir(), limits.Default())
	writer := appendTo(t, store)
	writer.Write(build, "x")
	var last runlog.Line
	testkit.Must(t, serve(t, store)(id, runlog.Query{Follow: true}, func(line runlog.Line) error {
		if last = line; len(line.Text) == 3 {
			return writer.Close()
		}
		writer.Write(build, line.Text+"x")
		return nil
	}))
	if want := (runlog.Line{Stream: build, Text: "xxx"}); last != want {
		t.Errorf("got %+v", last)
	}
}

func TestOnlyLogsOfAKnownFormatAreServed(t *testing.T) {
	dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{"private": "sluice-run-log 1\n", "logs/BuildRun/shop/web/1": "sluice-run-log 2\n"})
	fetch := serve(t, runlog.NewStore(filepath.Join(dir, "logs"), limits.Default()))
	if err := fetch(id, runlog.Query{}, nil); err == nil || !strings.Contains(err.Error(), "upgrade Sluice") {
		t.Errorf("a newer format: %v", err)
	}
	for _, uid := range []string{"2", "../../../../private"} {
		other := id
		other.UID = uid
		if err := fetch(other, runlog.Query{}, nil); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", uid, err)
		}
	}
}
