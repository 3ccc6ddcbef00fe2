// Command sluice takes a git commit to a running service.
package main

import (
	"os"

	"sluice.dev/sluice/internal/cli"
	"sluice.dev/sluice/internal/controlplane"
)

func main() { os.Exit(cli.Main(controlplane.Run)) }
