package release_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/release"
)

// historyOf reads one word for each Release, r1 first: a plan's name, then "!" if it
// was applied but not good, "-" if it was never applied, or ">r1" if it went back to r1.
func historyOf(words string) (release.History, *v1.Composition) {
	var history release.History
	composition := &v1.Composition{}
	rollout := func(digest string) v1.Rollout {
		composition.Status.Applied = &v1.AppliedPlan{Plan: v1.PlanSummary{PlanRef: v1.PlanRef{Digest: digest}}}
		return v1.Rollout{Plan: &composition.Status.Applied.Plan, AllowedTime: &metav1.MicroTime{}}
	}
	for i, word := range strings.Fields(words) {
		word, to, wentBack := strings.Cut(word, ">")
		stage := v1.StageStatus{Name: "live", Good: len(word) == 1}
		if !strings.HasSuffix(word, "-") {
			stage.Rollout = rollout(word[:1])
		}
		if wentBack {
			stage.Rollback = &v1.StageRollback{To: to, Rollout: rollout(fmt.Sprint("back", i))}
		}
		history = append(history, &v1.Release{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("r", i+1)}, Status: v1.ReleaseStatus{Stages: []v1.StageStatus{stage}}})
	}
	return history, composition
}

func TestRollbackTarget(t *testing.T) {
	for name, tc := range map[string]struct{ history, to, want string }{
		"is the Release before the live one":          {history: "a b c", want: "r2"},
		"passes over one that was never good":         {history: "a b! c", want: "r1"},
		"counts from what runs, not from the newest":  {history: "a b c-", want: "r1"},
		"is the last good one under an unproven plan": {history: "a b c!", want: "r2"},
		"passes over a retry of the same plan":        {history: "a b b", want: "r1"},
		"goes further back after a rollback":          {history: "a b c>r2", want: "r1"},
		"passes over one that was rolled back":        {history: "a b>r1 c", want: "r1"},
		"passes over one that a later one undid":      {history: "a b c->r1 d", want: "r1"},
		"may be named, even if it was rolled back":    {history: "a b>r1 c", to: "r2", want: "r2"},
		"is absent for a first Release":               {history: "a", want: "no earlier good Release"},
		"is absent at the end of the way back":        {history: "a b>r1", want: "no earlier good Release"},
		"must have been good":                         {history: "a b! c", to: "r2", want: "no plan that succeeded"},
		"is not the newest":                           {history: "a b>r1", to: "r2", want: "sluice retry"},
	} {
		t.Run(name, func(t *testing.T) {
			history, composition := historyOf(tc.history)
			target, err := history.RollbackTarget("live", composition, tc.to)
			if err == nil && target.Name != tc.want || err != nil && (len(tc.want) == 2 || !strings.Contains(err.Error(), tc.want)) {
				t.Errorf("got %v, %v; want %s", target, err, tc.want)
			}
		})
	}
}
