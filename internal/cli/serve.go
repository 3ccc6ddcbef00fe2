package cli

import (
	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/local"
)

var _ = register(func(*app) *cobra.Command { return local.ServeCommand() })
