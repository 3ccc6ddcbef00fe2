// Package ballast keeps the garbage collector idle while a program starts.
//
// Go collects at 4 MiB and then at each doubling, so initialising Kubernetes'
// packages takes several collections, and a short command is over before any
// has paid off. A block that is never touched costs no memory, and moves the
// next collection out by its size. Setting GOGC from here would need imports
// that are initialised too late.
package ballast

// A starter allocates next to nothing, so it must take over before the block is made.
import _ "sluice.dev/sluice/internal/sandbox/starter"

var block = make([]byte, 20<<20) //nolint:unused // it is there to be held, not read

// This runs after the block is made, which would otherwise take the huge pages.
func init() { preferHugePages() }

// Drop lets the collector return to its usual pace after its next cycle.
func Drop() { block = nil }
