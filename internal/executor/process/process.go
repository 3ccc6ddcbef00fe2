// Package process is the executor that runs users' code as sandboxed child processes.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/actions/job"
	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/sandbox"
)

// Options configure an Executor.
type Options struct {
	// Dir holds the workspaces, and belongs to one Executor.
	Dir     string
	Sandbox *sandbox.Sandbox
	// Actions configures the workflow engine, apart from its folder and its sandbox.
	Actions actions.Options
	// MaxMemory and MaxProcesses, when set, are the most that a request may ask for.
	MaxMemory    limits.Size
	MaxProcesses int
	// OwnFiles lets work go on where no sandbox can be had, because it is the user's own.
	OwnFiles bool
}

// Executor implements executor.Executor.
type Executor struct {
	options Options
	engine  *actions.Engine
	refusal error
}

// New removes the workspaces that a crash left behind.
func New(options Options) (*Executor, error) {
	if err := errors.Join(job.RemoveAll(options.Dir), os.MkdirAll(options.Dir, 0o700)); err != nil {
		return nil, fmt.Errorf("clearing the workspaces: %w", err)
	}
	options.Actions.WorkDir, options.Actions.Sandbox = options.Dir, options.Sandbox
	return &Executor{options: options, engine: actions.New(options.Actions), refusal: refusal(options.Sandbox, options.OwnFiles)}, nil
}

// Name implements executor.Executor.
func (*Executor) Name() string { return "process" }

// isolator is what the decision to run needs to know of a sandbox.
type isolator interface {
	Isolation() sandbox.Isolation
	Off() bool
	Reason() string
}

// refusal is nil unless work would run with no isolation and without the user's consent.
func refusal(box isolator, ownFiles bool) error {
	if box.Isolation() != sandbox.None || box.Off() || ownFiles {
		return nil
	}
	return fmt.Errorf("no sandbox can be had here (%s), so other people's code is not run; start the control plane with --sandbox=off to run it without isolation", box.Reason())
}

// Probe implements executor.Executor.
func (e *Executor) Probe(ctx context.Context) (executor.Fence, error) {
	workspace, err := e.newWorkspace()
	if err == nil {
		err = os.Remove(workspace)
	}
	if err != nil {
		return executor.Fence{}, err
	}
	box := e.options.Sandbox
	if box.Off() {
		return executor.Fence{State: executor.NotProbed, Usable: true, Detail: "steps run without isolation because of --sandbox=off"}, nil
	}
	if err = e.refusal; err == nil {
		err = box.Probe(ctx)
	}
	if err != nil {
		return executor.Fence{State: executor.ProbeFailed, Usable: e.options.OwnFiles, Detail: err.Error()}, ctx.Err()
	}
	return executor.Fence{State: executor.ProbePassed, Usable: true, Detail: fmt.Sprintf("every escape was stopped (isolation: %s)", box.Isolation())}, nil
}

// RunWorkflow implements executor.Executor.
func (e *Executor) RunWorkflow(ctx context.Context, request actions.Request) (actions.Result, error) {
	if e.refusal != nil {
		return actions.Result{}, e.refusal
	}
	request.Memory = min(request.Memory, cmp.Or(e.options.MaxMemory, request.Memory))
	request.Processes = min(request.Processes, cmp.Or(e.options.MaxProcesses, request.Processes))
	return e.engine.Run(ctx, request), nil
}

// RunCommand implements executor.Executor.
func (e *Executor) RunCommand(ctx context.Context, command executor.Command) (code int, err error) {
	if e.refusal != nil {
		return 0, e.refusal
	}
	workspace, err := e.newWorkspace()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, job.RemoveAll(workspace)) }()
	scratch, source := filepath.Join(workspace, "scratch"), filepath.Join(workspace, "source")
	if err := errors.Join(os.Mkdir(scratch, 0o700), os.Mkdir(source, 0o700)); err != nil {
		return 0, err
	}
	space := sandbox.Space{Writable: []string{scratch}, Temp: scratch}
	sandboxed := sandbox.Command{
		Argv: command.Argv, Dir: scratch,
		Env:   append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + scratch, "TMPDIR=" + scratch}, command.Env...),
		Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr,
	}
	if command.Checkout != nil {
		if err := command.Checkout(ctx, source); err != nil {
			return 0, err
		}
		if sandboxed.Dir, err = folderWithin(source, command.Dir); err != nil {
			return 0, err
		}
		space.ReadOnly = []string{source}
	}
	if command.Starting != nil {
		command.Starting()
	}
	return e.options.Sandbox.Run(ctx, space, sandboxed)
}
