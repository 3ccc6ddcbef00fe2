// Package measure reports a benchmark's figures with their spread, and fails
// the benchmark that misses its target.
package measure

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// Samples are repeated measurements of one figure.
type Samples []float64

// Add records a time, in milliseconds.
func (s *Samples) Add(took time.Duration) { *s = append(*s, took.Seconds()*1000) }

// Median is the middle sample, or the mean of the middle two.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Over divides each sample by the one taken in the same turn, so that a change
// in the machine's speed between turns cancels out.
func (s Samples) Over(others Samples) Samples {
	ratios := make(Samples, len(s))
	for turn := range s {
		ratios[turn] = s[turn] / others[turn]
	}
	return ratios
}

func (s Samples) String() string {
	if len(s) == 1 {
		return figure(s[0]) + " (one run)"
	}
	return fmt.Sprintf("%s (%s to %s over %d runs)", figure(s.Median()), figure(slices.Min(s)), figure(slices.Max(s)), len(s))
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// Report gives a figure that has no target, with its spread. The unit has no spaces, as in "kubectl-ms".
func Report(b *testing.B, unit string, samples Samples) {
	b.Helper()
	record(b, unit, samples)
	b.Logf("%s is %v", unit, samples) // a benchmark that fails prints no metrics
}

func record(b *testing.B, unit string, samples Samples) {
	b.ReportMetric(0, "ns/op") // an iteration holds both sides, so its time means nothing
	b.ReportMetric(samples.Median(), unit)
}

// AtMost reports a figure with its spread, and fails when the median is above the target.
func AtMost(b *testing.B, unit string, samples Samples, target float64) {
	b.Helper()
	judge(b, unit, samples, fmt.Sprint("at most ", target), samples.Median() <= target)
}

// AtLeast reports a figure with its spread, and fails when the median is below the target.
func AtLeast(b *testing.B, unit string, samples Samples, target float64) {
	b.Helper()
	judge(b, unit, samples, fmt.Sprint("at least ", target), samples.Median() >= target)
}

func judge(b *testing.B, unit string, samples Samples, target string, met bool) {
	b.Helper()
	record(b, unit, samples)
	if met {
		b.Logf("met: %s is %v; the target is %s", unit, samples, target)
	} else {
		b.Errorf("MISSED: %s is %v; the target is %s", unit, samples, target)
	}
}
