package ballast

import (
	"runtime"
	"syscall"
)

// preferHugePages spares the start thousands of page faults. Go maps its heap only as
// it grows, so the advice is given on a block that is then freed for the next allocations.
func preferHugePages() {
	_ = syscall.Madvise(make([]byte, 24<<20), syscall.MADV_HUGEPAGE) // a kernel without them is only slower
	runtime.GC()
}
