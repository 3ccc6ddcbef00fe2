package kit_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

func TestAConditionKeepsItsTimeUntilItsTruthChanges(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	var status v1.CommonStatus
	kit.Observe(&status, 1, noon).NotReady("Waiting", "one")
	kit.Observe(&status, 2, noon.Add(time.Hour)).NotReady("Waiting", "two")
	if got := status.Conditions[0]; !got.LastTransitionTime.Time.Equal(noon) || got.Message != "two" || got.ObservedGeneration != 2 {
		t.Errorf("got %+v", got)
	}
	kit.Observe(&status, 2, noon.Add(2*time.Hour)).Ready("Done", "")
	if !kit.IsReady(status, 2) || kit.IsReady(status, 3) || status.Conditions[0].LastTransitionTime.Time.Equal(noon) {
		t.Errorf("got %+v", status)
	}
}

func TestCutsFallOnCharacterBoundaries(t *testing.T) {
	for limit := range 12 {
		if got := kit.Truncate("ñññññññ", limit); len(got) > limit || !utf8.ValidString(got) {
			t.Errorf("limit %d: got %q", limit, got)
		}
	}
}

func TestLongNamesGiveValidAndDistinctLabels(t *testing.T) {
	long := strings.Repeat("a.", 60)
	first, second := kit.LabelValue(long+"x"), kit.LabelValue(long+"y")
	if problems := validation.IsValidLabelValue(first); len(problems) > 0 || first == second {
		t.Errorf("got %q and %q: %v", first, second, problems)
	}
}
