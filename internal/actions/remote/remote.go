// Package remote fetches the repositories of actions and reusable workflows.
package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/actions/workflow"
	"sluice.dev/sluice/internal/source"
)

// Resolver serves one run. It resolves each reference once, so that a tag that
// moves during the run cannot give two jobs different code.
type Resolver struct {
	mirrors *source.Cache
	baseURL string

	mu      sync.Mutex
	commits map[string]string
}

// NewResolver returns a Resolver for the repositories below a base URL.
func NewResolver(mirrors *source.Cache, baseURL string) *Resolver {
	return &Resolver{mirrors: mirrors, baseURL: strings.TrimSuffix(baseURL, "/"), commits: map[string]string{}}
}

// Checkout writes the repository of a reference into dir.
func (r *Resolver) Checkout(ctx context.Context, uses workflow.Uses, dir string) error {
	mirror, commit, err := r.resolve(ctx, uses)
	if err == nil {
		_, err = mirror.Checkout(ctx, commit, dir, source.CheckoutOptions{})
	}
	return describe(uses, err)
}

// ReadFile returns the file that a reference names.
func (r *Resolver) ReadFile(ctx context.Context, uses workflow.Uses) ([]byte, error) {
	mirror, commit, err := r.resolve(ctx, uses)
	if err != nil {
		return nil, describe(uses, err)
	}
	content, err := mirror.ReadFile(ctx, commit, uses.Path)
	return content, describe(uses, err)
}

func describe(uses workflow.Uses, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fetching %s: %w", uses.Text, err)
}

func (r *Resolver) resolve(ctx context.Context, uses workflow.Uses) (*source.Mirror, string, error) {
	if r.baseURL == "" {
		return nil, "", errors.New("there is no server for remote actions; name one with --actions-url")
	}
	mirror, err := r.mirrors.Mirror(source.Remote{URL: r.baseURL + "/" + uses.Repository})
	if err != nil {
		return nil, "", err
	}
	key := uses.Repository + "@" + uses.Ref
	commit := r.pin(key, "")
	if commit == "" {
		if commit, err = mirror.Fetch(ctx, uses.Ref); err != nil {
			return nil, "", err
		}
	}
	return mirror, r.pin(key, commit), nil
}

// pin returns the commit that was recorded first for a key.
func (r *Resolver) pin(key, commit string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.commits[key] == "" && commit != "" {
		r.commits[key] = commit
	}
	return r.commits[key]
}

// Used lists what was resolved, by name.
func (r *Resolver) Used() []report.ActionUse {
	r.mu.Lock()
	defer r.mu.Unlock()
	var used []report.ActionUse
	for uses, commit := range r.commits {
		used = append(used, report.ActionUse{Uses: uses, Commit: commit})
	}
	slices.SortFunc(used, func(a, b report.ActionUse) int { return strings.Compare(a.Uses, b.Uses) })
	return used
}
