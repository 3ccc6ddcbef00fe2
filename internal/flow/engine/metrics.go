package engine

import (
	"sync"
	"time"

	"sluice.dev/sluice/internal/flow/machine"
)

// Counts is what this process has done for one workflow since it started.
type Counts struct {
	Started, Failed, Completed, Aborted, TimedOut int64
	// Lifetime sums the times from start to end.
	Lifetime time.Duration
}

type counters struct {
	sync.Mutex
	Counts
}

func (e *Engine) counters(workflow string) *counters {
	found, known := e.metrics.Load(workflow)
	if !known {
		found, _ = e.metrics.LoadOrStore(workflow, &counters{})
	}
	return found.(*counters)
}

// Counts returns a workflow's counters.
func (e *Engine) Counts(workflow string) Counts {
	c := e.counters(workflow)
	c.Lock()
	defer c.Unlock()
	return c.Counts
}

func (e *Engine) count(r *round) {
	root := r.Instance.Root
	c := e.counters(root.Workflow)
	c.Lock()
	defer c.Unlock()
	if r.version == 0 {
		c.Started++
	}
	if root.Status == r.status {
		return
	}
	switch root.Status {
	case machine.Failed:
		c.Failed++
	case machine.Completed:
		c.Completed++
	case machine.Aborted:
		c.Aborted++
	case machine.TimedOut:
		c.TimedOut++
	}
	if root.Status.Ended() {
		c.Lifetime += root.Ended.Time().Sub(root.Started.Time())
	}
}

// Ready reports why the store cannot be used, or nil.
func (e *Engine) Ready() error {
	_, err := e.Store.Timers(e.ctx, "", 1)
	return err
}
