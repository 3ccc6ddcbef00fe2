package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

// tutorialStep is a command of the tutorial and the phrases shown below it.
type tutorialStep struct {
	command string
	shown   []string
}

func readTutorial(t *testing.T) (steps []tutorialStep) {
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "tutorial.md"))
	testkit.Must(t, err)
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		for _, line := range strings.Split(block[1], "\n") {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				steps = append(steps, tutorialStep{command: command})
			} else {
				steps[len(steps)-1].shown = append(steps[len(steps)-1].shown, line)
			}
		}
	}
	return steps
}

// The commands are typed into one shell, as an ordinary user with an empty home folder.
func TestTheTutorialWorksAsWritten(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "curl")
	cli := sluicetest.NewUser(t)
	shell := cli.Command(t.Context())
	shell.Path, shell.Args = testkit.Program(t, "bash"), []string{"bash"}
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(cli.Binary)+":/usr/bin:/bin")
	shell.SysProcAttr.Setpgid = true
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	var output testkit.Buffer
	shell.Stdout, shell.Stderr = &output, &output
	input, err := shell.StdinPipe()
	testkit.Must(t, err)
	testkit.Must(t, shell.Start())
	t.Cleanup(func() { _ = shell.Wait() }) // it is killed when the test ends

	// The only departures from the page: a free port, and patience for a busy machine.
	adapt := strings.NewReplacer("sluice up &", "sluice up --listen 127.0.0.1:0 &", "sluice wait ", "sluice wait --timeout "+testkit.Patience.String()+" ")
	for i, step := range readTutorial(t) {
		from, done := len(output.String()), fmt.Sprintf("[step %d ended with ", i)
		_, err := fmt.Fprintf(input, "%s\necho \"%s$?]\"\n", adapt.Replace(step.command), done)
		testkit.Must(t, err)
		testkit.Eventually(t, func() error {
			for _, phrase := range append(step.shown, done) {
				if printed := output.String()[from:]; !strings.Contains(printed, phrase) {
					return fmt.Errorf("$ %s\nwant %q, got:\n%s", step.command, phrase, printed)
				}
			}
			return nil
		})
		// Some deliveries are meant to stop.
		if printed := output.String()[from:]; !strings.Contains(printed, done+"0]") && !strings.HasPrefix(step.command, "sluice deliver") {
			t.Fatalf("$ %s\n%s", step.command, printed)
		}
	}
}
