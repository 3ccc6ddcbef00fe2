package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// runCommand needs no shell, so a synthesizer's image may hold nothing but its program.
func (a *agent) runCommand(ctx context.Context, command Command) (int, error) {
	scratch := filepath.Join(a.dir, "scratch")
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return 0, err
	}
	program := exec.CommandContext(ctx, command.Argv[0], command.Argv[1:]...)
	if program.Dir = scratch; a.task.HasSource {
		var err error
		if program.Dir, err = a.checkOut(ctx, command.Dir); err != nil {
			return 0, err
		}
	}
	for name, value := range imageEnv() {
		program.Env = append(program.Env, name+"="+value)
	}
	program.Env = append(append(program.Env, "HOME="+scratch, "TMPDIR="+scratch), command.Env...)
	program.Stdin = bytes.NewReader(command.Stdin)
	program.Stdout = stream(func(chunk []byte) { a.journal.add(Event{Stdout: chunk}) })
	program.Stderr = stream(func(chunk []byte) { a.journal.add(Event{Stderr: chunk}) })
	program.WaitDelay = time.Second // what it left running may hold its output open

	a.journal.add(Event{Starting: true})
	if err := program.Run(); program.ProcessState == nil {
		return 0, fmt.Errorf("cannot start %s: %w", command.Argv[0], err)
	}
	return exitCode(program.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// checkOut returns the working folder within a read-only copy of the source.
func (a *agent) checkOut(ctx context.Context, folder string) (string, error) {
	top := filepath.Join(a.dir, "source")
	if err := os.Mkdir(top, 0o755); err != nil {
		return "", err
	}
	if err := a.link.fetchFolder(ctx, SourcePath, top); err != nil {
		return "", err
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if info, err := root.Stat(filepath.Clean(folder)); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%q is not a folder within the source; correct the path", folder)
	}
	return filepath.Join(top, folder), fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, walkErr error) error {
		info, err := root.Lstat(name)
		if err = errors.Join(walkErr, err); err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return root.Chmod(name, info.Mode().Perm()&^0o222)
	})
}
