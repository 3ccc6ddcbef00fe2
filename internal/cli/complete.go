package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionPatience keeps a slow cluster from freezing the shell.
const completionPatience = 3 * time.Second

// addCompletion lets the shell complete the names that a command's usage line asks for.
func (a *app) addCompletion(cmd *cobra.Command) {
	_, operands, _ := strings.Cut(cmd.Use, " ")
	switch {
	case cmd.ValidArgsFunction != nil:
	case strings.Contains(operands, "KIND"):
		cmd.ValidArgsFunction = a.completeObjects(func(args []string) string { return strings.Join(args[:min(len(args), 1)], "") })
	case strings.Contains(operands, "DELIVERY"):
		cmd.ValidArgsFunction = a.completeObjects(func([]string) string { return "projectdeliveries" })
	case strings.Contains(operands, "POLICY"):
		cmd.ValidArgsFunction = a.completeObjects(func([]string) string { return "policyworkflows" })
	}
}

// completeObjects offers the objects of the kind that kindOf names, or the kinds when it names none.
func (a *app) completeObjects(kindOf func(args []string) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		words, _ := a.namesOf(ctx, kindOf(args)) // a shell has nowhere to show an error
		return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, typed) }), cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) namesOf(ctx context.Context, kindWord string) (names []string, err error) {
	conn, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	if kindWord == "" {
		kinds, err := conn.catalogue()
		for _, k := range kinds {
			names = append(names, k.plural)
		}
		return names, err
	}
	targets, err := conn.targets([]string{kindWord})
	if err != nil {
		return nil, err
	}
	objects, err := new(selection).readAll(ctx, conn, targets)
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names, err
}
