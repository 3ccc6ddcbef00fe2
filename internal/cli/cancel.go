package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/delivery"
)

var _ = register(newCancelCommand)

var cancelPatch = client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))

func newCancelCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel DELIVERY",
		Short: "Stop a delivery's build, or its unfinished Release",
		Long: `Stops the build that waits or runs; its always() steps still run. With no such
build it ends the unfinished Release, and what that has not applied is never
applied. The next commit is delivered as usual; "sluice retry" repeats this one.`,
		Example: `  sluice cancel greeter
  sluice cancel greeter --stage production`,
		Args: cobra.ExactArgs(1),
	}
	stage := addStageFlag(cmd, "cancel the Release, which must be at this stage, and never the build")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		conn, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		project, _, err := conn.readStages(cmd.Context(), args[0], *stage)
		if err != nil {
			return err
		}
		var subject string
		if attempt := delivery.Unfinished(&project.Status); attempt != nil && *stage == "" {
			subject, err = "the build "+attempt.WorkflowName, conn.cancelBuild(cmd.Context(), project, attempt)
		} else {
			subject, err = conn.cancelRelease(cmd.Context(), project, *stage)
		}
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Cancelled %s.\n", subject)
		return err
	}
	return cmd
}

func (c *connection) cancelBuild(ctx context.Context, project *v1.ProjectDelivery, attempt *v1.Attempt) error {
	build, patch := &unstructured.Unstructured{}, cancelPatch
	build.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.BuildKindRun))
	if attempt.Kind == v1.BuildKindArgo {
		build.SetGroupVersionKind(delivery.ArgoWorkflow)
		patch = client.RawPatch(types.MergePatchType, []byte(`{"spec":{"shutdown":"Stop"}}`))
	}
	build.SetNamespace(c.namespace)
	build.SetName(attempt.WorkflowName)
	if err := c.Patch(ctx, build, patch); err != nil {
		return err
	}
	return c.awaitStopped(ctx, project.Name, "the build "+attempt.WorkflowName, func(status *v1.ProjectDeliveryStatus) (stopped, succeeded bool) {
		outcome := delivery.PhaseOf(status, attempt.WorkflowName)
		return outcome.Finished(), outcome == v1.AttemptSucceeded
	})
}

func (c *connection) cancelRelease(ctx context.Context, project *v1.ProjectDelivery, stage string) (subject string, err error) {
	if latest := project.Status.Release; latest == nil || latest.Phase.Finished() {
		return "", fmt.Errorf("%s has nothing under way to cancel", project.Name)
	}
	release, err := c.releaseAtStage(ctx, project, stage)
	if err != nil {
		return "", err
	}
	if stage != "" && release.Status.Stage(stage).Phase == v1.StageSucceeded {
		return "", fmt.Errorf("the Release %s is past stage %s; leave out --stage, or use `sluice rollback`", release.Name, stage)
	}
	if err := c.Patch(ctx, release, cancelPatch); err != nil {
		return "", err
	}
	subject = "the Release " + release.Name
	return subject, c.awaitStopped(ctx, project.Name, subject, func(status *v1.ProjectDeliveryStatus) (stopped, succeeded bool) {
		latest := status.Release
		if latest == nil || latest.Name != release.Name {
			return true, false
		}
		return latest.Phase.Finished(), latest.Phase == v1.ReleaseSucceeded
	})
}

// awaitStopped waits for the delivery's own record, so that a retry can follow at once.
func (c *connection) awaitStopped(ctx context.Context, name, subject string, check func(*v1.ProjectDeliveryStatus) (stopped, succeeded bool)) error {
	err := wait.PollUntilContextTimeout(ctx, controllerPoll, controllerPatience, true, func(context.Context) (bool, error) {
		project := &v1.ProjectDelivery{}
		if err := c.Get(ctx, c.key(name), project); err != nil {
			return false, err
		}
		stopped, succeeded := check(&project.Status)
		if succeeded {
			return false, fmt.Errorf("%s succeeded before it could be stopped", subject)
		}
		return stopped, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s has been told to stop, and has not stopped within %v; see `sluice describe projectdelivery %s`", subject, controllerPatience, name)
	}
	return err
}
