package composition

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/plan"
)

// defaultPodTimeout also holds when the Synthesizer is gone, so that no synthesis keeps its slot for good.
const defaultPodTimeout = 2 * time.Minute

func deadlineOf(synthesis *v1.Synthesis, synthesizer *v1.Synthesizer) time.Time {
	limit := defaultPodTimeout
	if synthesizer != nil {
		if set, err := synthesizer.Spec.PodTimeout.Or(limit); err == nil {
			limit = set
		}
	}
	if synthesis.Initialized == nil {
		return time.Time{}
	}
	return synthesis.Initialized.Add(limit)
}

// collect ends the in-flight synthesis if it has finished, timed out or become pointless.
func (p *pass) collect(ctx context.Context) error {
	inFlight := p.status.InFlightSynthesis
	if !isLive(inFlight) {
		return nil
	}
	if inFlight.ObservedCompositionGeneration != p.composition.Generation {
		p.status.InFlightSynthesis = nil
		return nil
	}
	deadline := deadlineOf(inFlight, p.facts.synthesizer)
	if !p.Clock.Now().Before(deadline) {
		inFlight.Canceled = p.now()
		return nil
	}
	p.recheckAt(deadline)
	if p.run == nil || p.run.uuid != inFlight.UUID {
		return nil
	}
	select {
	case <-p.run.done:
	default:
		return nil
	}
	switch result := p.run.outcome; {
	case result.content == nil:
		inFlight.Results, inFlight.Canceled = result.results, p.now()
	case p.outdated(result):
		p.status.InFlightSynthesis = nil
	default:
		return p.promote(ctx, result)
	}
	return nil
}

// outdated is true for output that must be discarded because of what changed while it was made.
func (p *pass) outdated(result outcome) bool {
	synthesizer := p.facts.synthesizer
	if p.composition.Spec.PinnedPlan != nil {
		return false
	}
	return synthesizer == nil || synthesizer.Spec.Image != p.run.image ||
		outOfLockstep(result.revisions, p.composition, synthesizer) != "" ||
		outOfLockstep(p.status.InputRevisions, p.composition, synthesizer) != ""
}

// promote makes the in-flight synthesis the current one, once its plan is stored.
func (p *pass) promote(ctx context.Context, result outcome) error {
	program, err := p.planFor(ctx, result.content)
	if err != nil {
		return err
	}
	next := p.status.InFlightSynthesis
	next.Synthesized, next.Results, next.InputRevisions, next.Plan = p.now(), result.results, result.revisions, new(program.Summary())
	// Verdicts and approvals hold for a digest, so the same plan does not start over.
	if current := p.status.CurrentSynthesis; current != nil && current.Admission != nil && current.Admission.Digest == program.Digest() {
		next.Admission = current.Admission.DeepCopy()
	} else if appliedDigest(p.status) == program.Digest() {
		next.Admission = p.status.Applied.Admission.DeepCopy()
	}
	p.status.PreviousSynthesis, p.status.CurrentSynthesis, p.status.InFlightSynthesis = p.status.CurrentSynthesis, next, nil
	return nil
}

// planFor works out what content would change, and stores the plan. Content that already runs keeps its plan.
func (p *pass) planFor(ctx context.Context, content *plan.Content) (*apply.Program, error) {
	var running *apply.Program
	var err error
	if applied := p.status.Applied; applied != nil {
		if running, err = p.programs.load(ctx, p.owner, applied.Plan.PlanRef); err != nil && !errors.Is(err, plan.ErrLost) {
			return nil, err
		}
	}
	if running != nil && running.SameContent(content) && equality.Semantic.DeepEqual(running.Source, content.Source) {
		return running, nil
	}
	view, err := p.viewOf(ctx, content.Target.Account, p.composition.Spec.Cluster)
	if err != nil {
		return nil, err
	}
	if err := p.loadApplier(ctx); err != nil {
		return nil, err
	}
	changes, err := apply.Changes(ctx, view, content.Objects, running, p.applier.Inventory())
	if err != nil {
		return nil, err
	}
	sealed, err := plan.New(*content, changes)
	if err != nil {
		return nil, err
	}
	return p.programs.save(ctx, p.composition, sealed)
}
