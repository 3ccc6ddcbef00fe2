//go:build !linux

package sandbox

import "syscall"

// members is a command's process group. Without /proc nothing is measured, so no limit applies.
type members struct{ group int }

func sessionMembers(session int) members { return members{group: session} }

func (m members) signalAll(signal syscall.Signal) { _ = syscall.Kill(-m.group, signal) }

func (m members) killAll() { m.signalAll(syscall.SIGKILL) }

func (m members) usage(int) usage {
	if syscall.Kill(-m.group, 0) != nil {
		return usage{}
	}
	return usage{processes: 1}
}
