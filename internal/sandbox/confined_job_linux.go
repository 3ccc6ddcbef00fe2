//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"sluice.dev/sluice/internal/sandbox/starter"
)

func (s *Sandbox) newJob(space Space) jobProcesses {
	first := s.chooseByUse(space)
	if s.fence.isolation == None {
		return newUnconfinedJob()
	}
	return &confinedJob{sandbox: s, resident: first}
}

// confinedJob puts one starter behind the fence, and has it start every command.
type confinedJob struct {
	sandbox *Sandbox
	// resident is nil before the first command, and after one that took the sandbox down with it.
	resident *resident
	// background says that earlier commands may have left processes.
	background bool
}

func (j *confinedJob) start(ctx context.Context, l *launch) (_ process, err error) {
	if j.resident == nil {
		if j.resident, err = j.sandbox.startResident(l.Space); err != nil {
			return nil, err
		}
	}
	step := &step{job: j, resident: j.resident}
	var earlier []int
	if j.background {
		earlier = j.resident.others.list()
	}
	step.members = j.resident.membersBeside(earlier)

	reply, err := j.resident.ask(ctx, starter.Request{Dir: l.Dir, Program: l.program, Argv: l.Argv, Env: l.Env}, l.stdio)
	switch {
	case err != nil:
		return nil, cmp.Or(inBackground(j.end()), errStarterLost)
	case reply.Event == starter.CannotEnter:
		return nil, explain(fmt.Errorf("entering %s: %w", l.Dir, syscall.Errno(reply.Value)))
	case reply.Event == starter.CannotExecute:
		return nil, explain(fmt.Errorf("executing %s: %w", l.program, syscall.Errno(reply.Value)))
	}
	return step, nil
}

func (j *confinedJob) hasBackground() bool { return j.background }

func (j *confinedJob) end() error {
	if j.resident == nil {
		return nil
	}
	defer func() { j.resident, j.background = nil, false }()
	return j.resident.end()
}

var errStarterLost = errors.New("the job's sandbox ended, because the process that starts its steps was killed or suspended; signal only processes that the job started")

// step is one command of a job, with all that it starts.
type step struct {
	members
	job      *confinedJob
	resident *resident
	lost     bool
}

func (s *step) wait() (syscall.WaitStatus, error) {
	reply, err := s.resident.reply()
	if s.lost = err != nil; s.lost {
		return syscall.WaitStatus(syscall.SIGKILL), errStarterLost
	}
	s.job.background = reply.Event != starter.ExitedAlone
	return syscall.WaitStatus(reply.Value), nil
}

func (s *step) signalAll(signal syscall.Signal) {
	s.members.signalAll(signal)
	if signal != syscall.SIGKILL {
		return
	}
	s.resident.loseSoon()
	// Whatever forks faster than this still ends with the job.
	for deadline := time.Now().Add(time.Second); s.usage(0).processes > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
		s.members.signalAll(signal)
	}
}

func (s *step) release() error {
	if s.lost || s.resident.meter.killed.Load() {
		return s.job.end()
	}
	return nil
}

// membersBeside finds the job's processes that neither are nor descend from some earlier ones.
func (r *resident) membersBeside(earlier []int) members {
	later := r.others
	later.only = func(pid int) bool {
		ancestor := pid
		for len(earlier) > 0 && ancestor > 0 && ancestor != r.pid && !slices.Contains(earlier, ancestor) {
			ancestor = later.parent(ancestor)
		}
		return pid != r.pid && !slices.Contains(earlier, ancestor)
	}
	return later
}
