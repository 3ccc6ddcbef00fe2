package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/cli/operate"
	"sluice.dev/sluice/internal/cli/term"
	"sluice.dev/sluice/internal/controller/gate"
	"sluice.dev/sluice/internal/source"
)

func newDiffCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff DELIVERY",
		Short: "Show the pending plan against what runs",
		Long: `Shows each plan that is not applied yet against the plan that runs, with the
verdict of each gate. The values of Secrets are hidden.`,
		Example: `  sluice diff greeter
  sluice diff greeter --stage production -o json`,
		SuggestFor: []string{"plan"},
		Args:       cobra.ExactArgs(1),
	}
	stageName := cmd.Flags().String("stage", "", "show only this stage")
	format := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		conn, err := a.connect(ctx)
		if err != nil {
			return err
		}
		_, stages, err := conn.operator().ReadStages(ctx, args[0], *stageName)
		if err != nil {
			return err
		}
		diffs := make([]operate.Diff, len(stages))
		for i, stage := range stages {
			if diffs[i], err = conn.operator().DiffStage(ctx, stage); err != nil {
				return err
			}
		}
		if *format != "" {
			return command.Print(out, *format, map[string][]operate.Diff{"stages": diffs})
		}
		if len(diffs) == 0 {
			fmt.Fprintf(out, "Delivery %s has no stages, so it has no plans.\n", term.Line(args[0]))
		}
		for i, d := range diffs {
			if i > 0 {
				fmt.Fprintln(out)
			}
			printStageDiff(out, d)
		}
		if i := slices.IndexFunc(stages, operate.Stage.AwaitsApproval); i >= 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "\nTo apply exactly this plan:\n  sluice approve %s --stage %s --digest %s%s\n",
				shellWord(args[0]), stages[i].Name, gate.Short(diffs[i].Pending.Digest), a.placeFlags(conn.namespace))
		}
		return nil
	}
	return cmd
}

// printPendingDiff shows a stage's pending plan and returns its digest.
func printPendingDiff(ctx context.Context, conn *connection, w io.Writer, delivery, stageName string) (digest string, err error) {
	stage, err := conn.operator().ChooseStage(ctx, delivery, stageName, operate.Stage.AwaitsApproval)
	if err != nil {
		return "", err
	}
	d, err := conn.operator().DiffStage(ctx, stage)
	if err != nil {
		return "", err
	}
	if d.Pending == nil {
		return "", fmt.Errorf("%s has no pending plan; %s", stage, stage.State())
	}
	printStageDiff(w, d)
	return d.Pending.Digest, nil
}

func printStageDiff(w io.Writer, d operate.Diff) {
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
	fmt.Fprintf(w, "\n%s\n", operate.CountChanges(d.Changes))
	for _, verdict := range d.Verdicts {
		printGateVerdict(w, colour, verdict)
	}
}

func describePlan(summary *v1.PlanSummary) string {
	if summary == nil {
		return "nothing"
	}
	return term.Line(fmt.Sprintf("commit %s, plan %s", source.Short(summary.Revision), summary.Digest))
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
