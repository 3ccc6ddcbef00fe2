package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/version"
)

func newVersionCommand(*app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  sluice version -o json",
		Args:    cobra.NoArgs,
	}
	format := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info := version.Get()
		if *format != "" {
			return command.Print(cmd.OutOrStdout(), *format, info)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "sluice %s (Kubernetes %s, %s, %s)\n", info.Version, info.Kubernetes, info.Go, info.Platform)
		return err
	}
	return cmd
}
