package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/datadir"
)

var _ = register(newUpCommand)

func newUpCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run the embedded control plane",
		Args:  cobra.NoArgs,
	}
	plane := newEmbedded(a, cmd, "127.0.0.1:7480")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := datadir.Resolve(a.dataDir)
		if err != nil {
			return exit.Usage(err)
		}
		err = plane.run(cmd.Context(), dir, func(ctx context.Context, conn *connection) error {
			fmt.Fprintln(cmd.OutOrStdout(), "Sluice is ready at", conn.endpoint.URL)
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
