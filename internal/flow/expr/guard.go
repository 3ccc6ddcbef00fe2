package expr

import (
	"fmt"
	"runtime/metrics"
	"time"

	"sluice.dev/sluice/internal/limits"
)

// guard is the context of one evaluation. gojq asks for Done before every
// instruction, so the guard can watch time and memory with no timer or goroutine.
type guard struct {
	limits    limits.Limits
	polls     int
	started   time.Time
	weighedAt time.Duration
	lowest    uint64
	err       error
}

const (
	pollsPerCheck = 8
	weighEvery    = time.Millisecond
	// heapPerData is how far the heap may grow during one evaluation, in units of DataLimit.
	heapPerData = 32
)

var closed = func() chan struct{} {
	channel := make(chan struct{})
	close(channel)
	return channel
}()

func newGuard(lim limits.Limits) *guard { return &guard{limits: lim} }

func (*guard) Deadline() (time.Time, bool) { return time.Time{}, false }

func (*guard) Value(any) any { return nil }

func (g *guard) Err() error { return g.err }

func (g *guard) Done() <-chan struct{} {
	if g.polls++; g.polls%pollsPerCheck == 0 && g.err == nil {
		g.err = g.check()
	}
	if g.err != nil {
		return closed
	}
	return nil
}

func (g *guard) check() error {
	if g.started.IsZero() {
		g.started = time.Now()
		return nil
	}
	elapsed := time.Since(g.started)
	if elapsed > g.limits.EvaluationTime {
		return limits.Exceeded("its running time", g.limits.EvaluationTime, limits.EvaluationTimeFlag)
	}
	if elapsed-g.weighedAt < weighEvery {
		return nil
	}
	g.weighedAt = elapsed
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	heap := sample[0].Value.Uint64()
	if g.lowest == 0 || heap < g.lowest {
		g.lowest = heap
	}
	// The heap is shared, and garbage lets it double before a collection, so
	// an evaluation is only blamed for growth beyond that.
	if allowed := heapPerData * uint64(DataLimit(g.limits)); heap > 2*g.lowest+allowed {
		limit := fmt.Sprintf("%v (%d times the largest request)", limits.Size(allowed), heapPerData*dataPerRequest)
		return &limits.ExceededError{What: "its memory", Limit: limit, Flag: limits.RequestSizeFlag}
	}
	return nil
}
