package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/internal/apply/live"
	"sluice.dev/sluice/internal/apply/rules"
	"sluice.dev/sluice/internal/plan"
)

// removal is what is known of one object that is to be deleted.
type removal struct {
	*entry
	// ref is where the object was found.
	ref    plan.Ref
	object *live.Object
	// sent is the version of the object for which a deletion was accepted.
	sent  string
	err   error
	retry backoff
}

// prune deletes what the plan deletes, and reports whether nothing is left to
// wait for. An entry goes only once its object is gone or is not ours.
func (p *pass) prune(ctx context.Context) (bool, error) {
	if len(p.inventory.entries) == len(p.program.items) {
		return true, nil
	}
	var doomed []*entry
	kept := map[types.UID]bool{}
	for id, e := range p.inventory.entries {
		switch action := p.program.removals[id]; {
		case p.program.items[id] != nil:
			kept[e.UID] = true
		case e.Foreign, action == plan.Orphan:
			p.inventory.remove(id)
		case action == plan.Delete:
			doomed = append(doomed, e)
		}
	}
	removals, done := p.locate(ctx, doomed)
	// One object can have two names, as when its kind moves to another API group.
	removals = slices.DeleteFunc(removals, func(r *removal) bool { return kept[r.object.UID] && p.release(r) })
	holds, err := p.holds(ctx, removals)
	if err != nil {
		return false, err
	}
	removals = slices.DeleteFunc(removals, func(r *removal) bool {
		reason := holds[r.ID()]
		if reason != "" {
			p.report.add(r.ID(), Held, reason)
		}
		return reason != ""
	})
	strategy, _ := rules.StrategyOf(p.Composition.GetAnnotations())
	return p.remove(ctx, removals, strategy) && done, ctx.Err()
}

// holds says why objects must stay although the plan deletes them.
func (p *pass) holds(ctx context.Context, removals []*removal) (map[plan.ID]string, error) {
	holds, err := p.heirs(ctx, removals)
	if err != nil {
		return nil, err
	}
	for _, r := range removals {
		if tierOf(r.ID()) != tierFoundation {
			continue
		}
		if inside, found := p.stillInside(r, holds); found {
			holds[r.ID()] = fmt.Sprintf("deleting it would also delete %s", inside)
		}
	}
	return holds, nil
}

func (p *pass) heirs(ctx context.Context, removals []*removal) (map[plan.ID]string, error) {
	holds := map[plan.ID]string{}
	if len(removals) == 0 {
		return holds, nil
	}
	ids := make([]plan.ID, len(removals))
	for i, r := range removals {
		ids[i] = r.ID()
	}
	heirs, err := p.Neighbours.Heirs(ctx, ids)
	maps.Copy(holds, heirs)
	return holds, err
}

// stillInside finds something that is to stay and that would go with a namespace or a CRD.
func (p *pass) stillInside(r *removal, holds map[plan.ID]string) (string, bool) {
	if kindOf(r.ID()) == namespaceKind && p.View.Server() == "" && r.Name == p.owner.Namespace {
		return "this Composition", true
	}
	var inside []string
	for id := range p.inventory.entries {
		if (p.program.items[id] != nil || holds[id] != "") && p.View.Contains(r.ID(), id) {
			inside = append(inside, id.String())
		}
	}
	if len(inside) == 0 {
		return "", false
	}
	return slices.Min(inside), true
}

// Teardown deletes the objects of a Composition that is being deleted. The
// report is Reconciled once none is left. The inventory is not stored: a pass
// after a restart finds that the objects are gone.
func (a *Applier) Teardown(ctx context.Context, target Target) (Report, error) {
	p, err := a.begin(target)
	if err != nil {
		return Report{}, err
	}
	strategy, err := rules.StrategyOf(target.Composition.GetAnnotations())
	if err != nil {
		return Report{}, fmt.Errorf("the Composition's %w", err)
	}
	doomed := a.doomed(target.Composition)
	if len(doomed) > 0 && a.inventory.cluster != target.View.Server() {
		return Report{}, fmt.Errorf("the objects are in %s, and the kubeconfig now names another server", a.inventory.cluster)
	}
	removals, done := p.locate(ctx, doomed)
	heirs, err := p.heirs(ctx, removals)
	if err != nil {
		return Report{}, err
	}
	staying := slices.Collect(maps.Keys(heirs))
	for id, e := range a.inventory.entries {
		if e.Strategy == rules.Orphan {
			staying = append(staying, id)
		}
	}
	removals = slices.DeleteFunc(removals, func(r *removal) bool {
		return heirs[r.ID()] != "" || tierOf(r.ID()) == tierFoundation &&
			slices.ContainsFunc(staying, func(id plan.ID) bool { return p.View.Contains(r.ID(), id) })
	})
	p.report.Reconciled = p.remove(ctx, removals, strategy) && done
	return p.report, ctx.Err()
}

