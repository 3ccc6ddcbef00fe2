package composition

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func (w *world) awaitVariations(count int) map[string]v1.Composition {
	w.t.Helper()
	var list v1.CompositionList
	testkit.Eventually(w.t, func() error {
		if err := w.Client.List(w.t.Context(), &list, client.InNamespace(w.Namespace)); err != nil || len(list.Items) == count {
			return err
		}
		return fmt.Errorf("there are %d Compositions, want %d", len(list.Items), count)
	})
	bySuffix := map[string]v1.Composition{}
	for _, composition := range list.Items {
		bySuffix[strings.TrimPrefix(composition.Spec.Synthesizer.Name, w.Namespace+"-")] = composition
	}
	return bySuffix
}

func TestSymphonyKeepsOneCompositionForEachVariation(t *testing.T) {
	w := newWorld(t)
	variation := func(name string, annotations ...string) v1.Variation {
		w.Create(&v1.Synthesizer{ObjectMeta: w.Meta(w.Namespace + "-" + name), Spec: v1.SynthesizerSpec{
			Command: []string{"bash", "-c", printing(configMap(name, "$A $B", annotations...))}, ExecTimeout: "2m",
		}})
		return v1.Variation{Synthesizer: v1.SynthesizerRef{Name: w.Namespace + "-" + name}}
	}
	base, top := variation("base", "sluice.dev/readiness", whenReady), variation("top", "sluice.dev/deletion-strategy", "foreground")
	top.DependsOn = []v1.VariationDependency{{Synthesizer: base.Synthesizer.Name}}
	top.SynthesisEnv = []v1.SynthesisEnvVar{{Name: "B", Value: "own"}}
	w.Create(&v1.Symphony{ObjectMeta: w.Meta("all"), Spec: v1.SymphonySpec{
		SynthesisEnv: []v1.SynthesisEnvVar{{Name: "A", Value: "shared"}, {Name: "B", Value: "shared"}},
		Variations:   []v1.Variation{base, top, variation("extra"), {Synthesizer: v1.SynthesizerRef{Name: "absent"}, Optional: true}},
	}})
	w.awaitValue("base", "shared shared")
	w.awaitDependency(w.awaitVariations(4)["top"].Name, v1.WaitingOnDependencies, v1.DependencyNotReady)
	if status := kubetest.Get[v1.Symphony](w.Env, "all").Status; status.Synthesized != nil || status.Ready != nil {
		t.Errorf("the status is %+v", status)
	}
	w.set("base", "ready", "")
	ready := kubetest.Await(w.Env, "all", func(s *v1.Symphony) bool { return kit.IsReady(s.Status.CommonStatus, s.Generation) })
	w.expectValue("top", "shared own")
	if status := ready.Status; status.Synthesized == nil || status.Reconciled == nil || status.Ready == nil || status.Ready.Before(status.Synthesized) {
		t.Errorf("the status is %+v", status)
	}

	w.restart()
	kubetest.Edit(w.Env, "all", func(s *v1.Symphony) { s.Spec.Variations = s.Spec.Variations[:2] })
	w.awaitVariations(2)
	w.expectAbsent("extra")

	w.setFinalizers("top", "example.com/hold")
	w.delete(ready)
	kubetest.AwaitGone[v1.Symphony](w.Env, "all")
	kubetest.Await(w.Env, "top", func(c *corev1.ConfigMap) bool { return c.DeletionTimestamp != nil })
	w.setFinalizers("top")
	w.awaitVariations(0)
	w.expectAbsent("base")
}
