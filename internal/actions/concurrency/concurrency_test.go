package concurrency

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestAGroupNeverRunsTwoAndNeverStaysLocked(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var groups Groups
		var inside atomic.Int32
		var members sync.WaitGroup
		for range 12 {
			claim, givesUp := Claim{Group: []string{"g", "G"}[random.IntN(2)], CancelInProgress: random.IntN(3) == 0}, random.IntN(4) == 0
			claim.Queues = !claim.CancelInProgress && random.IntN(2) == 0
			members.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if givesUp {
					claim.Waiting = cancel
				}
				ctx, leave := groups.Enter(ctx, claim)
				defer leave()
				if ctx.Err() == nil {
					if inside.Add(1) > 1 {
						t.Errorf("seed %d: two members ran at once", seed)
					}
					runtime.Gosched()
					inside.Add(-1)
				}
			})
		}
		members.Wait()
		if len(groups.groups) > 0 {
			t.Fatalf("seed %d: the group outlived its members", seed)
		}
	}
}

func TestAQueueAdmitsInOrderAndTurnsAwayWhatDoesNotFit(t *testing.T) {
	var groups Groups
	var members sync.WaitGroup
	var order []int
	_, leave := groups.Enter(t.Context(), Claim{Group: "g"})
	for number := range maxWaiting {
		queued := make(chan struct{})
		members.Go(func() {
			ctx, leave := groups.Enter(t.Context(), Claim{Group: "g", Queues: true, Waiting: func() { close(queued) }})
			defer leave()
			if ctx.Err() == nil {
				order = append(order, number)
			}
		})
		<-queued
	}
	extra, leaveExtra := groups.Enter(t.Context(), Claim{Group: "g", Queues: true})
	if cause := context.Cause(extra); cause == nil || !strings.Contains(cause.Error(), "is full") {
		t.Errorf("a claim past the limit ended with %v", cause)
	}
	leaveExtra()
	leave()
	members.Wait()
	if len(order) != maxWaiting || !slices.IsSorted(order) {
		t.Errorf("admitted %v, want all in order", order)
	}
}
