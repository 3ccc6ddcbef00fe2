package process

import (
	"errors"
	"testing"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/sandbox"
	"sluice.dev/sluice/internal/testkit"
)

// bareHost offers no isolation.
type bareHost struct{ off bool }

func (bareHost) Isolation() sandbox.Isolation { return sandbox.None }
func (h bareHost) Off() bool                  { return h.off }
func (bareHost) Reason() string               { return "an old kernel" }

func TestWithNoSandboxNothingRunsUnlessTheUserAgrees(t *testing.T) {
	testkit.Must(t, errors.Join(refusal(bareHost{off: true}, false), refusal(bareHost{}, true)))
	box, err := sandbox.New(sandbox.Options{})
	testkit.Must(t, err)
	e, err := New(Options{Dir: t.TempDir(), Sandbox: box})
	testkit.Must(t, err)
	if e.refusal = refusal(bareHost{}, false); e.refusal == nil {
		t.Fatal("other people's code may run unfenced")
	}
	_, workflowErr := e.RunWorkflow(t.Context(), actions.Request{})
	_, commandErr := e.RunCommand(t.Context(), executor.Command{Argv: []string{"true"}})
	fence, err := e.Probe(t.Context())
	if !errors.Is(workflowErr, e.refusal) || !errors.Is(commandErr, e.refusal) || err != nil || fence.Usable || fence.State != executor.ProbeFailed {
		t.Errorf("workflow: %v; command: %v; probe: %+v, %v", workflowErr, commandErr, fence, err)
	}
}
