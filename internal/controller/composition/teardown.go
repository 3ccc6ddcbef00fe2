package composition

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/controller/kit"
)

// tearDown removes the objects of a Composition that is being deleted, and then lets it go.
func (p *pass) tearDown(ctx context.Context) error {
	p.stopRun()
	if !controllerutil.ContainsFinalizer(p.composition, v1.CleanupFinalizer) {
		return nil
	}
	if isLive(p.status.InFlightSynthesis) {
		p.status.InFlightSynthesis.Canceled = p.now()
	}
	if current := p.status.CurrentSynthesis; current != nil && current.ObservedCompositionGeneration != p.composition.Generation {
		current.ObservedCompositionGeneration, current.UUID, current.Synthesized = p.composition.Generation, string(uuid.NewUUID()), p.now()
		current.Reconciled, current.Ready = nil, nil
		if p.status.Applied != nil {
			p.status.Applied.Pending = nil
		}
	}
	p.status.Blocked = nil
	if p.status.Simplified.Status != v1.CompositionDeleting {
		if err := p.save(ctx); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	done, err := p.removeObjects(ctx)
	p.try(err)
	if done && p.status.CurrentSynthesis != nil && p.status.CurrentSynthesis.Reconciled == nil {
		p.status.CurrentSynthesis.Reconciled = p.now()
	}
	// With no other finalizer nobody would see the last status.
	if !done || len(p.composition.Finalizers) > 1 {
		if err := p.save(ctx); err != nil || !done {
			return client.IgnoreNotFound(cmp.Or(err, p.facts.problem))
		}
	}
	return kit.RemoveFinalizer(ctx, p.api, p.composition, v1.CleanupFinalizer)
}

func (p *pass) removeObjects(ctx context.Context) (done bool, err error) {
	applied := p.status.Applied
	if applied == nil {
		return true, nil
	}
	if p.status.DependencyStatus, err = p.awaitedDependents(ctx); err != nil || p.status.DependencyStatus != nil {
		return false, err
	}
	if err := p.loadApplier(ctx); err != nil {
		return false, err
	}
	if p.applier.LeavesAll(p.composition) {
		return true, nil
	}
	// The account is the spec's, so that one with too few rights can still be replaced.
	view, err := p.viewOf(ctx, p.composition.Spec.Account(), applied.Cluster)
	var report apply.Report
	if err == nil {
		report, err = p.applier.Teardown(ctx, p.target(view, nil))
	}
	if err != nil {
		return false, fmt.Errorf("%w (to leave the objects running, annotate the Composition with %s/deletion-strategy=orphan)", err, v1.Group)
	}
	p.recordPending(report)
	if report.Reconciled || applied.Cluster != nil {
		return report.Reconciled, nil
	}
	return p.goesWithNamespace(ctx, report)
}

// goesWithNamespace is true if all that is left lies in the Composition's own
// namespace and that is being deleted. The account's rights may have gone
// already, and waiting for them would hold the namespace for good.
func (p *pass) goesWithNamespace(ctx context.Context, report apply.Report) (bool, error) {
	_, failed := report.First(apply.Failed)
	if !failed || slices.ContainsFunc(report.Pending, func(left apply.Pending) bool { return left.ID.Namespace != p.key.Namespace }) {
		return false, nil
	}
	var namespace corev1.Namespace
	err := p.uncached.Get(ctx, client.ObjectKey{Name: p.key.Namespace}, &namespace)
	return namespace.DeletionTimestamp != nil, err
}
