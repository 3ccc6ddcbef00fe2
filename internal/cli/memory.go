package cli

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"sluice.dev/sluice/internal/cli/ballast"
	"sluice.dev/sluice/internal/limits"
)

// returnMemoryWhenIdle gives the system what start-up or a burst of work left behind. By
// itself Go keeps twice what is in use, which is only worth having while there is work.
func returnMemoryWhenIdle(ctx context.Context) {
	const (
		interval = 2 * time.Second
		// idleAllocation is the most that is allocated in an interval with no work.
		idleAllocation = 8 * limits.MiB
		// A collection costs processor time, so it must gain enough, and not follow the last too soon.
		leastGain, leastPause = 8 * limits.MiB, 30 * time.Second
	)
	ballast.ShunHugePages()
	var tidy limits.Size
	var tidied time.Time
	for before := readMemory(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		now := readMemory()
		if now.allocated-before.allocated < idleAllocation && now.held > tidy+leastGain && time.Since(tidied) > leastPause {
			runtime.GC() // pooled buffers survive one collection
			debug.FreeOSMemory()
			tidy, tidied = readMemory().held, time.Now()
		}
		before, tidy = now, min(tidy, now.held)
	}
}

type memoryUse struct {
	// allocated counts from the start, and held is what the system has not got back.
	allocated, held limits.Size
}

func readMemory() memoryUse {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return memoryUse{allocated: limits.Size(samples[0].Value.Uint64()), held: limits.Size(samples[1].Value.Uint64() - samples[2].Value.Uint64())}
}
