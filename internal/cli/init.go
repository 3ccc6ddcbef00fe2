package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/examples"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/term"
)

var _ = register(newInitCommand)

// projectFile is the manifest that makes a folder a project.
const projectFile = "sluice.yaml"

func newInitCommand(*app) *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a working example project",
		Long:  "Write a project with a build, a policy and a serverless workflow. No existing file is overwritten.",
		Example: `  sluice init greeter
  sluice deliver greeter`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := folderArgument(args)
			files, err := exampleProject()
			if err != nil {
				return err
			}
			if err := writeProject(dir, files); err != nil {
				return exit.Usage(err)
			}
			for _, name := range slices.Sorted(maps.Keys(files)) {
				fmt.Fprintln(cmd.OutOrStdout(), "wrote", term.Line(filepath.Join(dir, name)))
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "\nNext: sluice deliver %s\n", shellWord(dir))
			return nil
		},
	}
}

func folderArgument(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

// projectFiles maps slash-separated paths to their content.
type projectFiles map[string][]byte

func exampleProject() (projectFiles, error) {
	greeter, err := examples.Greeter()
	if err != nil {
		return nil, err
	}
	files := projectFiles{}
	return files, fs.WalkDir(greeter, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(greeter, name)
		}
		return err
	})
}

// writeProject writes all of the files, or none if one of them exists.
func writeProject(dir string, files projectFiles) error {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists, so nothing was written; choose an empty folder", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot write the project: %w; choose another folder", err)
		}
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, files[name], 0o666)); err != nil {
			return fmt.Errorf("cannot write the project: %w; choose another folder", err)
		}
	}
	return nil
}
