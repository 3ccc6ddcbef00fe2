package symphony

import (
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
)

func TestRemovalsLandBeforeAdditionsAndVariationsWin(t *testing.T) {
	binding := func(key, name string) v1.Binding { return v1.Binding{Key: key, Resource: v1.BoundResource{Name: name}} }
	keys := func() map[string]string { return map[string]string{"old": "x", "foreign": "x"} }
	change := map[string]string{"old": "", "new": "x", "never-there": ""}
	got := steps(
		&v1.Composition{ObjectMeta: metav1.ObjectMeta{Labels: keys(), Annotations: keys()}},
		&v1.Symphony{Spec: v1.SymphonySpec{Bindings: []v1.Binding{binding("a", "shared"), binding("b", "shared")}}},
		v1.Variation{Labels: change, Annotations: change, Bindings: []v1.Binding{binding("b", "own")}})
	for i, want := range []map[string]string{{"foreign": "x"}, {"foreign": "x", "new": "x"}} {
		if !maps.Equal(got[i].Labels, want) || !maps.Equal(got[i].Annotations, want) {
			t.Errorf("step %d has %v and %v, want %v", i, got[i].Labels, got[i].Annotations, want)
		}
	}
	if want := []v1.Binding{binding("a", "shared"), binding("b", "own")}; !slices.Equal(got[1].Spec.Bindings, want) {
		t.Errorf("the bindings are %v, want %v", got[1].Spec.Bindings, want)
	}
}

func TestNamesOfDifferentSymphoniesDoNotCollide(t *testing.T) {
	named := func(name string) *v1.Symphony { return &v1.Symphony{ObjectMeta: metav1.ObjectMeta{Name: name}} }
	if name := compositionName(named("a-b"), "c"); name == compositionName(named("a"), "b-c") {
		t.Errorf("both are %s", name)
	}
}
