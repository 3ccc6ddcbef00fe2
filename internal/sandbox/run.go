package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sluice.dev/sluice/internal/limits"
)

// sampleInterval is how often a command's memory and processes are counted.
// Resource limits cannot do this: they bind one process at a time, exempt
// root, and break programs that reserve address space, such as Go and node.
const sampleInterval = 25 * time.Millisecond

// launch is a command that is ready to start.
type launch struct {
	Command
	program string
	view    view
	stdio   [3]*os.File
	// dials are connections to attempt with the command's powers, for the probe.
	dials []*dial
}

// process is a started command together with all that it starts.
type process interface {
	// wait blocks until the first process ends.
	wait() (syscall.WaitStatus, error)
	signalAll(syscall.Signal)
	// usage may stop counting once it has seen more than maxProcesses.
	usage(maxProcesses int) usage
	// release kills what is left and waits until it is gone. It follows wait.
	release()
}

// usage is what a command's processes hold at one moment.
type usage struct {
	processes, threads int
	memory             limits.Size
	largest            limits.Size
}

// Run runs a command, ends all that it started, and returns its exit code, or
// 128 plus the signal that ended it. The error is nil whatever the code, unless
// the command could not start, ctx ended (its cause), a limit was passed
// (*limits.ExceededError), or its output could not be written.
func (s *Sandbox) Run(ctx context.Context, command Command) (int, error) {
	return s.run(ctx, s.fence, launch{Command: command})
}

func (s *Sandbox) run(ctx context.Context, fence fence, l launch) (int, error) {
	if ctx.Err() != nil {
		return -1, context.Cause(ctx)
	}
	if err := s.prepare(&l, fence); err != nil {
		return -1, err
	}
	streams, err := openStreams(l.Command)
	if err != nil {
		return -1, err
	}
	l.stdio = streams.child
	started, err := start(fence, &l)
	streams.closeChild()
	if err != nil {
		return -1, errors.Join(fmt.Errorf("cannot start %s: %w", l.Argv[0], err), streams.finish())
	}
	code, err := supervise(ctx, started, l.Command)
	return code, cmp.Or(err, streams.finish())
}

func (s *Sandbox) prepare(l *launch, fence fence) (err error) {
	if len(l.Argv) == 0 {
		return errors.New("the command is empty")
	}
	for _, text := range slices.Concat(l.Argv, l.Env) {
		if strings.ContainsRune(text, 0) {
			return fmt.Errorf("cannot start %s: an argument or environment variable holds a NUL byte", l.Argv[0])
		}
	}
	l.MaxMemory = cmp.Or(l.MaxMemory, s.options.MaxMemory)
	l.MaxProcesses = cmp.Or(l.MaxProcesses, s.options.MaxProcesses)
	l.Grace = cmp.Or(l.Grace, DefaultGrace)
	if l.Dir, err = filepath.Abs(cmp.Or(l.Dir, "/")); err != nil {
		return err
	}
	defaults := s.host.env
	if l.Temp != "" {
		defaults = append(slices.Clone(defaults), "TMPDIR="+l.Temp)
	}
	l.Env = lastOfEachName(slices.Concat(defaults, l.Env))
	if fence.isolation != None {
		if l.view, err = s.host.view(l.Command); err != nil {
			return err
		}
	}
	l.program, err = lookPath(l.Argv[0], l.Dir, l.Env)
	return err
}

// lastOfEachName drops overridden variables, since programs disagree on which copy counts.
func lastOfEachName(env []string) []string {
	seen := map[string]bool{}
	kept := make([]string, 0, len(env))
	for _, entry := range slices.Backward(env) {
		if name, _, _ := strings.Cut(entry, "="); !seen[name] {
			seen[name] = true
			kept = append(kept, entry)
		}
	}
	slices.Reverse(kept)
	return kept
}

const systemPath = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin"

func lookPath(name, dir string, env []string) (string, error) {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	if strings.Contains(name, "/") {
		return absolute(name), nil
	}
	search := systemPath
	for _, entry := range env {
		if value, found := strings.CutPrefix(entry, "PATH="); found {
			search = value
		}
	}
	for _, folder := range filepath.SplitList(search) {
		if path, err := exec.LookPath(absolute(filepath.Join(folder, name))); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot start %s: %w", name, exec.ErrNotFound)
}

// supervise waits for a command, and stops it at a limit or when ctx ends.
func supervise(ctx context.Context, p process, command Command) (int, error) {
	defer p.release()
	var status syscall.WaitStatus
	exited := make(chan error, 1)
	go func() {
		var err error
		status, err = p.wait()
		exited <- err
	}()

	samples := time.NewTicker(sampleInterval)
	defer samples.Stop()
	meter := meter{maxMemory: command.MaxMemory, maxProcesses: command.MaxProcesses}
	cancelled := ctx.Done()
	var graceOver <-chan time.Time
	var stopped error
	for {
		select {
		case err := <-exited:
			if graceOver != nil {
				awaitStragglers(p, samples.C, graceOver)
			}
			return exitCode(status), cmp.Or(stopped, err)
		case <-cancelled:
			cancelled, stopped = nil, cmp.Or(stopped, context.Cause(ctx))
			graceOver = time.After(command.Grace)
			p.signalAll(syscall.SIGINT)
		case <-graceOver:
			graceOver = nil
			p.signalAll(syscall.SIGKILL)
		case <-samples.C:
			if err := meter.check(p.usage(command.MaxProcesses)); err != nil {
				stopped = cmp.Or(stopped, err)
				p.signalAll(syscall.SIGKILL)
			}
		}
	}
}

// awaitStragglers lets the children of an interrupted command use the rest of the grace period.
func awaitStragglers(p process, samples, graceOver <-chan time.Time) {
	for p.usage(0).processes > 0 {
		select {
		case <-samples:
		case <-graceOver:
			return
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// threadsPerProcess is how many threads count as one process.
const threadsPerProcess = 16

// meter judges samples against a command's limits.
type meter struct {
	maxMemory    limits.Size
	maxProcesses int
	wasOver      bool
}

func (m *meter) check(now usage) error {
	if max(now.processes, now.threads/threadsPerProcess) > m.maxProcesses {
		return limits.Exceeded("the step's number of processes", m.maxProcesses, ProcessesFlag)
	}
	// Between fork and exec a child seems to hold its parent's memory too, so a sum must be over twice.
	over := now.memory > m.maxMemory
	if now.largest > m.maxMemory || over && m.wasOver {
		return limits.Exceeded("the step's memory", m.maxMemory, MemoryFlag)
	}
	m.wasOver = over
	return nil
}
