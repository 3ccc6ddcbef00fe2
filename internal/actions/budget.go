package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/limits"
)

// The defaults of what runs may store.
const (
	DefaultCacheSize    = 10 * limits.GiB
	defaultArtifactSize = 10 * limits.GiB

	artifactSizeFlag limits.Flag = "max-artifact-size"
)

// CacheBudget is what the caches of one scope may hold. Past it the oldest entries go.
type CacheBudget struct {
	// Size is DefaultCacheSize when zero, and Entries has no bound then.
	Size    limits.Size
	Entries int
}

// budgetedCaches keeps a scope within its budget. Jobs in pods store through it too.
type budgetedCaches struct {
	blob.Store
	dir    string
	budget CacheBudget
}

func newBudgetedCaches(store blob.Store, dir string, budget CacheBudget) *budgetedCaches {
	return &budgetedCaches{Store: store, dir: dir, budget: CacheBudget{cmp.Or(budget.Size, DefaultCacheSize), cmp.Or(budget.Entries, math.MaxInt)}}
}

// Put refuses an entry that would push out all the others and then itself.
func (c *budgetedCaches) Put(ctx context.Context, key string, content io.Reader) error {
	room := c.budget.Size
	err := c.Store.Put(ctx, key, chargedReader{content, func(size limits.Size) error {
		if room -= size; room < 0 {
			return fmt.Errorf("the entry is over the budget of %v for all the caches of its workflow; cache fewer files, or raise the budget", c.budget.Size)
		}
		return nil
	}})
	if err != nil {
		return cause(err)
	}
	return c.evict(ctx)
}

func (c *budgetedCaches) evict(ctx context.Context) error {
	entries, err := c.List(ctx, c.dir)
	slices.SortFunc(entries, func(a, b blob.Info) int { return b.Modified.Compare(a.Modified) })
	room := c.budget.Size
	for newer, entry := range entries {
		if room -= limits.Size(entry.Size); room < 0 || newer >= c.budget.Entries {
			err = errors.Join(err, c.Delete(ctx, entry.Key))
		}
	}
	return err
}

// limitedArtifacts bounds what the jobs of one run upload together, also while they do so at once.
type limitedArtifacts struct {
	blob.Store
	limit limits.Size

	mu sync.Mutex
	// total counts the stored artifacts, whose sizes are in stored, and the uploads under way.
	total  limits.Size
	stored map[string]limits.Size
}

func newLimitedArtifacts(store blob.Store, limit limits.Size) *limitedArtifacts {
	return &limitedArtifacts{Store: store, limit: limit, stored: map[string]limits.Size{}}
}

func (a *limitedArtifacts) Put(ctx context.Context, key string, content io.Reader) error {
	var taken limits.Size
	err := a.Store.Put(ctx, key, chargedReader{content, func(size limits.Size) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if taken, a.total = taken+size, a.total+size; a.total-a.stored[key] > a.limit {
			return limits.Exceeded("the size of the run's artifacts", a.limit, artifactSizeFlag)
		}
		return nil
	}})
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		a.total -= taken
		return cause(err)
	}
	a.total, a.stored[key] = a.total-a.stored[key], taken
	return nil
}

// chargedReader asks for room for all that is read.
type chargedReader struct {
	io.Reader
	charge func(limits.Size) error
}

func (r chargedReader) Read(into []byte) (int, error) {
	count, err := r.Reader.Read(into)
	if refusal := r.charge(limits.Size(count)); refusal != nil {
		return 0, noRoom{refusal}
	}
	return count, err
}

// noRoom carries a refusal through a store.
type noRoom struct{ error }

// cause drops what a store added to a refusal: its key means nothing to a user.
func cause(err error) error {
	if refusal, found := errors.AsType[noRoom](err); found {
		return refusal.error
	}
	return err
}
