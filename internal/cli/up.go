package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/term"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/manifest"
	"sluice.dev/sluice/internal/web"
)

func newUpCommand(a *app) *cobra.Command {
	var paths []string
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run the embedded control plane",
		Long: `Run a Kubernetes API with Sluice's controllers in this process, until Ctrl-C.
Everything is kept in the data folder, which also gets a kubeconfig for kubectl.`,
		Example: `  sluice up
  sluice up -f sluice.yaml --listen 127.0.0.1:8080`,
		SuggestFor: []string{"start", "server"},
		Args:       cobra.NoArgs,
	}
	addFileFlag(cmd, &paths)
	plane := newEmbedded(a, cmd, defaultListen)
	format := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := a.embeddedDir(cmd)
		if err != nil {
			return err
		}
		var objects []manifest.Object
		if len(paths) > 0 {
			if objects, err = a.loadManifests(cmd, manifest.Loader{Limits: plane.settings.Limits}, paths...); err != nil {
				return err
			}
		}
		plane.prepare = func(ctx context.Context, conn *connection) error {
			return conn.applyAll(ctx, objects, newObjectReport(cmd.ErrOrStderr(), "").add)
		}
		err = plane.run(cmd.Context(), dir, func(ctx context.Context, conn *connection) error {
			if err := announceReady(cmd, *format, dir, conn.endpoint); err != nil {
				return err
			}
			<-ctx.Done()
			return nil
		})
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	return cmd
}

func announceReady(cmd *cobra.Command, format command.Format, dir datadir.Dir, endpoint datadir.Endpoint) error {
	out, ready := cmd.OutOrStdout(), struct {
		URL        string `json:"url"`
		Dashboard  string `json:"dashboard"`
		Kubeconfig string `json:"kubeconfig"`
		Log        string `json:"log"`
	}{endpoint.URL, web.Link(endpoint.URL, endpoint.Token, ""), dir.Path(datadir.Kubeconfig), dir.Path(datadir.Log)}
	if format != "" {
		return command.Print(out, format, ready)
	}
	fmt.Fprintf(out, "Sluice is ready at %s\n  dashboard: %s\n", term.PaletteFor(out).Accent(ready.URL), ready.Dashboard)
	fmt.Fprintf(cmd.ErrOrStderr(), "  kubectl:   export KUBECONFIG=%s\n  log:       %s\nPress Ctrl-C to stop.\n", shellWord(ready.Kubeconfig), term.Line(ready.Log))
	return nil
}

// embeddedDir is the data folder of a command that has no meaning on a cluster.
func (a *app) embeddedDir(cmd *cobra.Command) (datadir.Dir, error) {
	if a.usesCluster() {
		return "", exit.Usage(fmt.Errorf("`%s` works on the embedded control plane, so drop --kubeconfig and --context; "+
			"to release to a cluster from here, set spec.cluster in the stage's composition", cmd.CommandPath()))
	}
	dir, err := datadir.Resolve(a.dataDir)
	return dir, exit.Usage(err)
}
