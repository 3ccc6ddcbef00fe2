package process_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/executor/executortest"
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
	made, err := process.New(process.Options{Dir: dir, Sandbox: box, Actions: actions.Options{Blobs: blob.Folder(t.TempDir())}})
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

func TestTheExecutorKeepsTheCommonContract(t *testing.T) {
	executortest.Run(t, func(t *testing.T) (context.Context, executor.Executor) {
		dir := t.TempDir()
		t.Cleanup(func() { expectEmpty(t, dir) })
		return t.Context(), newExecutor(t, dir, sandbox.Auto)
	})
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
