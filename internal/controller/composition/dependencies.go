package composition

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

func dependenciesOf(composition *v1.Composition) []types.NamespacedName {
	var keys []types.NamespacedName
	for _, dependency := range composition.Spec.DependsOn {
		keys = append(keys, types.NamespacedName{Namespace: cmp.Or(dependency.Namespace, composition.Namespace), Name: dependency.Name})
	}
	return keys
}

// follow reads another Composition, nil if there is none, and has its next change wake this one.
func (p *pass) follow(ctx context.Context, other types.NamespacedName) (*v1.Composition, error) {
	p.followers.add(other, p.key)
	return p.find(ctx, other)
}

// prerequisites returns all that the Composition depends on, directly or not. Those that do not exist are nil.
func (p *pass) prerequisites(ctx context.Context) (map[types.NamespacedName]*v1.Composition, error) {
	found := map[types.NamespacedName]*v1.Composition{}
	for pending := dependenciesOf(p.composition); len(pending) > 0; pending = pending[1:] {
		if _, seen := found[pending[0]]; seen {
			continue
		}
		other, err := p.follow(ctx, pending[0])
		if err != nil {
			return nil, err
		}
		if found[pending[0]] = other; other != nil {
			pending = append(pending, dependenciesOf(other)...)
		}
	}
	return found, nil
}

// mayDependOn keeps a tenant from learning of another's Composition, or from holding up its deletion, by naming it.
func (p *pass) mayDependOn(ctx context.Context, dependent *v1.Composition, other types.NamespacedName) (bool, error) {
	if other.Namespace == dependent.Namespace {
		return true, nil
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   serviceaccount.MakeUsername(dependent.Namespace, dependent.Spec.Account()),
		Groups: serviceaccount.MakeGroupNames(dependent.Namespace),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "get", Group: v1.Group, Resource: "compositions", Namespace: other.Namespace, Name: other.Name,
		},
	}}
	err := p.api.Create(ctx, review)
	return review.Status.Allowed, err
}

func (p *pass) checkDependencyRights(ctx context.Context) error {
	account := p.composition.Spec.Account()
	for _, key := range dependenciesOf(p.composition) {
		if key.Namespace == p.key.Namespace {
			continue
		}
		// Embedded, this is what creates the default account.
		if _, err := p.accessTo(ctx, account, nil); err != nil {
			return err
		}
		allowed, err := p.mayDependOn(ctx, p.composition, key)
		if err != nil {
			return err
		}
		if !allowed {
			return fmt.Errorf("spec.dependsOn names %s, which is forbidden to the service account %q; "+
				"grant that account get on compositions in %s, or remove the entry", key, account, key.Namespace)
		}
	}
	return nil
}

// awaitedDependencies returns nil when a synthesis may start.
func (p *pass) awaitedDependencies(ctx context.Context) (*v1.DependencyStatus, error) {
	if err := p.checkDependencyRights(ctx); err != nil {
		return nil, err
	}
	all, err := p.prerequisites(ctx)
	if err != nil {
		return nil, err
	}
	status := &v1.DependencyStatus{Blocked: true, Reason: v1.WaitingOnDependencies}
	for _, key := range dependenciesOf(p.composition) {
		blocking := v1.BlockingComposition{Name: key.Name, Namespace: key.Namespace, Reason: v1.DependencyNotReady}
		if other := all[key]; other == nil {
			blocking.Reason = v1.DependencyNotFound
		} else if kit.IsReady(other.Status.CommonStatus, other.Generation) {
			continue
		}
		status.BlockedBy = append(status.BlockedBy, blocking)
	}
	if all[p.key] != nil {
		status.Reason = v1.CircularDependency
	} else if len(status.BlockedBy) == 0 {
		return nil, nil
	}
	return status, nil
}

// awaitedDependents returns nil when the Composition may be torn down.
func (p *pass) awaitedDependents(ctx context.Context) (*v1.DependencyStatus, error) {
	dependents, err := p.list(ctx, client.MatchingFields{byDependency: p.key.String()})
	if err != nil || len(dependents) == 0 {
		return nil, err
	}
	prerequisites, err := p.prerequisites(ctx)
	if err != nil {
		return nil, err
	}
	status := &v1.DependencyStatus{Blocked: true, Reason: v1.WaitingOnDependents}
	for i := range dependents {
		key := client.ObjectKeyFromObject(&dependents[i])
		dependent, err := p.follow(ctx, key)
		if err != nil {
			return nil, err
		}
		// In a cycle each would wait for the other for good.
		if dependent == nil || prerequisites[key] != nil || !slices.Contains(dependenciesOf(dependent), p.key) {
			continue
		}
		if allowed, err := p.mayDependOn(ctx, dependent, p.key); err != nil {
			return nil, err
		} else if allowed {
			status.BlockedBy = append(status.BlockedBy, v1.BlockingComposition{Name: key.Name, Namespace: key.Namespace, Reason: v1.DependentNotDeleted})
		}
	}
	if len(status.BlockedBy) == 0 {
		return nil, nil
	}
	slices.SortFunc(status.BlockedBy, func(a, b v1.BlockingComposition) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return status, nil
}
