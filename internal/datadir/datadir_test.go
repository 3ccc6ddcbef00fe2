package datadir_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/testkit"
)

func TestTheFolderIsPrivateAndCarriesItsFormat(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	testkit.Must(t, os.Chmod(string(dir), 0o755))
	lock, err := dir.Acquire()
	testkit.Must(t, err)
	testkit.Must(t, lock.Release())
	info, err := os.Stat(string(dir))
	testkit.Must(t, err)
	format, err := os.ReadFile(filepath.Join(string(dir), "format"))
	testkit.Must(t, err)
	if info.Mode().Perm() != 0o700 || string(format) != "1\n" {
		t.Errorf("mode %v, format %q", info.Mode(), format)
	}
}

func TestOneControlPlaneHoldsAFolderAtATime(t *testing.T) {
	dir := datadir.Dir(filepath.Join(t.TempDir(), "new"))
	expect := func(want error) {
		t.Helper()
		if _, err := dir.Running(); !errors.Is(err, want) {
			t.Fatalf("Running gives %v, want %v", err, want)
		}
	}
	expect(datadir.ErrNotRunning)
	lock, err := dir.Acquire()
	testkit.Must(t, err)
	expect(datadir.ErrStarting)
	testkit.Must(t, lock.Publish(datadir.Endpoint{URL: "http://127.0.0.1:1", PID: 42}))
	expect(nil)
	if _, err := dir.Acquire(); !errors.Is(err, datadir.ErrInUse) || !strings.Contains(err.Error(), "process 42") {
		t.Errorf("a second one gets %v", err)
	}
	testkit.Must(t, lock.Release())
	expect(datadir.ErrNotRunning)
}

func TestAFolderThatIsNotOursToUseIsRefusedUntouched(t *testing.T) {
	for want, files := range map[string]testkit.Files{
		"has format 2":                   {"format": "2\n"},
		"does not hold a format version": {"format": "A4"},
		`overwrite its "kubeconfig"`:     {"kubeconfig": "mine"},
	} {
		dir := testkit.WriteFiles(t, t.TempDir(), files)
		if _, err := datadir.Dir(dir).Acquire(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("%s: the folder now holds %v", want, entries)
		}
	}
}

func TestTheFlagBeatsTheVariableWhichBeatsTheStateFolder(t *testing.T) {
	for _, tc := range []struct{ flag, variable, state, want string }{
		{"/flag", "/variable", "/state", "/flag"},
		{"", "/variable", "/state", "/variable"},
		{"", "", "/state", "/state/sluice"},
		{"", "", "relative", "/home/user/.local/state/sluice"},
	} {
		t.Setenv("HOME", "/home/user")
		t.Setenv("SLUICE_DATA_DIR", tc.variable)
		t.Setenv("XDG_STATE_HOME", tc.state)
		if got, err := datadir.Resolve(tc.flag); err != nil || string(got) != tc.want {
			t.Errorf("%+v: got %s, %v", tc, got, err)
		}
	}
}

func TestARestoreIsFinishedFromWhereverACrashLeftIt(t *testing.T) {
	for name, files := range map[string]testkit.Files{
		"before any move":  {"api/a": "old", "flows/f": "old", "blobs/b": "old", "incoming/1/api/a": "new", "incoming/1/flows/f": "new"},
		"while moving out": {"replaced/1/api/a": "old", "flows/f": "old", "blobs/b": "old", "incoming/1/api/a": "new", "incoming/1/flows/f": "new"},
		"while moving in": {
			"replaced/1/api/a": "old", "replaced/1/flows/f": "old", "replaced/1/blobs/b": "old", "replaced/1/format": "1\n",
			"api/a": "new", "incoming/1/flows/f": "new",
		},
	} {
		files["format"], files["served/s"] = "1\n", "not the control plane's"
		dir := datadir.Dir(testkit.WriteFiles(t, t.TempDir(), files))
		lock, err := dir.Acquire()
		testkit.Must(t, err)
		testkit.Must(t, lock.Release())
		for file, want := range map[datadir.Entry]string{
			"api/a": "new", "flows/f": "new", "blobs/b": "", "served/s": files["served/s"], "incoming/1/flows/f": "",
			"replaced/1/api/a": "old", "replaced/1/flows/f": "old", "replaced/1/blobs/b": "old", "replaced/1/format": "1\n",
		} {
			if got, _ := os.ReadFile(dir.Path(file)); string(got) != want {
				t.Errorf("%s: %s holds %q, want %q", name, file, got, want)
			}
		}
	}
}
