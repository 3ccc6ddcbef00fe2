package runlog_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/runlog"
	"sluice.dev/sluice/internal/testkit"
)

var archivedRun = runlog.ID{Kind: "BuildRun", Namespace: "team", Name: "app", UID: "1"}

func expectText(t *testing.T, store *runlog.Store, want string) {
	t.Helper()
	var got string
	if err := store.Read(t.Context(), archivedRun, runlog.Query{}, func(line runlog.Line) error { got += line.Text + ";"; return nil }); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestARunningLogReachesTheArchiveWithinSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		archive := blob.Folder(t.TempDir())
		machine := func() *runlog.Store { return runlog.NewStore(t.TempDir(), limits.Default()).ArchiveIn(archive) }
		writer, err := machine().Append(archivedRun)
		testkit.Must(t, err)
		want := ""
		for _, text := range []string{"first", "second"} {
			writer.Write(runlog.Stream{Job: "build"}, text)
			<-time.After(4 * time.Second) // on the test's own clock
			want += text + ";"
			expectText(t, machine(), want)
		}
		testkit.Must(t, writer.Close())
	})
}

func TestWhatACrashLeftGivesWayToALogThatWentOnElsewhere(t *testing.T) {
	archive, crashed := blob.Folder(t.TempDir()), t.TempDir()
	write := func(store *runlog.Store, text string) {
		writer, err := store.Append(archivedRun)
		testkit.Must(t, err)
		writer.Write(runlog.Stream{Job: "build"}, text)
		testkit.Must(t, writer.Close())
	}
	write(runlog.NewStore(crashed, limits.Default()), "left")
	back := runlog.NewStore(crashed, limits.Default()).ArchiveIn(archive)
	expectText(t, back, "left;")

	earlier := time.Now().Add(-time.Minute)
	testkit.Must(t, os.Chtimes(filepath.Join(crashed, "BuildRun", "team", "app", "1"), earlier, earlier))
	write(runlog.NewStore(t.TempDir(), limits.Default()).ArchiveIn(archive), "elsewhere")
	expectText(t, back, "elsewhere;")
	write(back, "again")
	expectText(t, back, "elsewhere;again;")
}
