package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const commandsPreface = `# Commands

Results go to standard output, and progress and errors to standard error. Only a terminal gets colour, and NO_COLOR turns it off.
Every command but controller and completion prints its result for programs with ` + "`-o json` or `-o yaml`" + `.

| Exit code | Meaning |
|---|---|
| 0 | Success |
| 1 | The work ran and failed, or was denied |
| 2 | Bad usage, or an invalid file |
| 3 | An approval is needed, and nobody could be asked |

Every command takes these flags:
`

// commandsPage lists a flag once when `sluice up` has it, since the commands that run controllers share dozens.
func commandsPage(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString(commandsPreface)
	writeFlags(&page, root.PersistentFlags(), func(*pflag.Flag) bool { return true })
	commands := slices.DeleteFunc(slices.Clone(root.Commands()), func(cmd *cobra.Command) bool { return cmd.Hidden })
	up := commands[slices.IndexFunc(commands, func(cmd *cobra.Command) bool { return cmd.Name() == "up" })]
	for _, cmd := range commands {
		fmt.Fprintf(&page, "\n## sluice %s\n\n`sluice %s`\n\n%s\n\n```sh\n", cmd.Name(), cmd.Use, cmp.Or(cmd.Long, cmd.Short+"."))
		for line := range strings.Lines(cmd.Example + "\n") {
			page.WriteString(strings.TrimPrefix(line, "  "))
		}
		page.WriteString("```\n")
		runsControllers := cmd != up && cmd.Flags().Lookup("no-defaults") != nil
		if runsControllers {
			page.WriteString("\nIt also takes the controllers' flags of [`sluice up`](#sluice-up).\n")
		}
		writeFlags(&page, cmd.Flags(), func(flag *pflag.Flag) bool {
			shared := up.Flags().Lookup(flag.Name)
			return !runsControllers || shared == nil || shared.DefValue != flag.DefValue
		})
	}
	return page.String()
}

func writeFlags(page *strings.Builder, flags *pflag.FlagSet, wanted func(*pflag.Flag) bool) {
	header := "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || !wanted(flag) {
			return
		}
		name, fallback := "--"+flag.Name, flag.DefValue
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if fallback == "[]" || fallback == "false" {
			fallback = ""
		}
		fmt.Fprintf(page, "%s| `%s` | %s | %s |\n", header, name, cell(fallback), cell(flag.Usage))
		header = ""
	})
}
