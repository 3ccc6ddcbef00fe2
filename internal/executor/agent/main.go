package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// Install copies the running program to a path, from which a container of any image can start it.
func Install(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// Main is a container's program. It returns the container's exit code.
func Main(ctx context.Context, dir string) (int, error) {
	url, token := os.Getenv(URLVariable), os.Getenv(TokenVariable)
	if url == "" || token == "" {
		return 0, fmt.Errorf("%s and %s are not set; only the controller starts this command", URLVariable, TokenVariable)
	}
	// Built-in actions run in this process, and the image need have no /tmp.
	if err := errors.Join(keepPrivate(), os.Setenv("TMPDIR", dir)); err != nil {
		return 0, err
	}
	if os.Getpid() == 1 {
		return actAsInit(ctx)
	}
	return 0, Run(ctx, url, token, dir)
}

// actAsInit runs the agent as a child. The first process of a container inherits
// what steps leave behind, and reaping that would race with the agent's own waits.
func actAsInit(ctx context.Context) (int, error) {
	child, err := os.StartProcess(os.Args[0], os.Args, &os.ProcAttr{Files: []*os.File{nil, os.Stdout, os.Stderr}})
	if err != nil {
		return 0, err
	}
	context.AfterFunc(ctx, func() { _ = child.Signal(syscall.SIGTERM) }) // it may have ended already
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == child.Pid {
			return exitCode(status), nil
		}
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
	}
}
