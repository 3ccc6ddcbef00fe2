package bench

import (
	"path/filepath"
	"testing"
	"time"

	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/measure"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

// BenchmarkDeliverFromCold times the README's command, whole process, with an empty data folder each time.
func BenchmarkDeliverFromCold(b *testing.B) {
	example := filepath.Join(testkit.Root(), "examples", "greeter")
	testkit.Binary(b, "cmd/sluice")
	var times measure.Samples
	for b.Loop() {
		start := time.Now()
		sluicetest.New(b).Expect(0, []string{"deliver", example}, "Hello, World!")
		times.Add(time.Since(start))
	}
	measure.AtMost(b, "ms", times, 8000)
}
