package composition

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
)

// rollout spaces out the syntheses that one change can cause in many
// Compositions, so that a bad change can be stopped before it reaches them all.
type rollout struct {
	mu   sync.Mutex
	last time.Time
}

// note moves the start of the cooldown forward, and returns it.
func (r *rollout) note(started time.Time) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if started.After(r.last) {
		r.last = started
	}
	return r.last
}

// begin starts a cooldown, unless one is running.
func (r *rollout) begin(now time.Time, cooldown time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cooldown > 0 && now.Before(r.last.Add(cooldown)) {
		return false
	}
	r.last = now
	return true
}

// takeBack ends a cooldown whose synthesis was never recorded, which would otherwise cost its Composition the turn.
func (r *rollout) takeBack(started time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last.Equal(started) {
		r.last = time.Time{}
	}
}

// rolloutTurn reports whether the cooldown is over and this Composition is the next in line.
func (p *pass) rolloutTurn(ctx context.Context) (bool, error) {
	if p.Cooldown == 0 {
		return true, nil
	}
	if p.coolingDown(time.Time{}) {
		return false, nil
	}
	all, err := p.list(ctx)
	if err != nil {
		return false, err
	}
	// After a restart the statuses are the only record of the cooldown.
	if p.coolingDown(lastDeferred(all)) {
		return false, nil
	}
	own := rolloutPlace(p.composition, p.facts.synthesizer)
	synthesizers := map[string]*v1.Synthesizer{}
	for i := range all {
		other, name := &all[i], all[i].Spec.Synthesizer.Name
		if _, known := synthesizers[name]; !known {
			if synthesizers[name], err = p.findSynthesizer(ctx, name); err != nil {
				return false, err
			}
		}
		if other.UID != p.composition.UID && inLine(other, synthesizers[name]) && bytes.Compare(rolloutPlace(other, synthesizers[name]), own) < 0 {
			p.followers.add(client.ObjectKeyFromObject(other), p.key)
			p.recheckIn(min(p.Cooldown, 5*time.Second))
			return false, nil
		}
	}
	return true, nil
}

func (p *pass) coolingDown(started time.Time) bool {
	end := p.rollout.note(started).Add(p.Cooldown)
	if !p.Clock.Now().Before(end) {
		return false
	}
	p.recheckAt(end)
	return true
}

// inLine leaves out a Composition that could not take its turn.
func inLine(composition *v1.Composition, synthesizer *v1.Synthesizer) bool {
	status := &composition.Status
	troubled := status.Simplified.Error != "" && status.InFlightSynthesis == nil
	return status.DependencyStatus == nil && !troubled && needOf(composition, facts{synthesizer: synthesizer}).deferred != ""
}

// rolloutPlace is a fixed order that is shuffled anew for each generation of the
// Synthesizer, so that the same Composition is not always the first to take the risk.
func rolloutPlace(composition *v1.Composition, synthesizer *v1.Synthesizer) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d", composition.UID, synthesizer.UID, synthesizer.Generation))
	return sum[:]
}

func lastDeferred(all []v1.Composition) time.Time {
	var last time.Time
	for i := range all {
		status := &all[i].Status
		for _, synthesis := range []*v1.Synthesis{status.InFlightSynthesis, status.CurrentSynthesis, status.PreviousSynthesis} {
			if synthesis != nil && synthesis.Deferred && synthesis.Initialized != nil && synthesis.Initialized.After(last) {
				last = synthesis.Initialized.Time
			}
		}
	}
	return last
}
