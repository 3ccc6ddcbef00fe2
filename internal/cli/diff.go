package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/cli/term"
	"sluice.dev/sluice/internal/controller/gate"
	"sluice.dev/sluice/internal/plan"
	"sluice.dev/sluice/internal/plan/diff"
)

var _ = register(newDiffCommand)

// stageDiff is what `sluice diff` shows of one stage.
type stageDiff struct {
	Delivery string `json:"delivery"`
	Stage    string `json:"stage"`
	// Status is the Composition's summary.
	Status  v1.CompositionSummary `json:"status,omitempty"`
	Message string                `json:"message,omitempty"`
	Running *v1.PlanSummary       `json:"running,omitempty"`
	Pending *v1.PlanSummary       `json:"pending,omitempty"`
	Target  *plan.Target          `json:"target,omitempty"`

	Verdicts []v1.GateVerdict `json:"verdicts,omitempty"`
	Changes  []diff.Change    `json:"changes,omitempty"`
}

func newDiffCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff DELIVERY",
		Short: "Show the pending plan against what runs",
		Long: `Shows each plan that is not applied yet against the plan that runs, with the
verdict of each gate. The values of Secrets are hidden.`,
		Example: `  sluice diff greeter
  sluice diff greeter --stage production -o json`,
		Args: cobra.ExactArgs(1),
	}
	stageName := addStageFlag(cmd, "show only this stage")
	format := command.OutputFlag(cmd, command.JSON, command.YAML)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		conn, err := a.connect(ctx)
		if err != nil {
			return err
		}
		_, stages, err := conn.readStages(ctx, args[0], *stageName)
		if err != nil {
			return err
		}
		diffs := make([]stageDiff, len(stages))
		for i, stage := range stages {
			if diffs[i], err = conn.diffStage(ctx, stage); err != nil {
				return err
			}
		}
		if *format != "" {
			return printAs(out, *format, map[string][]stageDiff{"stages": diffs})
		}
		if len(diffs) == 0 {
			fmt.Fprintf(out, "Delivery %s has no stages, so it has no plans.\n", term.Line(args[0]))
		}
		for i, d := range diffs {
			if i > 0 {
				fmt.Fprintln(out)
			}
			d.print(out)
		}
		if i := slices.IndexFunc(stages, deliveryStage.awaitsApproval); i >= 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "\nTo apply exactly this plan:\n  sluice approve %s --stage %s --digest %s%s\n",
				shellWord(args[0]), stages[i].name, gate.Short(diffs[i].Pending.Digest), a.placeFlags(conn.namespace))
		}
		return nil
	}
	return cmd
}

// printPendingDiff shows a stage's pending plan and returns its digest.
func printPendingDiff(ctx context.Context, conn *connection, w io.Writer, delivery, stageName string) (digest string, err error) {
	stage, err := conn.chooseStage(ctx, delivery, stageName, deliveryStage.awaitsApproval)
	if err != nil {
		return "", err
	}
	d, err := conn.diffStage(ctx, stage)
	if err != nil {
		return "", err
	}
	if d.Pending == nil {
		return "", fmt.Errorf("%s has no pending plan; %s", stage, stage.state())
	}
	d.print(w)
	return d.Pending.Digest, nil
}

func (c *connection) diffStage(ctx context.Context, stage deliveryStage) (stageDiff, error) {
	d := stageDiff{Delivery: stage.delivery.Name, Stage: stage.name, Message: stage.state()}
	if stage.composition == nil {
		return d, nil
	}
	status, synthesis := stage.composition.Status, stage.pending()
	d.Status = status.Simplified.Status
	if status.Applied != nil {
		d.Running = &status.Applied.Plan
	}
	if synthesis == nil {
		return d, nil
	}
	d.Pending = synthesis.Plan
	if synthesis.Admission != nil {
		d.Verdicts = synthesis.Admission.Verdicts
	}
	plans := plan.NewStore(c, c)
	pending, err := plans.Load(ctx, c.namespace, d.Pending.PlanRef)
	if err != nil {
		return d, err
	}
	var running *plan.Plan
	if d.Running != nil {
		if running, err = plans.Load(ctx, c.namespace, d.Running.PlanRef); err != nil {
			return d, err
		}
	}
	d.Target = &pending.Target
	d.Changes, err = diff.Between(running, pending, func(ref plan.Ref) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(ref.GroupVersionKind())
		if pending.Target.Cluster != "" || c.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object) != nil {
			return nil
		}
		return object
	})
	return d, err
}

func (d stageDiff) print(w io.Writer) {
	colour := term.PaletteFor(w)
	fmt.Fprintf(w, "%s: %s\n", colour.Bold("Stage "+d.Stage+" of "+term.Line(d.Delivery)), term.Line(d.Message))
	fmt.Fprintf(w, "  running  %s\n", describePlan(d.Running))
	fmt.Fprintf(w, "  pending  %s\n", describePlan(d.Pending))
	if d.Pending == nil {
		return
	}
	target := "namespace " + d.Target.Namespace + " as account " + d.Target.Account
	if d.Target.Cluster != "" {
		target += " on " + d.Target.Cluster
	}
	fmt.Fprintf(w, "  target   %s\n", term.Line(target))
	for _, change := range d.Changes {
		fmt.Fprintf(w, "\n%s\n", colour.Bold(string(change.Action)+" "+term.Line(change.ID().String())))
		for _, line := range change.Lines {
			switch line = term.Text(line); line[0] {
			case '+':
				line = colour.Good("+ " + line[1:])
			case '-':
				line = colour.Bad("- " + line[1:])
			case ' ':
				line = " " + line
			default:
				line = colour.Dim("  " + line)
			}
			fmt.Fprintln(w, line)
		}
	}
	fmt.Fprintf(w, "\n%s\n", countChanges(d.Changes))
	for _, verdict := range d.Verdicts {
		printGateVerdict(w, colour, verdict)
	}
}

func describePlan(summary *v1.PlanSummary) string {
	if summary == nil {
		return "nothing"
	}
	return term.Line(fmt.Sprintf("commit %s, plan %s", gate.Short(summary.Revision), summary.Digest))
}

func countChanges(changes []diff.Change) string {
	counts := map[plan.Action]int{}
	for _, change := range changes {
		counts[change.Action]++
	}
	var parts []string
	for _, action := range []plan.Action{plan.Create, plan.Update, plan.Adopt, plan.Patch, plan.Delete, plan.Orphan} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", counts[action], action))
		}
	}
	if len(parts) == 0 {
		return "No object changes."
	}
	return strings.Join(parts, ", ") + "."
}

func printGateVerdict(w io.Writer, colour term.Palette, verdict v1.GateVerdict) {
	paint := colour.Warn
	switch verdict.Verdict {
	case v1.GateAllow:
		paint = colour.Good
	case v1.GateDeny:
		paint = colour.Bad
	}
	fmt.Fprintf(w, "Gate %s: %s", term.Line(verdict.Gate), paint(string(verdict.Verdict)))
	if verdict.Run != "" {
		fmt.Fprint(w, colour.Dim(" (run "+term.Line(verdict.Run)+")"))
	}
	fmt.Fprintln(w)
	reasons := verdict.Violations
	if len(reasons) == 0 && verdict.Message != "" {
		reasons = []string{verdict.Message}
	}
	for _, reason := range reasons {
		fmt.Fprintf(w, "  %s\n", term.Line(reason))
	}
}
