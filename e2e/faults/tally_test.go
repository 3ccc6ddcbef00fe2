//go:build faults && linux

package faults

import (
	"fmt"
	"strings"
	"sync/atomic"
)

type faultKind int

const (
	failedWrite faultKind = iota
	slowWrite
	outage
	droppedWatches
	gitHang
	fullDisk
	kill
	faultKinds
)

var faultNames = [faultKinds]string{"failed writes", "slow writes", "outages of all writes", "dropped watches", "git hangs", "full disks", "kills"}

// tally counts the faults that were seen to take effect.
type tally [faultKinds]atomic.Int64

func (t *tally) add(kind faultKind) { t[kind].Add(1) }

func (t *tally) total() (sum int64) {
	for kind := range faultKinds {
		sum += t[kind].Load()
	}
	return sum
}

func (t *tally) String() string {
	var parts []string
	for kind, name := range faultNames {
		parts = append(parts, fmt.Sprint(t[kind].Load(), " ", name))
	}
	return fmt.Sprintf("%d faults: %s", t.total(), strings.Join(parts, ", "))
}

// shortfall says what the run still lacks in order to prove anything.
func (w *world) shortfall() error {
	for kind, name := range faultNames {
		if w.tally[kind].Load() == 0 {
			return fmt.Errorf("no %s took effect", name)
		}
	}
	if w.projects.commits < leastCommits || w.tally.total() < leastFaults || w.instances.acknowledged() < leastWaiting {
		return fmt.Errorf("there were only %d commits, %d instances and %v", w.projects.commits, w.instances.acknowledged(), &w.tally)
	}
	return nil
}
