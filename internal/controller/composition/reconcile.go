package composition

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

// pass is one reconciliation of one Composition.
type pass struct {
	*reconciler
	*state
	key types.NamespacedName
	// stored is the Composition as the API has it; composition is the copy that the pass edits.
	stored      *v1.Composition
	composition *v1.Composition
	status      *v1.CompositionStatus
	facts       facts
	recheck     time.Duration
	// queued is set while the Composition waits for a synthesis slot.
	queued bool
	// prepared is the synthesis to start once the status names it.
	prepared *job
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cached, err := r.find(ctx, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if cached == nil {
		r.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	p := &pass{reconciler: r, state: r.stateOf(cached), key: request.NamespacedName}
	p.stored = p.newest(cached)
	if !p.warm && atRest(p.stored) && !r.warmups.enter(p.key) {
		return reconcile.Result{}, nil
	}
	p.warm = true
	p.composition = p.stored.DeepCopy()
	p.status = &p.composition.Status
	defer p.finish()
	if p.composition.DeletionTimestamp != nil {
		err = p.tearDown(ctx)
	} else {
		err = p.converge(ctx)
	}
	if ctx.Err() != nil {
		return reconcile.Result{}, nil //nolint:nilerr // the manager is stopping
	}
	return kit.Result(p.recheck, err)
}

// atRest is true for a Composition that, as far as its status knows, has nothing
// to do. One on another cluster never counts, since a silent server would stall the queue.
func atRest(composition *v1.Composition) bool {
	return composition.DeletionTimestamp == nil && composition.Spec.Cluster == nil &&
		kit.IsReady(composition.Status.CommonStatus, composition.Generation)
}

func (p *pass) finish() {
	p.warmups.leave(p.key)
	p.stopRunUnless(p.stored.Status.InFlightSynthesis)
	p.freeSlot()
	p.sweepViews()
}

// converge goes on after a step has failed, so that trouble with the next plan
// never stops the repair of the one that runs.
func (p *pass) converge(ctx context.Context) error {
	if err := kit.AddFinalizer(ctx, p.api, p.composition, v1.CleanupFinalizer); err != nil {
		return err
	}
	p.noteWrite()
	if p.composition.Spec.Suspend {
		p.stopRun()
		p.status.InFlightSynthesis, p.status.Blocked, p.status.DependencyStatus = nil, nil, nil
		return p.save(ctx)
	}
	var err error
	p.facts.inPods = p.inPods()
	if p.facts.synthesizer, err = p.findSynthesizer(ctx, p.composition.Spec.Synthesizer.Name); err != nil {
		return err
	}
	p.status.Blocked = nil
	p.try(p.observeInputs(ctx))
	p.try(p.collect(ctx))
	p.try(p.admit(ctx))
	p.try(p.dispatch(ctx))
	if p.runAhead() {
		p.try(p.collect(ctx))
		p.try(p.admit(ctx))
	}
	// A program starts, and a plan is applied, only once the status that calls for it is stored.
	if p.intentChanged() {
		if err := p.save(ctx); err != nil {
			return err
		}
		p.freeSlot()
		p.try(p.releasePlans(ctx))
	}
	p.startRun(p.stored.Status.InFlightSynthesis)
	p.try(p.enforce(ctx))
	p.try(p.review(ctx))
	if err := p.save(ctx); err != nil {
		return err
	}
	return p.facts.problem
}

// try keeps the first error of the pass for the status.
func (p *pass) try(err error) {
	if p.facts.problem == nil {
		p.facts.problem = err
	}
}

func (p *pass) intentChanged() bool {
	before := &p.stored.Status
	return uuidOf(before.InFlightSynthesis) != uuidOf(p.status.InFlightSynthesis) ||
		uuidOf(before.CurrentSynthesis) != uuidOf(p.status.CurrentSynthesis) ||
		appliedDigest(before) != appliedDigest(p.status) ||
		p.status.Applied != nil && !equalPointees(before.Applied.Cluster, p.status.Applied.Cluster)
}

// save stores the status with its summary, if it has changed and if nobody else has written meanwhile.
func (p *pass) save(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return errors.Join(err, p.facts.problem)
	}
	summarize(p.composition, p.facts).record(p.composition, p.Clock.Now())
	if err := kit.UpdateStatus(ctx, p.api, p.stored, p.composition); err != nil {
		if next := p.status.InFlightSynthesis; next != nil && next.Deferred && next.UUID != uuidOf(p.stored.Status.InFlightSynthesis) {
			p.rollout.takeBack(next.Initialized.Time)
		}
		return err
	}
	p.noteWrite()
	return nil
}

func (p *pass) noteWrite() {
	if p.composition.ResourceVersion != p.stored.ResourceVersion {
		p.composition.ManagedFields = nil
		p.stored = p.composition.DeepCopy()
		p.written = p.stored
	}
}

func (p *pass) recheckIn(wait time.Duration) {
	if wait > 0 && (p.recheck == 0 || wait < p.recheck) {
		p.recheck = wait
	}
}

func (p *pass) recheckAt(moment time.Time) { p.recheckIn(kit.Until(moment, p.Clock.Now())) }

func (p *pass) now() *metav1.MicroTime { return microTime(p.Clock.Now()) }

// microTime has the precision that a status keeps.
func microTime(moment time.Time) *metav1.MicroTime {
	return new(metav1.NewMicroTime(moment.Truncate(time.Microsecond)))
}

func uuidOf(synthesis *v1.Synthesis) string {
	if synthesis == nil {
		return ""
	}
	return synthesis.UUID
}

func appliedDigest(status *v1.CompositionStatus) string {
	if status.Applied == nil {
		return ""
	}
	return status.Applied.Plan.Digest
}

func equalPointees[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }
