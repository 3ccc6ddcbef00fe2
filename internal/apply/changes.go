package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sluice.dev/sluice/internal/apply/live"
	"sluice.dev/sluice/internal/apply/rules"
	"sluice.dev/sluice/internal/plan"
)

// Changes compares objects with what a Composition has in the view's cluster:
// its inventory, and the plan that runs (nil if none), which may still be
// creating objects while the new one is judged.
func Changes(ctx context.Context, view *live.View, objects []plan.Object, running *Program, inventory *Inventory) ([]plan.Change, error) {
	before := map[plan.ID]entry{}
	if inventory.cluster == view.Server() {
		for id, recorded := range inventory.entries {
			before[id] = *recorded
		}
	}
	if running != nil && running.Target.Cluster == view.Server() {
		for id, it := range running.items {
			expected := before[id]
			expected.describe(it)
			expected.Applied = it.hash
			before[id] = expected
		}
	}
	var changes []plan.Change
	for _, object := range objects {
		earlier, known := before[object.ID()]
		delete(before, object.ID())
		if known && earlier.Applied == hash(object.Manifest) {
			continue
		}
		action, err := actionFor(ctx, view, object, known && !earlier.Foreign)
		if err != nil {
			return nil, err
		}
		changes = append(changes, plan.Change{Action: action, Ref: object.Ref})
	}
	return append(changes, removals(before)...), nil
}

func actionFor(ctx context.Context, view *live.View, object plan.Object, managed bool) (plan.Action, error) {
	if object.IsPatch {
		return patchAction(object)
	}
	existing, err := view.Get(ctx, object.Ref)
	switch {
	// Applying will meet the same refusal, and report it with the object's name.
	case err != nil && !errors.Is(err, live.ErrNoKind) && !apierrors.IsForbidden(err):
		return "", err
	case existing == nil:
		return plan.Create, nil
	case managed:
		return plan.Update, nil
	}
	return plan.Adopt, nil
}

func patchAction(object plan.Object) (plan.Action, error) {
	manifest, err := object.Decode()
	if err != nil {
		return "", err
	}
	parsed, err := parsePatch(manifest)
	if err != nil || !parsed.deletes {
		return plan.Patch, err
	}
	return plan.Delete, nil
}

func removals(dropped map[plan.ID]entry) []plan.Change {
	var changes []plan.Change
	for _, e := range dropped {
		switch {
		case e.Foreign:
		case e.Strategy == rules.Orphan:
			changes = append(changes, plan.Change{Action: plan.Orphan, Ref: e.Ref})
		default:
			changes = append(changes, plan.Change{Action: plan.Delete, Ref: e.Ref})
		}
	}
	slices.SortFunc(changes, func(a, b plan.Change) int { return compareRefs(a.Ref, b.Ref) })
	return changes
}

func compareRefs(a, b plan.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.APIVersion, b.APIVersion))
}
