package composition

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/apply/live"
	"sluice.dev/sluice/internal/controller/kit"
)

const (
	// heldRecheck is for the holds that no watch announces the end of, such as a sibling's unreachable repository.
	heldRecheck = time.Minute
)

// pendingOrder puts causes before their effects.
var pendingOrder = []apply.State{apply.Failed, apply.Conflict, apply.NotReady, apply.Deleting, apply.Held, apply.Waiting}

// enforce applies and repairs the last plan that was allowed.
func (p *pass) enforce(ctx context.Context) error {
	applied := p.status.Applied
	if applied == nil || !applied.Admission.Allows(applied.Plan.Digest) {
		return nil
	}
	report, err := p.sync(ctx, applied)
	if err == nil {
		p.recordPending(report)
		applied.NotRunning = int32(report.NotRunning)
	}
	current := p.status.CurrentSynthesis
	if current == nil || !current.Admission.Allows(applied.Plan.Digest) {
		return err
	}
	if conflict, found := report.First(apply.Conflict); found && p.status.Blocked == nil {
		p.status.Blocked = &v1.Block{Reason: v1.BlockConflict, Message: conflict.ID.String() + ": " + conflict.Message}
	}
	if !report.Reconciled {
		current.Reconciled = nil
	} else if current.Reconciled == nil {
		current.Reconciled = p.now()
	}
	if report.ReadyAt.IsZero() {
		current.Ready = nil
	} else if current.Ready == nil {
		current.Ready = microTime(report.ReadyAt)
	}
	return err
}

func (p *pass) sync(ctx context.Context, applied *v1.AppliedPlan) (apply.Report, error) {
	program, err := p.programs.load(ctx, p.owner, applied.Plan.PlanRef)
	if err != nil {
		return apply.Report{}, err
	}
	if p.enforced != program {
		p.enforced = program
		p.releaseClaims(p.owner, program)
	}
	view, err := p.viewOf(ctx, program.Target.Account, applied.Cluster)
	if err != nil {
		return apply.Report{}, err
	}
	if view.Server() != program.Target.Cluster {
		return apply.Report{}, errOtherServer(program)
	}
	if err := p.loadApplier(ctx); err != nil {
		return apply.Report{}, err
	}
	report, err := p.applier.Sync(ctx, program, p.target(view, program.Source))
	if err != nil {
		p.applier = nil
		return apply.Report{}, err
	}
	return report, nil
}

// target takes the commit of the plan that prunes, if any.
func (p *pass) target(view *live.View, source *v1.Checkout) apply.Target {
	return apply.Target{
		View: view, Composition: p.composition, NoNodes: p.Embedded && view.Server() == "",
		Neighbours: &neighbours{pass: p, cluster: view.Server(), source: source},
	}
}

func (p *pass) loadApplier(ctx context.Context) error {
	if p.applier != nil {
		return nil
	}
	inventory := apply.NewInventory(p.api, p.composition)
	if p.stored.Status.Applied != nil {
		var err error
		if inventory, err = apply.LoadInventory(ctx, p.api, p.uncached, p.composition); err != nil {
			return err
		}
	}
	p.applier = apply.NewApplier(inventory, p.Clock)
	return nil
}

func (p *pass) recordPending(report apply.Report) {
	p.recheckIn(report.Recheck)
	if _, held := report.First(apply.Held); held {
		p.recheckIn(heldRecheck)
	}
	slices.SortStableFunc(report.Pending, func(a, b apply.Pending) int {
		return cmp.Compare(slices.Index(pendingOrder, a.State), slices.Index(pendingOrder, b.State))
	})
	p.status.Applied.Pending = nil
	for _, pending := range report.Pending[:min(len(report.Pending), v1.MaxPendingObjects)] {
		p.status.Applied.Pending = append(p.status.Applied.Pending, v1.PendingObject{
			Object: pending.ID.String(), Reason: string(pending.State), Message: kit.Truncate(pending.Message, maxError),
		})
	}
}
