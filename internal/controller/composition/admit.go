package composition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/controller/gate"
	"sluice.dev/sluice/internal/plan"
)

// admit takes the current plan through the gates. It is the only place that sets status.applied.
func (p *pass) admit(ctx context.Context) error {
	if err := p.programs.restore(ctx, p.composition); err != nil {
		return err
	}
	current := p.composition.SynthesisOfSpec()
	if current == nil || current.Plan == nil || p.status.InFlightSynthesis != nil {
		return nil
	}
	program, err := p.programs.load(ctx, p.owner, current.Plan.PlanRef)
	if errors.Is(err, plan.ErrLost) {
		p.lose(err)
		return nil
	}
	if err != nil {
		return err
	}
	if p.status.Blocked = blockOf(&p.composition.Spec, program); p.status.Blocked != nil {
		current.Admission = nil
		return nil
	}
	if remote := p.composition.Spec.Cluster; remote != nil {
		view, err := p.viewOf(ctx, p.composition.Spec.Account(), remote)
		if err != nil {
			return err
		}
		if view.Server() != program.Target.Cluster {
			p.lose(errOtherServer(program))
			return nil
		}
	}
	admission, err := p.judge.Admit(ctx, p.composition, gate.Subject{Plan: program.Ref(), Source: program.Source}, current.Admission)
	if err != nil {
		return err
	}
	if current.Admission = admission; !admission.Allows(program.Digest()) {
		return nil
	}
	if appliedDigest(p.status) != program.Digest() {
		p.status.Applied, p.status.Review = &v1.AppliedPlan{Plan: program.Summary()}, nil
	}
	p.status.Applied.Admission, p.status.Applied.Cluster = *admission.DeepCopy(), p.composition.Spec.Cluster.DeepCopy()
	return nil
}

// lose has the current plan made anew.
func (p *pass) lose(cause error) {
	p.facts.planUnusable = true
	p.status.Blocked = &v1.Block{Reason: v1.BlockPlanLost, Message: cause.Error() +
		"; it is synthesized again, unless side effects are ignored: then set the force-resynthesis annotation"}
}

func errOtherServer(program *apply.Program) error {
	return fmt.Errorf("the plan was made for %s, and the kubeconfig now names another server", program.Target.Cluster)
}

// blockOf says why a plan may not even be judged, or returns nil.
func blockOf(spec *v1.CompositionSpec, program *apply.Program) *v1.Block {
	if len(program.Objects) == 0 && !spec.AllowEmpty {
		return &v1.Block{Reason: v1.BlockEmptyOutput, Message: "the output has no objects, so nothing was changed; " +
			"check the synthesizer and its path, or set spec.allowEmpty to prune everything"}
	}
	if !spec.Gated() {
		return nil
	}
	refuse := func(id plan.ID, does, permit string) *v1.Block {
		if slices.Contains(spec.Permit, permit) {
			return nil
		}
		return &v1.Block{Reason: v1.BlockNotPermitted, Message: fmt.Sprintf(
			"%s %s, which could get round the gates; remove it, or add %q to spec.permit", id, does, permit)}
	}
	var block *v1.Block
	if id, found := program.WithOverrides(); found {
		block = refuse(id, "has overrides", v1.PermitOverrides)
	}
	for _, object := range program.Objects {
		if block == nil && object.IsPatch {
			block = refuse(object.ID(), "is changed by a Patch", v1.PermitPatch)
		}
		if block == nil && steersSluice(object.ID()) {
			block = refuse(object.ID(), "is part of Sluice itself", object.Kind)
		}
	}
	return block
}

// steersSluice is true for an object by which a plan could replace its judge.
func steersSluice(id plan.ID) bool {
	switch id.Group {
	case v1.Group:
		return id.Kind != "ServerlessWorkflow"
	case "apiextensions.k8s.io", "admissionregistration.k8s.io":
		return strings.HasSuffix(id.Name, "."+v1.Group)
	case "":
		return id.Kind == "Secret" && (strings.HasPrefix(id.Name, "sluice-plan-") || strings.HasPrefix(id.Name, "sluice-inventory-"))
	}
	return false
}

// review has today's policies judge what runs. The answer changes nothing but a condition.
func (p *pass) review(ctx context.Context) error {
	applied := p.status.Applied
	if applied == nil || p.enforced == nil || p.enforced.Digest() != applied.Plan.Digest {
		return nil
	}
	subject := gate.Subject{Plan: applied.Plan.PlanRef, Source: p.enforced.Source}
	review, condition, err := p.judge.Review(ctx, p.composition, subject, &applied.Admission, p.status.Review)
	if err != nil {
		return err
	}
	if p.status.Review = review; condition == nil {
		meta.RemoveStatusCondition(&p.status.Conditions, v1.ConditionCompliant)
	} else {
		meta.SetStatusCondition(&p.status.Conditions, *condition)
	}
	return nil
}
