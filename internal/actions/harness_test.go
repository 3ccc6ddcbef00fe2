package actions_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/actions/folder"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/sandbox"
	"sluice.dev/sluice/internal/testkit"
)

// rig is an engine with a source folder. It has no server for remote actions unless a test gives it one.
type rig struct {
	t       *testing.T
	options actions.Options
	source  string
	// shared is a folder that every step can write to, at $SHARED.
	shared string
	engine func() *actions.Engine
}

func newRig(t *testing.T, files testkit.Files) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, source: testkit.WriteFiles(t, t.TempDir(), files), shared: t.TempDir()}
	box, err := sandbox.New(sandbox.Options{Writable: []string{r.shared}})
	testkit.Must(t, err)
	r.options = actions.Options{WorkDir: t.TempDir(), Sandbox: box, Blobs: blob.Folder(t.TempDir()), Limits: limits.Default(), ActionsDir: t.TempDir()}
	r.engine = sync.OnceValue(func() *actions.Engine { return actions.New(r.options) })
	t.Cleanup(func() {
		if left, _ := os.ReadDir(r.options.WorkDir); len(left) > 0 {
			t.Errorf("the runs left %v behind", left)
		}
	})
	return r
}

// request loads a workflow. So that tests stay short, it adds `on` and each job's `runs-on` to a build.
func (r *rig) request(mode actions.Mode, text string) actions.Request {
	r.t.Helper()
	text = strings.ReplaceAll(text, "\t", "  ")
	if mode == actions.Build && !strings.Contains(text, "\non:") {
		text += "\non: push"
	}
	if mode == actions.Build && !strings.Contains(text, "runs-on:") {
		text = strings.ReplaceAll(text, "\n    steps:", "\n    runs-on: linux\n    steps:")
	}
	loaded, problems := actions.Load("w.yml", []byte(text), actions.LoadOptions{Mode: mode, Builtins: r.options.Builtins})
	testkit.Must(r.t, problems.Err())
	source := folder.Folder{Dir: r.source, Limit: limits.GiB}
	return actions.Request{Workflow: loaded, Checkout: source.Copy, Env: map[string]string{"SHARED": r.shared}}
}

func (r *rig) build(text string) *trial { return r.run(r.request(actions.Build, text)) }

func (r *rig) gate(text string) *trial { return r.run(r.request(actions.Gate, text)) }

func (r *rig) run(request actions.Request) *trial { return r.start(r.t.Context(), request).wait() }

func (r *rig) start(ctx context.Context, request actions.Request) *trial {
	run := &trial{t: r.t, done: make(chan struct{})}
	request.Observer = actions.Observer{
		Job: func(job report.Job) { run.note("job %s %s %s", job.Key, job.Status, job.Reason) },
		Step: func(key string, step report.Step) {
			run.note("step %s %s %s %s", key, step.Name, step.Status, step.Reason)
		},
		Log: func(key string, _ int, line string) { run.note("%s| %s", key, line) },
	}
	ctx, cancel := context.WithTimeout(ctx, 2*testkit.Patience)
	go func() {
		defer close(run.done)
		defer cancel()
		run.Result = r.engine().Run(ctx, request)
	}()
	return run
}

func (r *rig) signal(name string) {
	testkit.Must(r.t, os.WriteFile(filepath.Join(r.shared, name), nil, 0o644))
}

// trial is a run and all that its observer was told.
type trial struct {
	actions.Result
	t    *testing.T
	done chan struct{}
	mu   sync.Mutex
	seen strings.Builder
}

func (r *trial) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(&r.seen, format+"\n", args...)
}

func (r *trial) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen.String()
}

func (r *trial) wait() *trial {
	<-r.done
	return r
}

func (r *trial) await(phrase string) *trial {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		if !strings.Contains(r.log(), phrase) {
			return fmt.Errorf("no %q in:\n%s", phrase, r.log())
		}
		return nil
	})
	return r
}

// ends checks the status, and that the reason holds each phrase.
func (r *trial) ends(status report.Status, phrases ...string) *trial {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("the run ended in %s (%s), want %s:\n%s", r.Status, r.Reason, status, r.log())
	}
	contains(r.t, r.Reason, phrases...)
	return r
}

func (r *trial) passes() *trial {
	r.t.Helper()
	return r.ends(report.Success)
}

// prints checks that steps printed exactly these lines, in this order.
func (r *trial) prints(lines ...string) *trial {
	r.t.Helper()
	var got []string
	for line := range strings.Lines(r.log()) {
		if key, text, found := strings.Cut(line, "| "); found && !strings.Contains(key, " ") {
			got = append(got, strings.TrimSuffix(text, "\n"))
		}
	}
	if strings.Join(got, "\n") != strings.Join(lines, "\n") {
		r.t.Errorf("printed %q, want %q", got, lines)
	}
	return r
}

// jobs checks every job's status, as "key=status" in the order of the result.
func (r *trial) jobs(want string) *trial {
	r.t.Helper()
	var got []string
	for _, job := range r.Jobs {
		got = append(got, job.Key+"="+string(job.Status))
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("jobs are %q, want %q:\n%s", got, want, r.log())
	}
	return r
}

func (r *trial) annotated(phrases ...string) *trial {
	r.t.Helper()
	contains(r.t, fmt.Sprint(r.Annotations), phrases...)
	return r
}

// hides checks that neither the observer nor the result has a text.
func (r *trial) hides(texts ...string) *trial {
	r.t.Helper()
	for _, text := range texts {
		if all := r.log() + fmt.Sprintf("%+v", r.Result); strings.Contains(all, text) {
			r.t.Errorf("%q shows in:\n%s", text, all)
		}
	}
	return r
}

func (r *trial) denies(phrases ...string) {
	r.t.Helper()
	decision := actions.Verdict(r.Result)
	if decision.Allow || len(decision.Violations) == 0 {
		r.t.Fatalf("got %+v, want a denial with violations:\n%s", decision, r.log())
	}
	contains(r.t, fmt.Sprint(decision), phrases...)
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

// steps wraps steps, each written on one line, in a job named a.
func steps(lines ...string) string {
	return "\njobs:\n  a:\n    steps:\n      - " + strings.Join(lines, "\n      - ")
}

// until is a shell command that waits for a file in $SHARED.
func until(name string) string { return "until test -e $SHARED/" + name + "; do sleep 0.01; done" }

const (
	forever = "while true; do sleep 0.05; done"
	instant = time.Millisecond
)
