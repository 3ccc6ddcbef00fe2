// Package lifetime models cancellation in two stages, which is what lets
// `if: always()` work run after a cancellation, but not for ever.
package lifetime

import (
	"context"
	"time"
)

// Span is the life of a run, a job or a composite action.
type Span struct {
	// Soft ends when the work is cancelled.
	Soft context.Context
	// Hard ends when even clean-up must stop. Soft never outlives it.
	Hard context.Context
}

// New returns a span that is cancelled with ctx, and stopped after a time for
// clean-up or when abort ends. stop ends both stages at once, and must be called.
func New(ctx, abort context.Context, cleanup time.Duration) (span Span, stop context.CancelCauseFunc) {
	hard, stopHard := context.WithCancelCause(abort)
	soft, stopSoft := context.WithCancelCause(ctx)
	context.AfterFunc(hard, func() { stopSoft(context.Cause(hard)) })
	go func() {
		<-soft.Done()
		select {
		case <-time.After(cleanup):
			stopHard(context.Cause(soft))
		case <-hard.Done():
		}
	}()
	span = Span{Soft: soft, Hard: hard}
	if cleanup <= 0 {
		span.Hard = soft // so that no clean-up can start between the two
	}
	return span, func(cause error) {
		stopSoft(cause)
		stopHard(cause)
	}
}

// Cancelled reports whether the first stage has ended.
func (s Span) Cancelled() bool { return s.Soft.Err() != nil || s.Hard.Err() != nil }

// Child returns the span of a part of the work. A part that survives
// cancellation ends only when clean-up must.
func (s Span) Child(survives bool) Span {
	if survives {
		s.Soft = s.Hard
	}
	return s
}

// WithTimeout ends both stages after a time.
func (s Span) WithTimeout(timeout time.Duration, cause error) (Span, context.CancelFunc) {
	hard, stopHard := context.WithTimeoutCause(s.Hard, timeout, cause)
	soft, stopSoft := context.WithTimeoutCause(s.Soft, timeout, cause)
	return Span{Soft: soft, Hard: hard}, func() {
		stopSoft()
		stopHard()
	}
}

// Cause says why a cancelled span ended.
func (s Span) Cause() error {
	if cause := context.Cause(s.Soft); cause != nil {
		return cause
	}
	return context.Cause(s.Hard)
}
