//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fileOperand is how a system call names its file.
type fileOperand struct {
	folder int32
	// path is an address in the caller, or zero when folder is the file itself.
	path  uint64
	flags uint64
}

// changeMetadata does a chmod, chown or utimensat for the caller, if the file
// is one that it may write. Letting the call go on after a check would not do:
// another thread could change the path in between.
func changeMetadata(asked *notification, v view) error {
	operand, values := decodeMetadataCall(asked)
	fd, err := operand.open(int(asked.thread))
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	pinned := fmt.Sprintf("/proc/self/fd/%d", fd)
	var info unix.Stat_t
	if path, err := os.Readlink(pinned); err != nil || !v.canWrite(path) || unix.Fstat(fd, &info) != nil || int(info.Uid) != os.Geteuid() {
		return unix.EPERM
	}

	switch asked.call {
	case sysChmod, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2:
		return unix.Chmod(pinned, uint32(values[0]))
	case unix.SYS_UTIMENSAT:
		if values[0] == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, pinned, nil, 0)
		}
		var times [2]unix.Timespec
		raw := unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times))
		if readMemory(int(asked.thread), values[0], raw) < len(raw) {
			return unix.EFAULT
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, pinned, times[:], 0)
	default:
		// We may be root, and the caller has no power to give a file away.
		owner, group := int(int32(values[0])), int(int32(values[1]))
		if owner != -1 && owner != os.Geteuid() || group != -1 && group != os.Getegid() && group != int(info.Gid) {
			return unix.EPERM
		}
		return unix.Fchownat(fd, "", owner, group, unix.AT_EMPTY_PATH)
	}
}

// decodeMetadataCall splits a call's arguments into the file and the new values.
func decodeMetadataCall(asked *notification) (fileOperand, []uint64) {
	args := asked.args[:]
	switch asked.call {
	case sysChmod, sysChown:
		return fileOperand{unix.AT_FDCWD, args[0], 0}, args[1:]
	case sysLchown:
		return fileOperand{unix.AT_FDCWD, args[0], unix.AT_SYMLINK_NOFOLLOW}, args[1:]
	case unix.SYS_FCHMOD, unix.SYS_FCHOWN:
		return fileOperand{int32(args[0]), 0, 0}, args[1:]
	case unix.SYS_FCHMODAT:
		return fileOperand{int32(args[0]), args[1], 0}, args[2:]
	case unix.SYS_FCHOWNAT:
		return fileOperand{int32(args[0]), args[1], args[4]}, args[2:]
	default:
		return fileOperand{int32(args[0]), args[1], args[3]}, args[2:]
	}
}

// open finds the file as the caller would.
func (o fileOperand) open(thread int) (int, error) {
	var path string
	if o.path != 0 {
		raw := make([]byte, unix.PathMax)
		text, _, ended := bytes.Cut(raw[:readMemory(thread, o.path, raw)], []byte{0})
		if !ended {
			return 0, unix.EFAULT
		}
		if path = string(text); path == "" && o.flags&unix.AT_EMPTY_PATH == 0 {
			return 0, unix.ENOENT
		}
	}
	caller := fmt.Sprintf("/proc/%d", thread)
	base := caller + "/cwd"
	if o.folder != unix.AT_FDCWD {
		base = fmt.Sprintf("%s/fd/%d", caller, o.folder)
	}
	flags := unix.O_PATH | unix.O_CLOEXEC
	if path != "" && o.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		flags |= unix.O_NOFOLLOW
	}
	switch {
	case path == "":
		path = base
	case strings.HasPrefix(path, "/proc/self/"):
		path = caller + strings.TrimPrefix(path, "/proc/self")
	case !strings.HasPrefix(path, "/"):
		path = base + "/" + path
	}
	return unix.Open(path, flags, 0)
}

// readMemory returns how many bytes it could read: it stops at the end of a mapping.
func readMemory(thread int, address uint64, into []byte) int {
	count, _ := unix.ProcessVMReadv(thread,
		[]unix.Iovec{{Base: &into[0], Len: uint64(len(into))}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	return max(count, 0)
}
