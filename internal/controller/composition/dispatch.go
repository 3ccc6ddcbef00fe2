package composition

import (
	"context"

	"k8s.io/apimachinery/pkg/util/uuid"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply/live"
)

// dispatch records a new in-flight synthesis if one is due and may start.
func (p *pass) dispatch(ctx context.Context) error {
	awaited, err := p.awaitedDependencies(ctx)
	if err != nil {
		return err
	}
	p.status.DependencyStatus = awaited
	wanted := needOf(p.composition, p.facts)
	if wanted.reason == "" && wanted.deferred == "" {
		// With nothing to synthesize, a dependency that is not ready blocks nothing.
		if awaited != nil && awaited.Reason != v1.CircularDependency {
			p.status.DependencyStatus = nil
		}
		return p.resume(ctx)
	}
	if awaited != nil || len(p.facts.unreadInputs) > 0 {
		return nil
	}
	reason, err := p.dueReason(ctx, wanted)
	if reason == "" || err != nil {
		return err
	}
	if ready, err := p.prepareRun(ctx); !ready {
		return err
	}
	next := &v1.Synthesis{
		UUID: string(uuid.NewUUID()), Reason: reason, Initialized: p.now(), Attempts: 1, Deferred: reason == wanted.deferred,
		ObservedCompositionGeneration: p.composition.Generation,
	}
	if next.Deferred && !p.rollout.begin(next.Initialized.Time, p.Cooldown) {
		p.recheckIn(p.Cooldown)
		return nil
	}
	if reason == v1.SynthesisRetry {
		next.Attempts = p.status.InFlightSynthesis.Attempts + 1
	}
	if p.composition.Spec.PinnedPlan == nil {
		next.ObservedSynthesizerGeneration, next.ObservedSynthesizerUID = p.facts.synthesizer.Generation, p.facts.synthesizer.UID
		next.InputRevisions = p.status.InputRevisions
	}
	p.status.InFlightSynthesis = next
	p.recheckAt(deadlineOf(next, p.facts.synthesizer))
	return nil
}

// dueReason picks among the reasons. One that waits does not hold up one that is due.
func (p *pass) dueReason(ctx context.Context, wanted need) (v1.SynthesisReason, error) {
	if wanted.deferred != "" {
		if turn, err := p.rolloutTurn(ctx); turn || err != nil {
			return wanted.deferred, err
		}
	}
	if wanted.reason != "" && p.Clock.Now().Before(wanted.notBefore) {
		p.recheckAt(wanted.notBefore)
		return "", nil
	}
	return wanted.reason, nil
}

// resume prepares to run again a synthesis that a restart cut off.
func (p *pass) resume(ctx context.Context) error {
	inFlight := p.status.InFlightSynthesis
	if !isLive(inFlight) || p.run != nil && p.run.uuid == inFlight.UUID ||
		ofSpec(p.composition, p.facts).status != "" || ofInputs(p.composition, p.facts).status != "" {
		return nil
	}
	_, err := p.prepareRun(ctx)
	return err
}

// prepareRun takes a slot and makes the job that startRun starts, once the status names it.
func (p *pass) prepareRun(ctx context.Context) (bool, error) {
	spec := &p.composition.Spec
	var target live.Access
	own, err := p.accessTo(ctx, spec.Account(), nil)
	if err == nil {
		target, err = p.accessTo(ctx, spec.Account(), spec.Cluster)
	}
	if err != nil {
		return false, err
	}
	// A rollback runs no program, and should not wait behind those that do.
	if p.queued = spec.PinnedPlan == nil && !p.takeSlot(); p.queued {
		return false, nil
	}
	p.prepared = &job{reconciler: p.reconciler, composition: p.composition.DeepCopy(), synthesizer: p.facts.synthesizer, own: own, target: target}
	return true, nil
}

func (p *pass) takeSlot() bool {
	if p.isBuiltin() {
		return p.slots.enterWithin(p.key, patience)
	}
	return p.slots.enter(p.key)
}

func (p *pass) freeSlot() {
	if !p.queued && !isLive(p.stored.Status.InFlightSynthesis) {
		p.slots.leave(p.key)
	}
}

func isLive(synthesis *v1.Synthesis) bool { return synthesis != nil && synthesis.Canceled == nil }
