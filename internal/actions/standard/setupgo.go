package standard

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"sluice.dev/sluice/internal/actions/builtin"
)

// setupGo is actions/setup-go for the Go on the host's PATH.
type setupGo struct{ caches cacheStore }

func (setupGo) Inputs() []builtin.Input {
	return append(optional("go-version", "go-version-file", "check-latest", "architecture", "cache-dependency-path", "go-download-base-url"),
		builtin.Input{Name: "cache", Default: "true"}, builtin.Input{Name: "token", NoEffect: hostOnly})
}

func (s setupGo) Run(ctx context.Context, call *builtin.Call) error {
	useCache, cacheErr := call.Bool("cache")
	want, wantErr := wantedGo(call)
	if err := errors.Join(cacheErr, wantErr, checkHostOnly(call, "go-download-base-url")); err != nil {
		return err
	}
	if _, err := call.Job.LookPath("go"); err != nil {
		return fmt.Errorf("the host has no go on its PATH, and %s; install Go", hostOnly)
	}
	answer, err := call.Job.Output(ctx, "env", "GOTOOLCHAIN=local", "go", "env", "GOVERSION", "GOPATH", "GOMODCACHE", "GOCACHE")
	settings := strings.Split(strings.TrimSpace(answer), "\n")
	if err != nil || len(settings) != 4 {
		return errors.Join(errors.New("the host's go did not report its settings"), err)
	}
	have, _, _ := strings.Cut(strings.TrimPrefix(settings[0], "go"), " ")
	if want != "" && want != "stable" {
		if err := checkVersion("Go", have, want); err != nil {
			return err
		}
	}
	call.Logf("Using the host's Go %s", have)
	call.Outputs["go-version"] = have
	call.Job.AddPath(path.Join(settings[1], "bin"))
	if !useCache {
		return nil
	}
	return s.caches.keepDependencies(ctx, call, "setup-go-"+have, settings[2:], []string{"go.mod", "go.sum"})
}

func wantedGo(call *builtin.Call) (string, error) {
	file := call.With["go-version-file"]
	if want := call.With["go-version"]; want != "" || file == "" {
		return want, nil
	}
	content, err := readWorkspaceFile(call, "go-version-file")
	switch path.Base(file) {
	case "go.mod", "go.work":
		if least := valueAfter(content, "go"); least != "" {
			return ">=" + least, err // Go itself takes the line as a minimum
		}
		return "", err
	case ".tool-versions":
		return valueAfter(content, "golang", "go"), err
	default:
		return strings.TrimSpace(content), err
	}
}
