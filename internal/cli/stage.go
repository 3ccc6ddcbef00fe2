package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli/exit"
)

// deliveryStage is one stage of a delivery.
type deliveryStage struct {
	delivery *v1.ProjectDelivery
	name     string
	// composition is nil until a Release has reached the stage.
	composition *v1.Composition
}

func (s deliveryStage) String() string { return "stage " + s.name + " of " + s.delivery.Name }

// pending returns the stage's newest plan if it is not the one that runs, and otherwise nil.
func (s deliveryStage) pending() *v1.Synthesis {
	if s.composition == nil {
		return nil
	}
	synthesis, applied := s.composition.SynthesisOfSpec(), s.composition.Status.Applied
	if synthesis == nil || synthesis.Plan == nil ||
		applied != nil && applied.Plan.Digest == synthesis.Plan.Digest && synthesis.Admission.Allows(synthesis.Plan.Digest) {
		return nil
	}
	return synthesis
}

func (s deliveryStage) awaitsApproval() bool {
	pending := s.pending()
	return pending != nil && pending.Admission != nil && pending.Admission.Phase == v1.AdmissionAwaitingApproval
}

// state says in a few words where the stage stands.
func (s deliveryStage) state() string {
	if s.composition == nil {
		return "no Release has reached it yet"
	}
	summary := s.composition.Status.Simplified
	switch {
	case s.composition.Status.ObservedGeneration != s.composition.Generation:
		return "it is rendering"
	case summary.Error != "":
		return fmt.Sprintf("it is %s: %s", summary.Status, summary.Error)
	default:
		return "it is " + string(summary.Status)
	}
}

func addStageFlag(cmd *cobra.Command, usage string) *string {
	return cmd.Flags().String("stage", "", usage)
}

// readStages returns a delivery with the named stage, or with all its stages when name is empty.
func (c *connection) readStages(ctx context.Context, deliveryName, name string) (*v1.ProjectDelivery, []deliveryStage, error) {
	delivery := &v1.ProjectDelivery{}
	if err := c.Get(ctx, c.key(deliveryName), delivery); apierrors.IsNotFound(err) {
		return nil, nil, fmt.Errorf("there is no delivery %q in namespace %s; `sluice get projectdeliveries` lists them", deliveryName, c.namespace)
	} else if err != nil {
		return nil, nil, err
	}
	var stages []deliveryStage
	for _, spec := range delivery.Spec.Stages {
		if name != "" && name != spec.Name {
			continue
		}
		stage, composition := deliveryStage{delivery: delivery, name: spec.Name}, &v1.Composition{}
		if err := c.Get(ctx, c.key(v1.StageComposition(deliveryName, spec.Name)), composition); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
		if metav1.IsControlledBy(composition, delivery) {
			stage.composition = composition
		}
		stages = append(stages, stage)
	}
	if name != "" && len(stages) == 0 {
		return nil, nil, exit.Usage(fmt.Errorf("delivery %s has no stage %q; %s", deliveryName, name, stageChoices(delivery)))
	}
	return delivery, stages, nil
}

// chooseStage returns the named stage. With no name it takes the only stage, or the only one that fits.
func (c *connection) chooseStage(ctx context.Context, deliveryName, name string, fits func(deliveryStage) bool) (deliveryStage, error) {
	delivery, stages, err := c.readStages(ctx, deliveryName, name)
	if err != nil {
		return deliveryStage{}, err
	}
	if len(stages) > 1 && fits != nil {
		stages = slices.DeleteFunc(stages, func(stage deliveryStage) bool { return !fits(stage) })
	}
	if len(stages) != 1 {
		return deliveryStage{}, exit.Usage(fmt.Errorf("say which stage of %s you mean with --stage; %s", deliveryName, stageChoices(delivery)))
	}
	return stages[0], nil
}

func stageChoices(delivery *v1.ProjectDelivery) string {
	if len(delivery.Spec.Stages) == 0 {
		return "it has none, and only builds"
	}
	names := make([]string, len(delivery.Spec.Stages))
	for i, stage := range delivery.Spec.Stages {
		names[i] = stage.Name
	}
	return "its stages are " + strings.Join(names, ", ")
}
