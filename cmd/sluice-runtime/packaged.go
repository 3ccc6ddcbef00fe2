package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/flow/packaged"
)

// terminationLog is where the kubelet looks for the cause of a container's end.
const terminationLog = "/dev/termination-log"

// packagedCommand is hidden, since only the pods of a ServerlessWorkflow start it.
func packagedCommand() *cobra.Command {
	return &cobra.Command{
		Use: packaged.Command, Short: "Serve the workflow of this image, in a pod", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := packaged.Serve(cmd.Context(), cmd.OutOrStdout(), slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)))
			if err == nil {
				return nil
			}
			if file, missing := os.OpenFile(terminationLog, os.O_WRONLY, 0); missing == nil {
				_, _ = file.WriteString(err.Error()) // standard error has it too
				_ = file.Close()
			}
			return err
		},
	}
}
