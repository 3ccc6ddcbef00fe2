// Command sluice takes a git commit to a running service.
package main

import (
	"os"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli"
	"sluice.dev/sluice/internal/controlplane"
)

func main() {
	api := controlplane.API{Finalizers: controlplane.Finalizers{{Group: v1.Group, Kind: "Composition"}: v1.CleanupFinalizer}}
	os.Exit(cli.Main(api.Run))
}
