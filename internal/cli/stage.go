package cli

import (
	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/operate"
)

// operator acts on the deliveries of the connection's namespace.
func (c *connection) operator() operate.Client {
	return operate.Client{WithWatch: c.WithWatch, Host: c.config.Host, Namespace: c.namespace}
}

func addStageFlag(cmd *cobra.Command, usage string) *string {
	return cmd.Flags().String("stage", "", usage)
}
