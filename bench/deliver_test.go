package bench

import (
	"path/filepath"
	"testing"

	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

// BenchmarkDeliverFromCold times the README's command, whole process, with an empty data folder each time.
func BenchmarkDeliverFromCold(b *testing.B) {
	example := filepath.Join(testkit.Root(), "examples", "greeter")
	testkit.Binary(b, "cmd/sluice")
	for b.Loop() {
		sluicetest.New(b).Expect(0, []string{"deliver", example}, "Hello, World!")
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/delivery")
}
