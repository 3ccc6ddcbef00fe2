package process_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/executor/process"
	"sluice.dev/sluice/internal/sandbox"
	"sluice.dev/sluice/internal/testkit"
)

func newExecutor(t *testing.T, dir string, mode sandbox.Mode) *process.Executor {
	t.Helper()
	box, err := sandbox.New(sandbox.Options{Mode: mode, Hidden: []string{dir}})
	testkit.Must(t, err)
	if mode != sandbox.Off && box.Isolation() == sandbox.None {
		testkit.Skip(t, "needs a kernel that can sandbox: %s", box.Reason())
	}
	made, err := process.New(process.Options{Dir: dir, Sandbox: box})
	testkit.Must(t, err)
	return made
}

func expectEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left in the workspaces: %v, %v", left, err)
	}
}

func TestWorkspacesOfACrashAreRemovedAtStart(t *testing.T) {
	dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{"run-1/cache/module/file": "x"})
	testkit.Must(t, os.Chmod(filepath.Join(dir, "run-1/cache/module"), 0o500))
	testkit.Must(t, os.Chmod(filepath.Join(dir, "run-1/cache"), 0))
	newExecutor(t, dir, sandbox.Off)
	expectEmpty(t, dir)
}

func TestACommandReadsItsCheckoutAndWritesOnlyItsScratch(t *testing.T) {
	t.Setenv("CONTROL_PLANE_ONLY", "leaked")
	dir := t.TempDir()
	var stdout, stderr strings.Builder
	command := executor.Command{
		Argv: []string{"./render"}, Env: []string{"GIVEN=given"}, Dir: "deploy", Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr,
		Checkout: func(_ context.Context, dir string) error {
			testkit.WriteFiles(t, dir, testkit.Files{"shared": "shared", "deploy/render": `#!/bin/sh
echo scratch > "$HOME/file"
echo "$(cat) $(cat ../shared) $(cat "$HOME/file") $GIVEN$CONTROL_PLANE_ONLY"
echo changed > ../shared || exit 7`})
			return os.Symlink(t.TempDir(), filepath.Join(dir, "link"))
		},
	}
	runner := newExecutor(t, dir, sandbox.Auto)
	code, err := runner.RunCommand(t.Context(), command)
	if code != 7 || err != nil || stdout.String() != "input shared scratch given\n" {
		t.Errorf("exit %d, %v: %q %q", code, err, stdout.String(), stderr.String())
	}
	for _, command.Dir = range []string{"..", "link", "shared", "absent"} {
		if _, err := runner.RunCommand(t.Context(), command); err == nil || !strings.Contains(err.Error(), "not a folder within the source") {
			t.Errorf("working in %s: %v", command.Dir, err)
		}
	}
	expectEmpty(t, dir)
}

func TestTheProbeSaysHowWellStepsAreFenced(t *testing.T) {
	for mode, want := range map[sandbox.Mode]executor.FenceState{sandbox.Auto: executor.ProbePassed, sandbox.Off: executor.NotProbed} {
		dir := t.TempDir()
		runner := newExecutor(t, dir, mode)
		if fence, err := runner.Probe(t.Context()); err != nil || fence.State != want || !fence.Usable {
			t.Errorf("%s: got %+v, %v", mode, fence, err)
		}
		testkit.Must(t, os.Remove(dir))
		if _, err := runner.Probe(t.Context()); err == nil {
			t.Errorf("%s: an executor with no folder passes", mode)
		}
	}
}
