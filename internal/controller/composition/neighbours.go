package composition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/apply/live"
	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/plan"
	"sluice.dev/sluice/internal/source"
)

// neighbours implements apply.Neighbours for one pass.
type neighbours struct {
	*pass
	cluster string
	// source is the commit whose plan prunes; nil when there is none, and during teardown.
	source *v1.Checkout
}

var nobody apply.Owner

// Holder implements apply.Neighbours.
func (n *neighbours) Holder(ctx context.Context, id plan.ID, marked apply.Owner) (apply.Owner, error) {
	at := place{n.cluster, id}
	if holder := n.claims.holder(at); holder == n.owner {
		return nobody, nil
	} else if holder != nobody {
		// Ask again after following, or a release in between would go unheard.
		if n.followers.add(holder.NamespacedName, n.key); n.claims.holder(at) == holder {
			return holder, nil
		}
	}
	if marked == nobody || marked == n.owner {
		return nobody, nil
	}
	other, err := n.follow(ctx, marked.NamespacedName)
	if err != nil || other == nil || other.UID != marked.UID || other.Status.Applied == nil {
		return nobody, err
	}
	program, err := n.programs.load(ctx, marked, other.Status.Applied.Plan.PlanRef)
	if errors.Is(err, plan.ErrLost) || err == nil && program.Target.Cluster == n.cluster && program.Manages(id) {
		return marked, nil
	}
	return nobody, err
}

// Claim implements apply.Neighbours.
func (n *neighbours) Claim(ctx context.Context, id plan.ID, marked apply.Owner) (apply.Owner, error) {
	for {
		holder, err := n.Holder(ctx, id, marked)
		if holder != nobody || err != nil || n.claims.take(place{n.cluster, id}, n.owner) == n.owner {
			return holder, err
		}
	}
}

// Unclaim implements apply.Neighbours.
func (n *neighbours) Unclaim(id plan.ID) { n.release(n.owner, place{n.cluster, id}) }

// Heirs implements apply.Neighbours.
func (n *neighbours) Heirs(ctx context.Context, ids []plan.ID) (map[plan.ID]string, error) {
	all, err := n.list(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b v1.Composition) int { return cmp.Compare(a.UID, b.UID) })
	heirs := map[plan.ID]string{}
	for i := range all {
		if len(heirs) == len(ids) || !n.mayInherit(&all[i]) {
			continue
		}
		other, err := n.follow(ctx, client.ObjectKeyFromObject(&all[i]))
		if err != nil {
			return nil, err
		}
		if other == nil {
			continue
		}
		wants, reason, err := n.wishesOf(ctx, other)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			if heirs[id] == "" && wants(id) {
				heirs[id] = reason
			}
		}
	}
	return heirs, nil
}

// mayInherit narrows the search to siblings, those who are in conflict over an
// object, and those of this namespace whose newest plan is not in place yet.
func (n *neighbours) mayInherit(other *v1.Composition) bool {
	if other.UID == n.owner.UID || other.DeletionTimestamp != nil {
		return false
	}
	status := &other.Status
	return n.isSibling(other) || status.Blocked != nil && status.Blocked.Reason == v1.BlockConflict ||
		other.Namespace == n.key.Namespace && status.CurrentSynthesis != nil && status.CurrentSynthesis.Reconciled == nil
}

func (n *neighbours) isSibling(other *v1.Composition) bool {
	own, theirs := n.composition.Spec.Source, other.Spec.Source
	return n.source != nil && own != nil && theirs != nil && theirs.Repository == n.source.Repository && theirs.Ref == own.Ref &&
		(other.Spec.Cluster == nil) == (n.cluster == "")
}

