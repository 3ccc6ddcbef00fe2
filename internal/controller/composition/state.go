package composition

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/apply/live"
)

// state is what is remembered of one Composition between passes. Only its own
// passes touch it, and all of it can be rebuilt from the API.
type state struct {
	owner apply.Owner
	// written is our last write, while the cache has not caught up with it.
	written *v1.Composition
	// warm is set by the first full pass.
	warm    bool
	run     *run
	applier *apply.Applier
	// enforced is the plan for which objects are claimed.
	enforced *apply.Program
	views    map[live.Access]*openView
	// kubeconfigs saves reading a Secret again until it changes.
	kubeconfigs map[v1.KubeconfigRef]kubeconfig
}

func (r *reconciler) stateOf(composition *v1.Composition) *state {
	key := client.ObjectKeyFromObject(composition)
	r.mu.Lock()
	known := r.states[key]
	r.mu.Unlock()
	if known != nil && known.owner.UID == composition.UID {
		return known
	}
	r.forget(key)
	fresh := &state{owner: apply.OwnerOf(composition), views: map[live.Access]*openView{}, kubeconfigs: map[v1.KubeconfigRef]kubeconfig{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.states[key] = fresh
	return fresh
}

// forget frees all that is held for a Composition that is gone.
func (r *reconciler) forget(key types.NamespacedName) {
	r.mu.Lock()
	gone := r.states[key]
	delete(r.states, key)
	r.mu.Unlock()
	if gone == nil {
		return
	}
	gone.stopRun()
	for _, view := range gone.views {
		view.Close()
	}
	r.slots.leave(key)
	r.warmups.leave(key)
	r.judge.Forget(key)
	r.programs.forget(gone.owner)
	r.followers.forget(key)
	r.releaseClaims(gone.owner, nil)
}

// newest guards against a cache that lags behind our own writes. Acting on an
// older status could apply a plan that a newer one has already replaced.
func (s *state) newest(cached *v1.Composition) *v1.Composition {
	if s.written != nil {
		if order, err := resourceversion.CompareResourceVersion(s.written.ResourceVersion, cached.ResourceVersion); err == nil && order > 0 {
			return s.written
		}
		s.written = nil
	}
	return cached
}
