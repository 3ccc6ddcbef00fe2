package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli/term"
	"sluice.dev/sluice/internal/controller/delivery"
)

var _ = register(newRetryCommand)

func newRetryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry DELIVERY",
		Short: "Repeat a delivery's build or Release",
		Long: `Sluice never repeats a failure by itself. If the newest state's build failed, this
builds it again. If its Release was denied, failed or was rolled back, this makes a
new Release of the same build. If all went well, it builds and releases once more.`,
		Example: `  sluice retry greeter
  sluice retry greeter --stage production`,
		Args: cobra.ExactArgs(1),
	}
	stage := addStageFlag(cmd, "repeat the latest Release, which must have reached this stage, and never the build")
	build := cmd.Flags().String("build", "", "repeat this build, such as that of one fixed revision")
	cmd.MarkFlagsMutuallyExclusive("stage", "build")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		conn, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		project, _, err := conn.readStages(cmd.Context(), args[0], *stage)
		if err != nil {
			return err
		}
		subject, err := conn.retrySubject(cmd.Context(), project, *stage, *build)
		if err != nil {
			return err
		}
		answer, err := conn.requestRetry(cmd.Context(), project, subject)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Retrying %s: %s.\n", project.Name, term.Line(answer))
		return err
	}
	return cmd
}

func (c *connection) retrySubject(ctx context.Context, project *v1.ProjectDelivery, stage, build string) (string, error) {
	switch {
	case project.Spec.Suspend:
		return "", fmt.Errorf("%s is suspended; run `sluice resume %[1]s` first", project.Name)
	case build != "":
		return build, nil
	case stage == "":
		return delivery.RetrySubject(project)
	}
	release, err := c.releaseAtStage(ctx, project, stage)
	if err != nil {
		return "", err
	}
	return release.Name, nil
}

// releaseAtStage returns the latest Release, which must have begun the stage if one is named.
func (c *connection) releaseAtStage(ctx context.Context, project *v1.ProjectDelivery, stage string) (*v1.Release, error) {
	if project.Status.Release == nil {
		return nil, fmt.Errorf("%s has no Release yet", project.Name)
	}
	release := &v1.Release{}
	if err := c.Get(ctx, c.key(project.Status.Release.Name), release); err != nil {
		return nil, err
	}
	if reached := release.Status.Stage(stage); stage != "" && (reached == nil || reached.Phase == v1.StagePending) {
		return nil, fmt.Errorf("the Release %s has not reached stage %s; leave out --stage", release.Name, stage)
	}
	return release, nil
}

// requestRetry returns the controller's answer.
func (c *connection) requestRetry(ctx context.Context, project *v1.ProjectDelivery, subject string) (string, error) {
	if project.Status.LastHandledRetry == subject {
		if meta.IsStatusConditionTrue(project.Status.Conditions, v1.DeliveryConditionRetry) {
			return "", fmt.Errorf("%s has been retried already; leave out --build to repeat the latest", subject)
		}
		// The controller looks at a request that it has refused only after it was withdrawn.
		if err := c.setRetry(ctx, project, ""); err != nil {
			return "", err
		}
	}
	if err := c.setRetry(ctx, project, subject); err != nil {
		return "", err
	}
	answer := meta.FindStatusCondition(project.Status.Conditions, v1.DeliveryConditionRetry)
	switch {
	case answer == nil:
		return subject, nil
	case answer.Status != metav1.ConditionTrue:
		return "", errors.New(answer.Message)
	}
	return answer.Message, nil
}

// setRetry writes the annotation and waits until the controller has handled it.
func (c *connection) setRetry(ctx context.Context, project *v1.ProjectDelivery, subject string) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]string{v1.RetryAnnotation: subject}}})
	if err != nil {
		return err
	}
	if err := c.Patch(ctx, project, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, controllerPoll, controllerPatience, true, func(context.Context) (bool, error) {
		current := &v1.ProjectDelivery{}
		if err := c.Get(ctx, c.key(project.Name), current); err != nil {
			return false, err
		}
		*project = *current
		return project.Status.LastHandledRetry == subject, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("the request is stored, and waits: %s", project.Status.Message)
	}
	return err
}
