package composition

import (
	"context"
	"time"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/executor"
)

// patience is how long a pass waits for a built-in synthesis, or for its slot.
// Most take less than the status write that would announce them.
const patience = 250 * time.Millisecond

// run is a synthesis that is working apart from the passes.
type run struct {
	uuid   string
	image  string
	cancel context.CancelFunc
	// done is closed once outcome is set.
	done    chan struct{}
	outcome outcome
}

func (p *pass) isBuiltin() bool {
	return p.facts.synthesizer != nil && p.facts.synthesizer.Spec.Builtin != ""
}

// runAhead starts a built-in synthesis before the status names it, and reports
// whether it has finished. That is safe because it leaves nothing behind in a
// crash. A deferred one must be recorded first, since it starts a cooldown.
func (p *pass) runAhead() bool {
	next := p.status.InFlightSynthesis
	if p.prepared == nil || !p.isBuiltin() || !isLive(next) || next.Deferred {
		return false
	}
	if p.startRun(next); p.run == nil {
		return false
	}
	select {
	case <-p.run.done:
		p.slots.leave(p.key)
		return true
	case <-time.After(patience):
		return false
	}
}

// startRun makes inFlight the running synthesis, if this pass has prepared it.
func (p *pass) startRun(inFlight *v1.Synthesis) {
	p.stopRunUnless(inFlight)
	if p.run != nil || p.prepared == nil || !isLive(inFlight) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lifetime.Err() != nil {
		return
	}
	owner := executor.Owner{Kind: "Composition", Namespace: p.key.Namespace, Name: p.key.Name, UID: string(p.stored.UID), Occasion: inFlight.UUID}
	ctx, cancel := context.WithCancel(executor.WithOwner(p.lifetime, owner))
	work, key := p.prepared, p.key
	started := &run{uuid: inFlight.UUID, image: imageOf(work.synthesizer), cancel: cancel, done: make(chan struct{})}
	p.run = started
	p.running.Go(func() {
		defer cancel()
		if started.outcome = work.do(ctx); ctx.Err() == nil {
			close(started.done)
			work.wakeFirst(key)
		}
	})
}

func (s *state) stopRunUnless(wanted *v1.Synthesis) {
	if s.run != nil && (!isLive(wanted) || s.run.uuid != wanted.UUID) {
		s.stopRun()
	}
}

func (s *state) stopRun() {
	if s.run != nil {
		s.run.cancel()
		s.run = nil
	}
}

func imageOf(synthesizer *v1.Synthesizer) string {
	if synthesizer == nil {
		return ""
	}
	return synthesizer.Spec.Image
}
