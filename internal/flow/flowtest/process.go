package flowtest

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice.dev/sluice/internal/testkit"
)

// Process is a running `sluice-runtime serve`.
type Process struct {
	Client
	cmd    *exec.Cmd
	exited chan struct{}

	mu        sync.Mutex
	output    strings.Builder
	listening chan string
}

var listeningLine = regexp.MustCompile(`listening on (http://[^,]+),`)

// Serve starts the real program on a free port of loopback, with only the given environment.
func Serve(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	listening := make(chan string, 1)
	p := &Process{Client: Client{T: t}, exited: make(chan struct{}), listening: listening}
	p.cmd = exec.Command(testkit.Binary(t, "cmd/sluice-runtime"), append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append([]string{"HOME=" + t.TempDir()}, env...), p, p
	testkit.Must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Stop reads the exit code
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	select {
	case p.URL = <-listening:
	case <-p.exited:
		t.Fatalf("serve ended:\n%s", p.Output())
	case <-time.After(testkit.Patience):
		t.Fatalf("serve did not listen:\n%s", p.Output())
	}
	return p
}

// Write collects the program's output.
func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output.Write(text)
	if p.listening != nil {
		if found := listeningLine.FindStringSubmatch(p.output.String()); found != nil {
			p.listening <- found[1]
			p.listening = nil
		}
	}
	return len(text), nil
}

// Output returns all that the program has written.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// AwaitOutput waits until the program has written a text.
func (p *Process) AwaitOutput(text string) {
	p.T.Helper()
	testkit.Eventually(p.T, func() error {
		if output := p.Output(); !strings.Contains(output, text) {
			return fmt.Errorf("no %q in:\n%s", text, output)
		}
		return nil
	})
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.exited
}

// Stop interrupts the program and returns its exit code.
func (p *Process) Stop() int {
	testkit.Must(p.T, p.cmd.Process.Signal(os.Interrupt))
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}
