// Command sluice-runtime is the part of Sluice that needs no control plane. It
// links no Kubernetes, so it is small and starts fast.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/cli/local"
)

func main() {
	root := &cobra.Command{
		Use:   "sluice-runtime",
		Short: "Run Actions workflows and serve serverless workflows, with no control plane",
	}
	root.PersistentFlags().String(local.DataDirFlag, "", "folder for Sluice's state (default $SLUICE_DATA_DIR, else sluice in the XDG state folder)")
	root.AddCommand(agentCommand(), packagedCommand(), local.RunCommand(), local.EvalCommand(), local.ServeCommand())
	os.Exit(command.Execute(root))
}
