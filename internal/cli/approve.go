package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/term"
	"sluice.dev/sluice/internal/controller/approval"
	"sluice.dev/sluice/internal/controller/gate"
	"sluice.dev/sluice/internal/controller/kit"
)

var _ = register(newApproveCommand)

const (
	minDigestPrefix = 12
	// controllerPatience is how long a command waits for a controller to take note of it.
	controllerPatience = time.Minute
	controllerPoll     = 20 * time.Millisecond
)

func newApproveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve DELIVERY",
		Short: "Approve the plan that a stage is waiting with",
		Long: `Creates an Approval, in your name, for the one plan that awaits it. The gates then
run again, and the plan is applied if they still allow it. A changed plan needs
a new approval. With --digest, nothing is approved but the plan that you saw.`,
		Example: `  sluice diff greeter
  sluice approve greeter --stage production --digest 3f1c9a7b20de --comment "checked in staging"`,
		Args: cobra.ExactArgs(1),
	}
	stage := addStageFlag(cmd, "the stage, unless exactly one awaits an approval")
	digest := cmd.Flags().String("digest", "", "refuse unless the pending plan's digest starts with this")
	comment := cmd.Flags().String("comment", "", "a note for the record")
	format := command.OutputFlag(cmd, command.JSON, command.YAML)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("digest") && len(gate.Short(*digest)) < minDigestPrefix {
			return exit.Usage(fmt.Errorf("--digest needs at least %d characters of the digest that `sluice diff` shows", minDigestPrefix))
		}
		conn, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		created, err := approveStage(cmd.Context(), conn, args[0], *stage, *digest, *comment)
		if err != nil {
			return err
		}
		if *format != "" {
			created.SetGroupVersionKind(v1.GroupVersion.WithKind("Approval"))
			created.ManagedFields = nil
			return printAs(cmd.OutOrStdout(), *format, created)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Approved plan %s of %s as %s.\n",
			gate.Short(created.Spec.Digest), created.Spec.Composition, term.Line(created.Spec.Approver))
		return err
	}
	return cmd
}

// approveStage approves the plan that a stage waits with, if its digest starts
// with digest, and returns once the Approval counts.
func approveStage(ctx context.Context, conn *connection, delivery, stageName, digest, comment string) (*v1.Approval, error) {
	stage, err := conn.chooseStage(ctx, delivery, stageName, deliveryStage.awaitsApproval)
	if err != nil {
		return nil, err
	}
	if !stage.awaitsApproval() {
		return nil, fmt.Errorf("%s awaits no approval; %s", stage, stage.state())
	}
	pending := stage.pending().Plan.Digest
	if !strings.HasPrefix(strings.TrimPrefix(pending, "sha256:"), strings.TrimPrefix(digest, "sha256:")) {
		return nil, fmt.Errorf("%s waits with plan %s, not %s, so nothing was approved; look at it with `sluice diff`", stage, gate.Short(pending), gate.Short(digest))
	}
	caller := &authenticationv1.SelfSubjectReview{}
	if err := conn.Create(ctx, caller); err != nil {
		return nil, fmt.Errorf("asking the API server who you are: %w", err)
	}
	request := &v1.Approval{
		ObjectMeta: metav1.ObjectMeta{Namespace: conn.namespace, GenerateName: kit.Shorten(stage.composition.Name, 57) + "-"},
		Spec:       v1.ApprovalSpec{Composition: stage.composition.Name, Digest: pending, Approver: caller.Status.UserInfo.Username, Comment: comment},
	}
	if err := controllerutil.SetOwnerReference(stage.composition, request, conn.Scheme()); err != nil {
		return nil, err
	}
	created, err := conn.submitApproval(ctx, request.DeepCopy())
	if errors.Is(err, errUncheckedApproval) {
		// The control plane was still installing its admission policy. Now it has.
		return conn.submitApproval(ctx, request)
	}
	return created, err
}

var errUncheckedApproval = errors.New("the API server was not yet checking approvers; approve again")

func (c *connection) submitApproval(ctx context.Context, created *v1.Approval) (*v1.Approval, error) {
	if err := c.Create(ctx, created); apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; approving needs the right to create approvals.%s in namespace %s", err, v1.Group, c.namespace)
	} else if apierrors.IsInvalid(err) {
		return nil, exit.Usage(err)
	} else if err != nil {
		return nil, err
	}
	// Polling asks for no right to watch, which an approver may lack.
	err := wait.PollUntilContextTimeout(ctx, controllerPoll, controllerPatience, true, func(context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKeyFromObject(created), created)
		return len(created.Status.Conditions) > 0, err
	})
	ready := meta.FindStatusCondition(created.Status.Conditions, v1.ConditionReady)
	switch {
	case apierrors.IsForbidden(err):
		return created, nil
	case err != nil || ready == nil:
		return nil, fmt.Errorf("approval %s was created, but is not accepted yet; check that the controller runs: %w", created.Name, err)
	case ready.Reason == approval.ReasonUnchecked:
		return nil, errUncheckedApproval
	case ready.Status != metav1.ConditionTrue:
		return nil, fmt.Errorf("approval %s does not count: %s", created.Name, ready.Message)
	}
	return created, nil
}
