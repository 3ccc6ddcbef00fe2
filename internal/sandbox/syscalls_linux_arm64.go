package sandbox

import "golang.org/x/sys/unix"

const nativeArchitecture = unix.AUDIT_ARCH_AARCH64

// This architecture lacks these calls, so they get numbers that no call has.
const (
	sysChmod = 1<<20 + iota
	sysChown
	sysLchown
	sysUtime
	sysUtimes
	sysFutimesat
)
