package apply

import (
	"time"

	"sluice.dev/sluice/internal/plan"
)

// State is how far one object is from what the plan wants.
type State string

// The states of an object that is not yet as it should be.
const (
	// Failed means that a read or write was refused, and will be tried again.
	Failed State = "Failed"
	// Conflict means that another Composition manages the object.
	Conflict State = "Conflict"
	// NotReady means applied, but not healthy yet.
	NotReady State = "NotReady"
	// Waiting means that an earlier group is not ready.
	Waiting State = "Waiting"
	// Deleting means that the object is on its way out.
	Deleting State = "Deleting"
	// Held means that a pruned object is kept, since others need it.
	Held State = "Held"
)

// Pending is an object that is not yet as it should be.
type Pending struct {
	ID      plan.ID
	State   State
	Message string
}

// Report is the outcome of one pass.
type Report struct {
	// Reconciled means that all is applied, and all that may be pruned is gone.
	Reconciled bool
	// ReadyAt is when the last object became ready, or zero while one is not.
	ReadyAt time.Time
	Pending []Pending
	// NotRunning counts workloads that were not waited for, as the cluster has no nodes.
	NotRunning int
	// Recheck is the wait until the next retry, or zero if only a change calls for another pass.
	Recheck time.Duration
}

// First returns the first object in a state.
func (r *Report) First(state State) (Pending, bool) {
	for _, pending := range r.Pending {
		if pending.State == state {
			return pending, true
		}
	}
	return Pending{}, false
}

func (r *Report) add(id plan.ID, state State, message string) {
	r.Pending = append(r.Pending, Pending{ID: id, State: state, Message: message})
}

func (r *Report) recheckAt(moment, now time.Time) {
	if wait := max(moment.Sub(now), time.Millisecond); !moment.IsZero() && (r.Recheck == 0 || wait < r.Recheck) {
		r.Recheck = wait
	}
}

// backoff spaces out the retries of one object, however often a pass runs.
type backoff struct {
	failures int
	message  string
	until    time.Time
}

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 10 * time.Second
)

func (b *backoff) fail(message string, now time.Time) {
	b.message, b.until = message, now.Add(min(firstRetry<<min(b.failures, 16), longestRetry))
	b.failures++
}
