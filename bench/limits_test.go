package bench

import (
	"testing"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit/limittest"
	"sluice.dev/sluice/internal/testkit/measure"
)

// BenchmarkLimits tries each limit at its default, in a process whose memory is capped. Times are those of the whole command or request.
func BenchmarkLimits(b *testing.B) {
	const memory = 4 * limits.GiB
	for _, trial := range limittest.Trials {
		b.Run(trial.Name, func(b *testing.B) {
			var under, over measure.Samples
			under.Add(trial.Under(b, trial.Default, memory))
			for b.Loop() {
				over.Add(trial.Over(b, trial.Default, memory))
			}
			measure.Report(b, "under-ms", under)
			measure.AtMost(b, "refused-ms", over, 1000)
		})
	}
}
