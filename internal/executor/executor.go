// Package executor is the seam between the controllers and the place where users' code runs.
package executor

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/internal/actions"
)

// Pod is the name of the executor that runs work in pods.
const Pod = "pod"

// Executor runs workflows and synthesizers in isolation. It is safe for concurrent use.
type Executor interface {
	// Name is the value of a PolicyEngine's spec.executor that selects it.
	Name() string
	// RunWorkflow runs an Actions workflow to its end. A workflow that fails or is
	// cancelled is a result; the error means that it could not be run.
	RunWorkflow(ctx context.Context, request actions.Request) (actions.Result, error)
	// RunCommand runs a program with no network and returns its exit code. The
	// error is nil whatever the code, unless the program could not start, passed
	// a limit, or was stopped by ctx.
	RunCommand(ctx context.Context, command Command) (int, error)
	// Probe tries to escape the isolation. An error means that the executor cannot work at all.
	Probe(ctx context.Context) (Fence, error)
}

// Command is a program that gets a scratch folder, and nothing else to write to.
type Command struct {
	Argv []string
	// Env is added to a minimal environment with PATH, HOME and TMPDIR.
	Env []string
	// Checkout, if set, fills an empty folder that the program may read.
	Checkout func(ctx context.Context, dir string) error
	// Dir is the working folder within the checkout. Empty is its top.
	Dir string

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Starting, if set, is called when all is in place and the program is about to start.
	Starting func()
	Pod      PodOptions
}

// PodOptions apply where a command runs in a pod. Each may be empty.
type PodOptions struct {
	Image               string
	Labels, Annotations map[string]string
	Resources           *corev1.ResourceRequirements
	// Affinity is a pod's, as JSON.
	Affinity []byte
}

// FenceState is the result of a probe.
type FenceState string

// The results of a probe, spelled as the reasons of an engine's Fenced condition.
const (
	ProbePassed FenceState = "ProbePassed"
	ProbeFailed FenceState = "ProbeFailed"
	NotProbed   FenceState = "NotProbed"
)

// Fence says how well an executor isolates.
type Fence struct {
	State FenceState
	// Usable is true if the probe passed, or if the user has accepted that it does not.
	Usable bool
	// Detail explains the state.
	Detail string
}
