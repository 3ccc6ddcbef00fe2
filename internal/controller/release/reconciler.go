// Package release takes the newest Release of each delivery through its stages,
// rolls a stage back when it fails, and keeps the record of what runs.
package release

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/gate"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/plan"
)

// DefaultKeep is how many Releases of a delivery are kept, besides those that a rollback needs.
const DefaultKeep = 20

const (
	workers = 8
	// deliveryIndex finds the Releases and Compositions of a delivery by its name.
	deliveryIndex = "release.delivery"
)

// Options configure the controller.
type Options struct {
	Clock clock.PassiveClock
	// Keep is how many Releases of a delivery are kept, besides those that a rollback needs.
	Keep int
	// TargetReader reads a Composition's objects where they run, with its account's rights.
	TargetReader func(context.Context, *v1.Composition) (client.Reader, error)
}

// reconciler works on a delivery at a time, not on a Release, so that the
// Releases of one delivery can never act at once.
type reconciler struct {
	Options
	api     client.Client
	live    client.Reader
	judge   *gate.Judge
	plans   *plan.Store
	events  events.EventRecorder
	started time.Time
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	r := &reconciler{
		Options: options,
		api:     mgr.GetClient(),
		live:    mgr.GetAPIReader(),
		judge:   gate.New(mgr, options.Clock),
		plans:   plan.NewStore(mgr.GetClient(), mgr.GetAPIReader()),
		events:  mgr.GetEventRecorder(v1.FieldManager),
		started: options.Clock.Now(),
	}
	for _, kind := range []client.Object{&v1.Release{}, &v1.Composition{}} {
		if err := mgr.GetFieldIndexer().IndexField(ctx, kind, deliveryIndex, deliveryNames); err != nil {
			return err
		}
	}
	changed := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).Named("release").
		For(&v1.ProjectDelivery{}, changed).
		Watches(&v1.Release{}, handler.EnqueueRequestsFromMapFunc(deliveryOf)).
		Watches(&v1.Composition{}, handler.EnqueueRequestsFromMapFunc(deliveryOf)).
		Watches(&v1.PolicyWorkflowRun{}, handler.EnqueueRequestsFromMapFunc(r.verifiedByRun), builder.WithPredicates(gate.RunProgress)).
		Watches(&v1.PolicyWorkflow{}, handler.EnqueueRequestsFromMapFunc(r.verifiedByPolicy), changed).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	w, err := r.observe(ctx, request.NamespacedName)
	if err != nil || w == nil {
		return kit.Result(0, err)
	}
	w.decide()
	// A stage whose objects cannot be read must still reach its deadline, so this error waits.
	verifyErr := r.verify(ctx, w)
	if err := r.act(ctx, w); err != nil {
		return kit.Result(0, err)
	}
	if verifyErr != nil {
		log.FromContext(ctx).Error(verifyErr, "verifying a stage")
		w.recheckAt(w.now.Add(pollInterval))
	}
	return kit.Result(w.recheck, nil)
}

// act keeps an order that is safe wherever it is cut short. A plan is withdrawn
// before its Release is shown as ended, and a rollback is recorded before it is
// begun, or a restart would put the failed plan back.
func (r *reconciler) act(ctx context.Context, w *world) error {
	if err := r.restrain(ctx, w); err != nil {
		return err
	}
	for i, release := range slices.Backward(w.history) {
		if err := r.record(ctx, w, release); err != nil {
			return err
		}
		if i == len(w.history)-1 {
			if err := r.handOver(ctx, w); err != nil {
				return err
			}
		}
	}
	return r.prune(ctx, w)
}

func (r *reconciler) record(ctx context.Context, w *world, release *v1.Release) error {
	stored := w.stored[release.Name]
	if err := r.holdPlans(ctx, w, stored, release); err != nil {
		return err
	}
	if err := kit.UpdateStatus(ctx, r.api, stored, release); err != nil {
		return client.IgnoreNotFound(err)
	}
	if phase := release.Status.Phase; phase != stored.Status.Phase && phase != v1.ReleaseProgressing {
		severity := corev1.EventTypeNormal
		if phase == v1.ReleaseDenied || phase == v1.ReleaseFailed || phase == v1.ReleaseRolledBack {
			severity = corev1.EventTypeWarning
		}
		r.events.Eventf(release, nil, severity, reasonOf(release), "Release", "%s", kit.Truncate(release.Status.Message, 1024))
	}
	return r.endVerifications(ctx, stored, release)
}

func deliveryNames(object client.Object) []string {
	if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == "ProjectDelivery" {
		return []string{owner.Name}
	}
	return nil
}

func deliveryOf(_ context.Context, object client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, name := range deliveryNames(object) {
		requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: name}})
	}
	return requests
}

func (r *reconciler) verifiedByRun(ctx context.Context, run client.Object) []reconcile.Request {
	owner := metav1.GetControllerOf(run)
	if owner == nil || owner.Kind != "Release" {
		return nil
	}
	key, release := types.NamespacedName{Namespace: run.GetNamespace(), Name: owner.Name}, &v1.Release{}
	if err := r.api.Get(ctx, key, release); err != nil {
		r.judge.Forget(key)
		return nil
	}
	return deliveryOf(ctx, release)
}

func (r *reconciler) verifiedByPolicy(ctx context.Context, policy client.Object) []reconcile.Request {
	var releases v1.ReleaseList
	if err := r.api.List(ctx, &releases, client.InNamespace(policy.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "listing the Releases of a changed policy")
	}
	var requests []reconcile.Request
	for i := range releases.Items {
		if release := &releases.Items[i]; !release.Status.Phase.Finished() {
			requests = append(requests, deliveryOf(ctx, release)...)
		}
	}
	return requests
}
