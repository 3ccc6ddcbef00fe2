// Package concurrency holds concurrency groups: in each, one member runs and the others wait in order.
package concurrency

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// maxWaiting is GitHub's limit on a group's queue.
const maxWaiting = 100

// Groups is the groups of one process. Its zero value is ready for use.
type Groups struct {
	mu     sync.Mutex
	groups map[groupKey]*group
}

type groupKey struct{ scope, name string }

type group struct {
	running *member
	waiting []*member
}

type member struct {
	cancel   context.CancelCauseFunc
	admitted chan struct{}
}

// Claim asks for a place in a group.
type Claim struct {
	// Scope keeps the groups of different projects apart.
	Scope string
	// Group is compared without regard to case.
	Group            string
	CancelInProgress bool
	// Queues makes the claim wait behind those that already do, instead of replacing them.
	Queues bool
	// Waiting, if set, is called when the claim cannot be met at once.
	Waiting func()
}

// Enter waits for the claim's turn. The context that it returns ends, with a
// cause, when a newer claim takes over, which may be before its turn came,
// or when the queue is full.
// The caller must call leave in either case.
func (g *Groups) Enter(ctx context.Context, claim Claim) (_ context.Context, leave func()) {
	if ctx.Err() != nil {
		return ctx, func() {} // work that is already cancelled must not displace any other
	}
	ctx, cancel := context.WithCancelCause(ctx)
	key := groupKey{claim.Scope, strings.ToLower(claim.Group)}
	self := &member{cancel: cancel, admitted: make(chan struct{})}
	if !g.join(key, self, claim) {
		if claim.Waiting != nil && ctx.Err() == nil {
			claim.Waiting()
		}
		select {
		case <-self.admitted:
		case <-ctx.Done():
		}
	}
	return ctx, func() {
		g.leave(key, self)
		cancel(nil)
	}
}

func (g *Groups) join(key groupKey, self *member, claim Claim) (admitted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	current := g.groups[key]
	if current == nil {
		if g.groups == nil {
			g.groups = map[groupKey]*group{}
		}
		g.groups[key] = &group{running: self}
		return true
	}
	replaced := fmt.Errorf("newer work in concurrency group %q took its place", claim.Group)
	if !claim.Queues {
		for _, earlier := range current.waiting {
			earlier.cancel(replaced)
		}
		current.waiting = nil
	}
	if len(current.waiting) >= maxWaiting {
		self.cancel(fmt.Errorf("the queue of concurrency group %q is full, with %d waiting", claim.Group, maxWaiting))
		return false
	}
	if claim.CancelInProgress {
		current.running.cancel(replaced)
	}
	current.waiting = append(current.waiting, self)
	return false
}

func (g *Groups) leave(key groupKey, self *member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch current := g.groups[key]; {
	case current == nil:
	case current.running != self:
		current.waiting = slices.DeleteFunc(current.waiting, func(other *member) bool { return other == self })
	case len(current.waiting) == 0:
		delete(g.groups, key)
	default:
		current.running, current.waiting = current.waiting[0], current.waiting[1:]
		close(current.running.admitted)
	}
}
