package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice.dev/sluice/internal/yamlfile"
)

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if closest := yamlfile.Closest(unknown.GetSpecifiedName(), names); closest != "" && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("%w; did you mean --%s?", err, closest)
	}
	return err
}

// Format is the value of an -o flag. Empty is the form for people.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

type formatFlag struct {
	value   *Format
	allowed []Format
}

// OutputFlag adds -o, which takes one of the allowed formats.
func OutputFlag(cmd *cobra.Command, allowed ...Format) *Format {
	flag := formatFlag{value: new(Format), allowed: allowed}
	cmd.Flags().VarP(flag, "output", "o", "output format: "+strings.Join(flag.names(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(flag.names(), cobra.ShellCompDirectiveNoFileComp)) // fails only for an absent flag
	return flag.value
}

func (f formatFlag) names() []string {
	names := make([]string, len(f.allowed))
	for i, format := range f.allowed {
		names[i] = string(format)
	}
	return names
}

func (f formatFlag) String() string { return string(*f.value) }

func (f formatFlag) Type() string { return "format" }

func (f formatFlag) Set(text string) error {
	if !slices.Contains(f.allowed, Format(text)) {
		return fmt.Errorf("use one of: %s", strings.Join(f.names(), ", "))
	}
	*f.value = Format(text)
	return nil
}
