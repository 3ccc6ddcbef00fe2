package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/term"
)

// lineReader reads the standard input only once a question is asked, and in
// the background, so that an interrupt or a newer change can end the wait.
func lineReader(cmd *cobra.Command) func() <-chan string {
	return sync.OnceValue(func() <-chan string {
		lines := make(chan string)
		go func() {
			defer close(lines)
			for scanner := bufio.NewScanner(cmd.InOrStdin()); scanner.Scan(); {
				lines <- scanner.Text()
			}
		}()
		return lines
	})
}

// askApproval shows a stage's pending plan, and returns its digest if the user approves it. Off a terminal it asks nothing.
func (d *deliverCommand) askApproval(ctx context.Context, conn *connection, delivery, stage string) (digest string, err error) {
	stderr := d.cmd.ErrOrStderr()
	if !term.IsTerminal(d.cmd.InOrStdin()) || !term.IsTerminal(stderr) {
		return "", nil
	}
	d.display.Show()
	fmt.Fprintln(stderr)
	if digest, err = printPendingDiff(ctx, conn, stderr, delivery, stage); err != nil {
		return "", err
	}
	fmt.Fprintf(stderr, "\nApply this plan to %s? [y/N] ", term.PaletteFor(stderr).Bold(term.Line(stage)))
	select {
	case <-ctx.Done():
		fmt.Fprintln(stderr)
		return "", ctx.Err()
	case answer := <-d.answers():
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return "", nil
		}
	}
	_, err = conn.operator().Approve(ctx, delivery, stage, digest, "")
	return digest, err
}
