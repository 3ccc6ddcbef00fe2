package policy

import (
	"time"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/supervisor"
	"sluice.dev/sluice/internal/limits"
)

// engineLimits are an engine's limits with the defaults filled in. The
// supervisor has the defaults for console and outputs, so those may be zero.
type engineLimits struct {
	slots, queueDepth, processes, cacheEntries int
	console, outputs, memory, cacheSize        limits.Size
	ceiling                                    time.Duration
}

func limitsOf(engine *v1.PolicyEngine) engineLimits {
	given := engine.Spec.Limits
	return engineLimits{
		slots:        positiveOr(int(given.MaxConcurrentRuns), 4),
		queueDepth:   positiveOr(int(given.QueueDepth), 64),
		processes:    positiveOr(int(given.MaxProcesses), 512),
		cacheEntries: positiveOr(int(given.MaxCacheEntries), 512),
		console:      positiveOr(limits.Size(given.MaxConsoleBytes), 0),
		outputs:      positiveOr(limits.Size(given.MaxOutputBytes), 0),
		memory:       positiveOr(limits.Size(given.MaxMemoryBytes), 2*limits.GiB),
		cacheSize:    positiveOr(limits.Size(given.MaxCacheBytes), limits.GiB),
		ceiling:      supervisor.Seconds(given.ActiveDeadlineSeconds),
	}
}

func positiveOr[T int | limits.Size](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}

// shorter returns the smaller of two time limits, where one that is not positive is no limit.
func shorter(a, b time.Duration) time.Duration {
	if a <= 0 || b > 0 && b < a {
		return max(b, 0)
	}
	return a
}
