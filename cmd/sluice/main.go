// Command sluice takes a git commit to a running service.
package main

import (
	"context"
	"io"
	"os"

	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/cli"
	"sluice.dev/sluice/internal/controlplane"
	"sluice.dev/sluice/internal/datadir"
)

func main() {
	os.Exit(cli.Main(func(ctx context.Context, dir datadir.Dir, log io.Writer, use func(context.Context, *rest.Config) error) error {
		return controlplane.Run(ctx, controlplane.Options{Dir: dir, Log: log}, use)
	}))
}
