package ballast

import (
	"runtime"
	"syscall"
	"unsafe"
)

const hugeRegionSize = 24 << 20

// hugeRegion is an address and no pointer, which would keep the block from being freed.
var hugeRegion uintptr

// preferHugePages spares the start thousands of page faults. Go maps its heap only as
// it grows, so the advice is given on a block that is then freed for the next allocations.
func preferHugePages() {
	hugeRegion = uintptr(unsafe.Pointer(unsafe.SliceData(make([]byte, hugeRegionSize))))
	advise(syscall.MADV_HUGEPAGE)
	runtime.GC()
}

// ShunHugePages is for a program that stays. The kernel would otherwise fill each
// gap in the start's huge pages again, soon after Go had given it back.
func ShunHugePages() { advise(syscall.MADV_NOHUGEPAGE) }

func advise(advice uintptr) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, hugeRegion, hugeRegionSize, advice) // a kernel without huge pages is only slower
}
