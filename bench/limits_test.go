package bench

import (
	"testing"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit/limittest"
	"sluice.dev/sluice/internal/testkit/measure"
)

// BenchmarkLimits tries each limit at its default, in a process whose memory is capped. Times are those of the
// whole command or request. A gradual limit's refusal counts from where the work just under the limit ends.
func BenchmarkLimits(b *testing.B) {
	const memory = 4 * limits.GiB
	for _, trial := range limittest.Trials {
		b.Run(trial.Name, func(b *testing.B) {
			var under, over, refusal measure.Samples
			for b.Loop() {
				allowed, refused := trial.Under(b, trial.Default, memory), trial.Over(b, trial.Default, memory)
				under.Add(allowed)
				over.Add(refused)
				if trial.Gradual() {
					refused -= allowed
				}
				refusal.Add(refused)
			}
			measure.Report(b, "under-ms", under)
			measure.Report(b, "over-ms", over)
			measure.AtMost(b, "refusal-ms", refusal, 1000)
		})
	}
}
