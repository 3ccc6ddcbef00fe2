package composition

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/plan"
)

// isDisownedPlan finds a plan that nothing would collect. The garbage collector removes a deleted
// Release from the owners without checking that the Composition is still among them.
func isDisownedPlan(secret client.Object) bool {
	return secret.GetLabels()[plan.Label] != "" && len(secret.GetOwnerReferences()) == 0
}

// deleteDisownedPlans spares those in use, and any that has gained an owner since it was read.
func (p *pass) deleteDisownedPlans(ctx context.Context) error {
	named := p.namedPlans()
	if len(named) == 0 {
		return nil
	}
	secrets, err := secretsOf(ctx, p.api, p.composition)
	for _, secret := range secrets {
		if !isDisownedPlan(&secret) || slices.ContainsFunc(named, func(ref v1.PlanRef) bool { return ref.Name == secret.Name }) {
			continue
		}
		disowned := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}}
		if err := p.api.Delete(ctx, disowned, client.Preconditions{ResourceVersion: &secret.ResourceVersion}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return err
}

func (r *reconciler) planDisowned(ctx context.Context, update event.UpdateEvent, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	secret := update.ObjectNew
	if !isDisownedPlan(secret) {
		return
	}
	var compositions v1.CompositionList
	if err := r.api.List(ctx, &compositions, client.InNamespace(secret.GetNamespace())); err != nil {
		log.FromContext(ctx).Error(err, "finding the Composition of a plan with no owner")
	}
	for _, composition := range compositions.Items {
		if string(composition.UID) == secret.GetLabels()[plan.Label] {
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&composition)})
		}
	}
}
