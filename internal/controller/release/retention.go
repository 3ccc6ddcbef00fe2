package release

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/plan"
)

// holdPlans makes a Release an owner of each plan that it is about to record
// as good, and of the plan whose approval that one relies on.
func (r *reconciler) holdPlans(ctx context.Context, w *world, stored, release *v1.Release) error {
	for _, stage := range release.Status.Stages {
		if before := stored.Status.Stage(stage.Name); !stage.Good || before != nil && before.Good {
			continue
		}
		refs := []v1.PlanRef{stage.Plan.PlanRef}
		if approval := w.compositions[stage.Composition].Status.Applied.Admission.Approval; approval != nil && approval.Digest != stage.Plan.Digest {
			if ref, valid := plan.RefOfDigest(approval.Digest); valid {
				refs = append(refs, ref)
			}
		}
		for _, ref := range refs {
			// A plan that is lost does not undo the stage's success; a rollback to it says that it is lost.
			if err := r.plans.Hold(ctx, release, ref); err != nil && !errors.Is(err, plan.ErrLost) {
				return fmt.Errorf("keeping the plan of stage %s: %w", stage.Name, err)
			}
		}
	}
	return nil
}

// expired returns the Releases beyond the newest keep that no stage runs, and that no rollback would need.
func (w *world) expired(keep int) History {
	if len(w.history) <= keep {
		return nil
	}
	needed := map[*v1.Release]bool{}
	need := func(good, witness *v1.Release) { needed[good], needed[witness] = true, true }
	for _, stage := range w.delivery.Spec.Stages {
		composition := w.compositions[v1.StageComposition(w.delivery.Name, stage.Name)]
		if !w.owns(composition) {
			continue
		}
		need(w.history.live(stage.Name, composition), w.history.named(composition.Annotations[v1.ReleaseAnnotation]))
		need(w.history.lastGood(stage.Name, composition))
		need(w.history.previous(stage.Name, composition))
		if status := w.history.Newest().Status.Stage(stage.Name); status != nil && status.Rollback != nil {
			needed[w.history.named(status.Rollback.To)] = true
		}
	}
	var expired History
	for _, release := range w.history[:len(w.history)-keep] {
		if !needed[release] {
			expired = append(expired, release)
		}
	}
	return expired
}

func (r *reconciler) prune(ctx context.Context, w *world) error {
	expired := w.expired(r.Keep)
	if len(expired) == 0 {
		return nil
	}
	if err := r.pruneApprovals(ctx, w, expired); err != nil {
		return err
	}
	for _, release := range expired {
		if err := kit.DeleteExactly(ctx, r.api, release); err != nil {
			return fmt.Errorf("deleting old Release %s: %w", release.Name, err)
		}
		r.judge.Forget(client.ObjectKeyFromObject(release))
	}
	return nil
}

// pruneApprovals deletes the stages' Approvals that are older than the Releases kept for their age, and that nothing names.
func (r *reconciler) pruneApprovals(ctx context.Context, w *world, expired History) error {
	var approvals v1.ApprovalList
	if err := r.api.List(ctx, &approvals, client.InNamespace(w.delivery.Namespace)); err != nil {
		return fmt.Errorf("listing Approvals: %w", err)
	}
	named, oldest := w.namedApprovals(expired), w.history[len(w.history)-r.Keep].CreationTimestamp
	for i := range approvals.Items {
		approval := &approvals.Items[i]
		if named[approval.Name] || !w.owns(w.compositions[approval.Spec.Composition]) || !approval.CreationTimestamp.Before(&oldest) {
			continue
		}
		if err := kit.DeleteExactly(ctx, r.api, approval); err != nil {
			return fmt.Errorf("deleting old Approval %s: %w", approval.Name, err)
		}
	}
	return nil
}

func (w *world) namedApprovals(expired History) map[string]bool {
	named := map[string]bool{}
	for _, release := range w.history {
		for _, stage := range release.Status.Stages {
			if expired.named(release.Name) == nil {
				named[stage.Approval] = true
			}
		}
	}
	for _, composition := range w.compositions {
		if applied := composition.Status.Applied; applied != nil && applied.Admission.Approval != nil {
			named[applied.Admission.Approval.Name] = true
		}
		if current := composition.Status.CurrentSynthesis; current != nil && current.Admission != nil && current.Admission.Approval != nil {
			named[current.Admission.Approval.Name] = true
		}
	}
	return named
}
