//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// vfork calls clone, and returns a pid, zero in the child, or a negated errno.
func vfork(flags uintptr) (result int)

const (
	signalSetSize = 8
	// sharing suspends the caller and lends its memory, so that the cost does not grow with our size.
	sharing = unix.CLONE_VM | unix.CLONE_VFORK | uintptr(unix.SIGCHLD)
)

// family is three processes. The founder makes the session and the namespaces,
// starts the other two as our own children, and exits. The keeper ends
// everything when we die. The command is the user's program.
type family struct {
	namespaces               uintptr
	founder, keeper, command script
	// Each is a result of vfork, or zero if that process was not started.
	founderPID, keeperPID, commandPID int

	allSignals, ourSignals uint64
}

// start returns once the keeper and the command have called exec or failed.
func (f *family) start() error {
	f.allSignals = ^uint64(0)
	runtime.LockOSThread()
	f.fork()
	runtime.UnlockOSThread()
	runtime.KeepAlive(f)
	_, _ = reap(f.founderPID)

	for _, pid := range []int{f.founderPID, f.keeperPID, f.commandPID} {
		if pid < 0 {
			return fmt.Errorf("creating a process: %w", syscall.Errno(-pid))
		}
	}
	for _, s := range []*script{&f.founder, &f.keeper, &f.command} {
		if err := s.err(); err != nil {
			return err
		}
	}
	if f.commandPID == 0 {
		return fmt.Errorf("creating a process: %w", syscall.EINTR)
	}
	return nil
}

// fork runs on one stack in all four processes, so nothing in its frame may
// change after the first vfork. Signals stay blocked throughout, because our
// handlers must not run in a child.
//
//go:nosplit
//go:norace
//go:noinline
func (f *family) fork() {
	setSignalMask(&f.allSignals, &f.ourSignals)
	if pid := vfork(sharing | f.namespaces); pid != 0 {
		f.founderPID = pid
		setSignalMask(&f.ourSignals, nil)
		return
	}
	f.founder.run()
	if f.keeperPID = vfork(sharing | unix.CLONE_PARENT); f.keeperPID == 0 {
		f.keeper.run()
		exit()
	}
	if f.keeperPID < 0 || f.keeper.errno != 0 {
		exit()
	}
	if f.commandPID = vfork(sharing | unix.CLONE_PARENT); f.commandPID == 0 {
		f.command.run()
	}
	exit()
}

//go:nosplit
//go:norace
//go:nocheckptr
func setSignalMask(mask, previous *uint64) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(mask)), uintptr(unsafe.Pointer(previous)), signalSetSize, 0, 0)
}

// reap waits for a child, if it was started.
func reap(pid int) (syscall.WaitStatus, error) {
	var status syscall.WaitStatus
	if pid <= 0 {
		return status, nil
	}
	for {
		if _, err := syscall.Wait4(pid, &status, 0, nil); err != syscall.EINTR { //nolint:errorlint // Wait4 returns a bare Errno.
			return status, err
		}
	}
}
