package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// dialLimit is how long a connection that a NetworkPolicy drops is waited for.
const dialLimit = 2 * time.Second

type agent struct {
	link      *link
	journal   *journal
	artifacts *store
	task      Task
	dir       string
}

// Run does the task at url in the folder dir, and reports until ctx ends.
func Run(ctx context.Context, url, token, dir string) error {
	a := &agent{link: newLink(url, token, dir), dir: dir}
	a.artifacts = &store{link: a.link, name: Artifacts}
	file, err := a.link.scratchFile()
	if err != nil {
		return err
	}
	defer file.Close()
	a.journal = &journal{file: file, grown: make(chan struct{}, 1)}
	if err := a.link.do(ctx, request{method: http.MethodGet, path: TaskPath, read: decodeInto(&a.task)}); err != nil {
		return fmt.Errorf("asking for the task: %w", err)
	}
	if a.task.Format != Format {
		return fmt.Errorf("the controller speaks format %d and this runtime %d; use the sluice-runtime image of the controller's version", a.task.Format, Format)
	}
	// A pod that is told to stop reports nothing: the controller can see why it was.
	work, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	go func() {
		result := a.do(work)
		result.OutOfMemory = ranOutOfMemory()
		a.journal.add(Event{Result: &result})
	}()
	if err := a.report(ctx, cancel); ctx.Err() == nil {
		return err
	}
	return nil
}

func (a *agent) do(ctx context.Context) (result Result) {
	var err error
	switch task := a.task; {
	case task.Job != nil:
		result.Outcome, err = a.runJob(ctx, *task.Job)
	case task.Command != nil:
		result.Code, err = a.runCommand(ctx, *task.Command)
	default:
		var connection net.Conn
		if connection, err = net.DialTimeout("tcp", task.Dial, dialLimit); err == nil {
			_ = connection.Close() // it was reached, which is all that is asked
		}
	}
	if err != nil {
		result.Error = err.Error()
	}
	return result
}

var someKilled = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

// ranOutOfMemory covers the kernels that kill one process and leave the container running.
func ranOutOfMemory() bool {
	for _, name := range []string{"memory.events", "memory/memory.oom_control"} {
		if counters, err := os.ReadFile(filepath.Join("/sys/fs/cgroup", name)); err == nil {
			return someKilled.Match(counters)
		}
	}
	return false
}
