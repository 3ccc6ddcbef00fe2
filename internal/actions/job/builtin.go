package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"sluice.dev/sluice/internal/actions/builtin"
	"sluice.dev/sluice/internal/actions/expr"
	"sluice.dev/sluice/internal/actions/lifetime"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/actions/workflow"
	"sluice.dev/sluice/internal/limits"
)

func (r *runner) runBuiltin(ctx context.Context, s *scope, t *task, f *frame) error {
	declared := workflow.BuiltinInputs(t.builtin)
	eval := r.evaluator(s, f)
	inputs := eval.Strings("with", t.With)
	given := inputs.Keys()
	if fillDefaults(eval, inputs, declared); eval.Err() != nil {
		return eval.Err()
	}
	call := &builtin.Call{
		With: map[string]string{}, Env: r.environment(f), Plan: r.spec.Plan, Network: r.spec.Network, Limits: r.host.Limits,
		Log: r.console.plain, Outputs: map[string]string{}, Job: services{runner: r, scope: s, task: t, frame: f},
	}
	for name, value := range inputs.All() {
		input, found := workflow.FindInput(declared, name)
		if !found {
			return workflow.UnknownInput(t.Uses.Text, name, declared)
		}
		if input.Required && value.String() == "" {
			return fmt.Errorf("%s needs the input %q; give it a value under `with`", t.Uses.Text, name)
		}
		call.With[input.Name] = value.String()
	}
	if note := builtin.NoEffectNote(t.builtin.Inputs(), given); note != "" {
		call.Logf("%s", note)
	}
	err := t.builtin.Run(ctx, call)
	f.outputs = expr.Strings(call.Outputs).Object()
	return err
}

// services implements builtin.Job for one step.
type services struct {
	runner *runner
	scope  *scope
	task   *task
	frame  *frame
}

func (s services) Files() (*builtin.Files, error) { return s.runner.folders.open() }

func (s services) Annotate(annotation report.Annotation) { s.runner.console.annotate(annotation) }

func (s services) Mask(secret string) { s.runner.masks.Add(secret) }

func (s services) AddPath(dir string) { s.runner.addPath(dir) }

func (s services) HashFiles(patterns []string) (string, error) {
	contexts := expr.NewObject().Set("patterns", expr.String(strings.Join(patterns, "\n")))
	eval := workflow.NewEvaluator(expr.Env{Contexts: contexts, OpenWorkspace: s.runner.folders.openWorkspace})
	hash := eval.Text("hashing files", "${{ hashFiles(patterns) }}")
	return hash, eval.Err()
}

func (s services) LookPath(name string) (string, error) {
	return lookPath(name, s.runner.environment(s.frame)["PATH"])
}

func lookPath(name, pathList string) (string, error) {
	for _, dir := range filepath.SplitList(pathList) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return found, nil
		}
	}
	return "", fmt.Errorf("%s is not on the PATH", name)
}

func (s services) Output(ctx context.Context, argv ...string) (string, error) {
	r := s.runner
	var output answer
	err := r.spawn(ctx, argv, r.environment(s.frame), r.folders.abs(workspaceDir), &output, r.console.plain)
	return output.text.String(), err
}

func (s services) AfterSuccess(post func(ctx context.Context) error) {
	s.runner.leavePost(s.scope, s.task, "", func(life lifetime.Span, _ *frame) error { return post(life.Soft) })
}

// answer holds the output of a program that a step could have replaced, and so is bounded.
type answer struct{ text bytes.Buffer }

func (a *answer) Write(chunk []byte) (int, error) {
	if a.text.Len()+len(chunk) > int(limits.MiB) {
		return 0, errors.New("the program wrote more than 1 MiB")
	}
	return a.text.Write(chunk)
}
