// Package sluicetest drives the real sluice program, as a user does.
package sluicetest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// commandTimeout covers a command that starts a control plane and waits for a whole delivery.
const commandTimeout = 3 * testkit.Patience

// CLI runs commands with a data folder of the test's own, outside the checkout.
type CLI struct {
	T       testing.TB
	Binary  string
	DataDir datadir.Dir
	// Dir is the working folder of commands.
	Dir string
	// Env is added to the environment of commands.
	Env []string
	// User, when set, is who commands run as.
	User *syscall.Credential

	// logShown keeps a test with many restarts from printing the same log for each.
	logShown bool
}

// New returns a CLI with an empty data folder.
func New(t testing.TB) *CLI {
	t.Helper()
	return &CLI{T: t, Binary: testkit.Binary(t, "cmd/sluice"), DataDir: datadir.Dir(filepath.Join(t.TempDir(), "data")), Dir: t.TempDir()}
}

// Result is what a finished command left.
type Result struct {
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit %d\n--- standard output\n%s--- standard error\n%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs a command to its end.
func (c *CLI) Run(args ...string) Result {
	c.T.Helper()
	return c.Start(args...).Wait()
}

// Expect runs a command, and fails unless it exits with code and prints each phrase on either stream.
func (c *CLI) Expect(code int, args []string, phrases ...string) Result {
	c.T.Helper()
	result := c.Run(args...)
	if result.Code != code {
		c.T.Fatalf("sluice %s: want exit %d, got %v", strings.Join(args, " "), code, result)
	}
	for _, phrase := range phrases {
		if !strings.Contains(result.Stdout+result.Stderr, phrase) {
			c.T.Fatalf("sluice %s: want %q in the output, got %v", strings.Join(args, " "), phrase, result)
		}
	}
	return result
}

// Must runs a command that has to succeed, and returns its standard output.
func (c *CLI) Must(args ...string) string {
	c.T.Helper()
	return c.Expect(0, args).Stdout
}

// Command prepares a command that the caller starts.
func (c *CLI) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Binary, args...)
	cmd.Dir = c.Dir
	cmd.Env = append(append(os.Environ(), "SLUICE_DATA_DIR="+string(c.DataDir)), c.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.User}
	cmd.WaitDelay = time.Second
	return cmd
}

// Process is a command in the background. It is killed when the test ends.
type Process struct {
	Stdout, Stderr testkit.Buffer

	t    testing.TB
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a command in the background.
func (c *CLI) Start(args ...string) *Process {
	c.T.Helper()
	process := &Process{t: c.T, cmd: c.Command(context.Background(), args...), done: make(chan struct{})}
	process.cmd.Stdout, process.cmd.Stderr = &process.Stdout, &process.Stderr
	testkit.Must(c.T, process.cmd.Start())
	go func() {
		defer close(process.done)
		_ = process.cmd.Wait() // the outcome is in ProcessState
	}()
	c.T.Cleanup(process.Kill)
	return process
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended reports whether the command has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the result once the command ends.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(commandTimeout):
		p.t.Fatalf("%s still runs after %v:\n%s%s", p.cmd, commandTimeout, p.Stdout.String(), p.Stderr.String())
	}
	return Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.Stdout.String(), Stderr: p.Stderr.String()}
}

// Interrupt is Ctrl-C.
func (p *Process) Interrupt() Result {
	p.t.Helper()
	testkit.Must(p.t, p.cmd.Process.Signal(os.Interrupt))
	return p.Wait()
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

// AwaitOutput waits until the command has printed phrase on either stream.
func (p *Process) AwaitOutput(phrase string) {
	p.t.Helper()
	testkit.Eventually(p.t, func() error {
		if output := p.Stdout.String() + p.Stderr.String(); !strings.Contains(output, phrase) {
			return fmt.Errorf("no %q in:\n%s", phrase, output)
		}
		return nil
	})
}

// ControlPlane is a running `sluice up`, with a client for its default namespace.
type ControlPlane struct {
	*Process
	*kubetest.Env
	Endpoint datadir.Endpoint

	cli  *CLI
	args []string
}

// Up starts `sluice up` on a free port and waits until it is ready.
func (c *CLI) Up(args ...string) *ControlPlane {
	c.T.Helper()
	return c.up("127.0.0.1:0", args)
}

// Restart kills the control plane, if it still runs, and starts it again on the same address.
func (p *ControlPlane) Restart() *ControlPlane {
	p.cli.T.Helper()
	p.Kill()
	return p.cli.up(strings.TrimPrefix(p.Endpoint.URL, "http://"), p.args)
}

func (c *CLI) up(address string, args []string) *ControlPlane {
	c.T.Helper()
	plane := &ControlPlane{Process: c.Start(append([]string{"up", "--listen", address}, args...)...), cli: c, args: args}
	c.T.Cleanup(func() {
		if log, err := os.ReadFile(c.DataDir.Path(datadir.Log)); c.T.Failed() && err == nil && !c.logShown {
			c.logShown = true
			c.T.Logf("end of the control plane's log:\n%s", log[max(0, len(log)-4<<10):])
		}
	})
	testkit.Eventually(c.T, func() (err error) {
		if plane.Ended() {
			c.T.Fatalf("sluice up ended: %v", plane.Wait())
		}
		if plane.Endpoint, err = c.DataDir.Running(); err != nil {
			return err
		}
		return ready(plane.Endpoint.URL)
	})
	config, err := kubetest.LoadConfig(c.DataDir.Path(datadir.Kubeconfig))
	testkit.Must(c.T, err)
	plane.Env = kubetest.Connect(c.T, config, "default")
	return plane
}

func ready(url string) error {
	response, err := http.Get(url + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("/readyz answers " + response.Status)
	}
	return nil
}
