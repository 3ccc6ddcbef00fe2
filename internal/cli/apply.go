package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/term"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/manifest"
)

func newApplyCommand(a *app) *cobra.Command {
	var (
		paths  []string
		dryRun bool
		lim    = limits.Default()
	)
	cmd := &cobra.Command{
		Use:   "apply -f PATH",
		Short: "Create or update objects from files",
		Long: `Create or update objects from files. Eno, Kogito, SonataFlow and the other
manifests that "sluice convert" knows are converted on the way. Every object is
checked before the first is stored.`,
		Example: `  sluice apply -f sluice.yaml
  sluice apply -f policies/ -n team-web`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(paths) == 0 {
				return exit.Usage(errors.New("nothing to apply; name a file or a folder with -f, or standard input with -f -"))
			}
			objects, err := a.loadManifests(cmd, manifest.Loader{Limits: lim}, paths...)
			if err != nil {
				return err
			}
			conn, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			if !dryRun {
				return conn.applyAll(cmd.Context(), objects, printOutcome(cmd.OutOrStdout()))
			}
			if err := conn.rehearse(cmd.Context(), objects); err != nil {
				return err
			}
			for _, object := range objects {
				fmt.Fprintln(cmd.OutOrStdout(), term.Line(nameOf(object)), "accepted (dry run)")
			}
			return nil
		},
	}
	addFileFlag(cmd, &paths)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "have the server check the objects, and store nothing")
	lim.AddFlags(cmd.Flags(), limits.FileSizeFlag, limits.FileDepthFlag)
	return cmd
}

func addFileFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, "a manifest file, a folder of them, or - for standard input (repeatable)")
}

func printOutcome(w io.Writer) func(manifest.Object, applyOutcome) {
	return func(object manifest.Object, outcome applyOutcome) {
		fmt.Fprintln(w, term.Line(nameOf(object)), outcome)
	}
}