// doomed lists the entries that go with their Composition.
func (a *Applier) doomed(composition metav1.Object) []*entry {
	strategy, _ := rules.StrategyOf(composition.GetAnnotations())
	mode, _ := rules.Mode{}.With(composition.GetAnnotations())
	var doomed []*entry
	for _, e := range a.inventory.entries {
		if !e.Foreign && !mode.DisableReconciliation && cmp.Or(e.Strategy, strategy) != rules.Orphan {
			doomed = append(doomed, e)
		}
	}
	return doomed
}

// LeavesAll reports whether Teardown would delete nothing, and so needs no cluster.
func (a *Applier) LeavesAll(composition metav1.Object) bool { return len(a.doomed(composition)) == 0 }

// locate returns the entries whose objects exist and are ours, and drops those
// whose objects are not. It reports whether it could tell for all.
func (p *pass) locate(ctx context.Context, doomed []*entry) (removals []*removal, complete bool) {
	slices.SortFunc(doomed, func(a, b *entry) int { return compareRefs(a.Ref, b.Ref) })
	complete = true
	for _, e := range doomed {
		r := p.removals[e.ID()]
		if r == nil {
			r = &removal{entry: e}
			p.removals[e.ID()] = r
		}
		switch ours, err := p.find(ctx, r); {
		// A write only follows a read, so what may not be read and has no UID was never written.
		case e.UID == "" && (apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)):
			p.release(r)
		case err != nil:
			p.failRemoval(r, err)
			complete = false
		case ours:
			removals = append(removals, r)
		default:
			p.release(r)
		}
	}
	return removals, complete
}

func (p *pass) find(ctx context.Context, r *removal) (ours bool, err error) {
	r.ref = r.Ref
	r.object, err = p.View.Get(ctx, r.ref)
	if errors.Is(err, live.ErrNoKind) {
		// The version may have been retired while the kind lives on.
		r.ref.APIVersion = r.ID().Group + "/"
		r.object, err = p.View.Get(ctx, r.ref)
	}
	if errors.Is(err, live.ErrNoKind) {
		return false, nil
	}
	if err == nil && r.object == nil && r.sent == "" {
		// A write whose answer was lost may not have come through the watch yet.
		r.object, err = p.View.Fetch(ctx, r.ref)
	}
	if err != nil || r.object == nil {
		return false, err
	}
	marked := r.object.Owner()
	if r.UID != "" {
		if r.object.UID != r.UID {
			return false, nil
		}
		// Another Composition's mark means that the object was handed over.
		return marked == "" || marked == p.owner.String(), nil
	}
	if marked != p.owner.String() {
		return false, nil
	}
	// We stopped between writing the object and recording its UID. A copy of
	// the annotation proves nothing, but the server's record of who set it does.
	content, err := p.View.Content(ctx, r.ref, r.object)
	return rules.OwnedFields(content) != nil, err
}

// release forgets an object. It returns true, for use in a filter.
func (p *pass) release(r *removal) bool {
	delete(p.removals, r.ID())
	p.inventory.remove(r.ID())
	return true
}

func (p *pass) failRemoval(r *removal, err error) {
	now := p.clock.Now()
	if err != nil {
		r.retry.fail("deleting it: "+err.Error(), now)
	}
	p.report.add(r.ID(), Failed, r.retry.message)
	p.report.recheckAt(r.retry.until, now)
}

// remove deletes objects in order, and reports whether none is left to wait for.
func (p *pass) remove(ctx context.Context, removals []*removal, inherited rules.Strategy) bool {
	done := true
	for _, batch := range batches(removals, func(r *removal) rank { return deletionRank(r.entry) }) {
		if !done {
			for _, r := range batch {
				p.report.add(r.ID(), Waiting, "it is deleted after the objects before it")
			}
			continue
		}
		now := p.clock.Now()
		due := slices.DeleteFunc(slices.Clone(batch), func(r *removal) bool {
			r.err = nil
			return r.object.Deleting || r.sent == r.object.ResourceVersion || now.Before(r.retry.until)
		})
		inParallel(ctx, due, func(r *removal) {
			propagation := metav1.DeletePropagationBackground
			if cmp.Or(r.Strategy, inherited) == rules.Foreground {
				propagation = metav1.DeletePropagationForeground
			}
			if r.err = p.View.Delete(ctx, r.ref, r.object, propagation); r.err == nil {
				r.sent = r.object.ResourceVersion
			}
		})
		for _, r := range batch {
			done = p.settleRemoval(r, inherited) && done
		}
	}
	return done
}

func (p *pass) settleRemoval(r *removal, inherited rules.Strategy) bool {
	switch {
	case apierrors.IsConflict(r.err):
		p.report.add(r.ID(), Waiting, "it changed while it was being deleted")
		p.report.recheckAt(p.clock.Now().Add(firstRetry), p.clock.Now())
	case !r.object.Deleting && r.sent != r.object.ResourceVersion:
		p.failRemoval(r, r.err)
	case r.DeletionGroup != nil || cmp.Or(r.Strategy, inherited) == rules.Foreground:
		p.report.add(r.ID(), Deleting, "waiting until it is gone")
	default:
		return p.release(r)
	}
	return false
}
