package composition

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/plan"
)

func secretMetadata() *metav1.PartialObjectMetadata {
	secret := &metav1.PartialObjectMetadata{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	return secret
}

func compositionOfSecret(secret client.Object) []string {
	labels := secret.GetLabels()
	return slices.DeleteFunc([]string{labels[plan.Label], labels[apply.InventoryLabel]}, func(uid string) bool { return uid == "" })
}

// secretsOf lists, from the cache, the Secrets that hold a Composition's plans and inventory.
func secretsOf(ctx context.Context, cache client.Reader, composition client.Object) ([]metav1.PartialObjectMetadata, error) {
	var secrets metav1.PartialObjectMetadataList
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err := cache.List(ctx, &secrets, client.InNamespace(composition.GetNamespace()), client.MatchingFields{byComposition: string(composition.GetUID())})
	return secrets.Items, err
}

// namedPlans lists the plans in use, that of the latest synthesis first. It is empty until one has given a plan.
func (p *pass) namedPlans() (named []v1.PlanRef) {
	for _, synthesis := range []*v1.Synthesis{p.status.CurrentSynthesis, p.status.PreviousSynthesis} {
		if synthesis != nil && synthesis.Plan != nil {
			named = append(named, synthesis.Plan.PlanRef)
		}
	}
	if len(named) == 0 {
		return nil
	}
	if p.status.Applied != nil {
		named = append(named, p.status.Applied.Plan.PlanRef)
	}
	if pinned := p.composition.Spec.PinnedPlan; pinned != nil {
		named = append(named, *pinned)
	}
	return named
}

// releasePlans lets go of the plans that the stored status no longer names. One that a Release holds stays.
func (p *pass) releasePlans(ctx context.Context) error {
	named := p.namedPlans()
	if len(named) == 0 {
		return nil
	}
	p.programs.keep(p.owner, named[0].Digest, appliedDigest(p.status))
	secrets, err := secretsOf(ctx, p.api, p.composition)
	for _, secret := range secrets {
		held := slices.ContainsFunc(secret.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == p.owner.UID })
		if held && secret.Labels[plan.Label] != "" && !slices.ContainsFunc(named, func(ref v1.PlanRef) bool { return ref.Name == secret.Name }) {
			if err := p.store.Release(ctx, p.composition, secret.Name); err != nil {
				return err
			}
		}
	}
	return err
}

// janitor lets an inventory go once its Composition has, also when someone removed that one's finalizer by hand.
type janitor struct {
	api      client.Client
	uncached client.Reader
}

func setupJanitor(mgr manager.Manager) error {
	j := &janitor{api: mgr.GetClient(), uncached: mgr.GetAPIReader()}
	return builder.ControllerManagedBy(mgr).Named("inventory").
		For(&corev1.Secret{}, builder.OnlyMetadata, builder.WithPredicates(predicate.NewPredicateFuncs(isDeletedInventory))).
		Watches(&v1.Composition{}, handler.Funcs{DeleteFunc: j.compositionDeleted}).
		Complete(j)
}

func isDeletedInventory(secret client.Object) bool {
	return secret.GetDeletionTimestamp() != nil && controllerutil.ContainsFinalizer(secret, apply.InventoryFinalizer)
}

func (j *janitor) compositionDeleted(ctx context.Context, deleted event.DeleteEvent, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	secrets, err := secretsOf(ctx, j.api, deleted.Object)
	if err != nil {
		log.FromContext(ctx).Error(err, "listing the inventory of a deleted Composition")
	}
	for i := range secrets {
		if isDeletedInventory(&secrets[i]) {
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&secrets[i])})
		}
	}
}

// Reconcile implements reconcile.Reconciler.
func (j *janitor) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	secret := secretMetadata()
	if err := j.api.Get(ctx, request.NamespacedName, secret); err != nil || !isDeletedInventory(secret) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	for _, owner := range secret.OwnerReferences {
		var composition v1.Composition
		err := j.uncached.Get(ctx, types.NamespacedName{Namespace: secret.Namespace, Name: owner.Name}, &composition)
		if !apierrors.IsNotFound(err) && (err != nil || composition.UID == owner.UID) {
			return reconcile.Result{}, err
		}
	}
	secret.SetGroupVersionKind(secretMetadata().GroupVersionKind())
	return kit.Result(0, kit.RemoveFinalizer(ctx, j.api, secret, apply.InventoryFinalizer))
}
