package machine

import (
	"math/rand/v2"
	"time"

	"sluice.dev/sluice/internal/flow/model"
	"sluice.dev/sluice/internal/flow/program"
)

// defaultRetry is for an action that names no policy, under autoRetries.
var defaultRetry = &program.Retry{Retry: &model.Retry{}, Attempts: 10, Factor: 2}

const (
	defaultDelay   = time.Second
	longestBackoff = 365 * 24 * time.Hour
)

// retry schedules another attempt, if the action's policy allows one for this failure.
func (f frame) retry(t *Task, action *model.Action, failure *Failure) bool {
	retryable := action.RetryRef != "" && anyNamed(f.flow, action.RetryableErrors, failure.matches)
	if f.flow.AutoRetries {
		// An expression gives the same answer every time.
		retryable = retryable || failure.Cause != BadData
	}
	if !retryable || failure.Cause == OverLimit || t.Phase == choosing || t.Phase == merging ||
		anyNamed(f.flow, action.NonRetryableErrors, failure.matches) {
		return false
	}
	policy := f.flow.Retry[action.RetryRef]
	if policy == nil {
		policy = defaultRetry
	}
	if t.Attempts+1 >= policy.Attempts {
		return false
	}
	backoff, wait, ok := f.backoff(t, policy)
	if !ok {
		return false
	}
	f.dropChild(t)
	f.note(f.run, failure)
	f.entry(f.run).Retries++
	t.Attempts, t.Backoff, t.Pause, t.Phase, t.Until = t.Attempts+1, backoff, f.after(wait), invoking, 0
	return true
}

// backoff returns the next delay of the series, and that delay with jitter.
func (f frame) backoff(t *Task, policy *program.Retry) (delay, wait time.Duration, ok bool) {
	data, scope := f.view(t)
	var lengths [3]time.Duration
	for i, duration := range []*model.Duration{policy.Delay, policy.Increment, policy.MaxDelay} {
		var err error
		if lengths[i], err = duration.Length(data, scope); err != nil {
			f.Warnings = append(f.Warnings, "the action is not retried: "+err.Error())
			return 0, 0, false
		}
	}
	first, increment, ceiling := lengths[0], lengths[1], lengths[2]
	if policy == defaultRetry {
		first = defaultDelay
	}
	if policy.MaxDelay == nil {
		ceiling = longestBackoff
	}
	next := float64(first)
	if t.Attempts > 0 {
		next = float64(t.Backoff)*policy.Factor + float64(increment)
	}
	next = min(next, float64(ceiling))
	spread := next*policy.JitterShare + float64(policy.JitterTime)
	return time.Duration(next), time.Duration(min(max(next+spread*(2*rand.Float64()-1), 0), float64(ceiling))), true
}