// wishesOf tells which objects another Composition wants, and gives the reason to keep those.
func (n *neighbours) wishesOf(ctx context.Context, other *v1.Composition) (wants func(plan.ID) bool, reason string, err error) {
	key := client.ObjectKeyFromObject(other)
	var program *apply.Program
	if current := other.Status.CurrentSynthesis; current != nil && current.Plan != nil {
		if program, err = n.programs.load(ctx, apply.OwnerOf(other), current.Plan.PlanRef); err != nil && !errors.Is(err, plan.ErrLost) {
			return nil, "", err
		}
	}
	if program != nil && program.Target.Cluster != n.cluster {
		return func(plan.ID) bool { return false }, "", nil
	}
	reason = fmt.Sprintf("kept for Composition %s to take over", key)
	if !n.isSibling(other) || program != nil && other.SynthesisOfSpec() != nil && program.Revision() == n.source.Revision {
		return program.Manages, reason, nil
	}
	foreseen, known := n.foresee(ctx, other)
	if !known {
		return func(plan.ID) bool { return true },
			fmt.Sprintf("kept until Composition %s has rendered revision %s, in case it takes the object over", key, source.Short(n.source.Revision)), nil
	}
	return func(id plan.ID) bool { return program.Manages(id) || foreseen.Has(id) }, reason, nil
}

// foresee renders a sibling at our revision, only to learn which objects it
// will have. Waiting for it instead could take for good: it may be a later stage
// that waits for us, or its delivery may have no reason to move.
func (n *neighbours) foresee(ctx context.Context, sibling *v1.Composition) (sets.Set[plan.ID], bool) {
	owner, wanted := apply.OwnerOf(sibling), preview{generation: sibling.Generation, revision: n.source.Revision}
	n.programs.with(owner, func(s *shelf) {
		if s.preview.generation == wanted.generation && s.preview.revision == wanted.revision {
			wanted = s.preview
		}
	})
	if wanted.objects == nil && !n.Clock.Now().Before(wanted.retryAt) {
		// The failure may be a passing one, such as a full disk.
		wanted.objects, wanted.pause = n.render(ctx, sibling), min(max(2*wanted.pause, time.Second), heldRecheck)
		wanted.retryAt = n.Clock.Now().Add(wanted.pause)
		n.programs.with(owner, func(s *shelf) { s.preview = wanted })
	}
	if wanted.objects == nil {
		n.recheckAt(wanted.retryAt)
	}
	return wanted.objects, wanted.objects != nil
}

// render returns nil if the sibling cannot be rendered.
func (n *neighbours) render(ctx context.Context, sibling *v1.Composition) sets.Set[plan.ID] {
	synthesizer, err := n.findSynthesizer(ctx, sibling.Spec.Synthesizer.Name)
	// Another tenant's inputs are not shown to a commit that this one chose.
	private := len(sibling.Status.InputRevisions)+len(sibling.Spec.Bindings)+len(sibling.Spec.SynthesisEnv) > 0
	if err != nil || synthesizer == nil || private && sibling.Namespace != n.key.Namespace {
		return nil
	}
	work := &job{
		reconciler: n.reconciler, composition: sibling.DeepCopy(), synthesizer: synthesizer, preview: true,
		own: live.ServiceAccount(sibling.Namespace, sibling.Spec.Account()),
	}
	work.composition.Spec.Source.Revision, work.composition.Spec.PinnedPlan = n.source.Revision, nil
	if work.target, err = n.accessTo(ctx, n.enforced.Target.Account, n.status.Applied.Cluster); err != nil {
		return nil
	}
	owner := executor.Owner{Kind: "Composition", Namespace: sibling.Namespace, Name: sibling.Name, UID: string(sibling.UID), Occasion: string(uuid.NewUUID())}
	content := work.do(executor.WithOwner(ctx, owner)).content
	if content == nil {
		// A sibling that is newer than our commit will never render it, and takes nothing from it.
		if work.lacksSource(ctx) {
			return sets.New[plan.ID]()
		}
		return nil
	}
	ids := sets.New[plan.ID]()
	for _, object := range content.Objects {
		ids.Insert(object.ID())
	}
	return ids
}
