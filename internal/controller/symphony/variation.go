package symphony

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

// compositionName is fixed, so that a stale cache cannot lead to a second
// Composition. The hash keeps "a-b" with "c" apart from "a" with "b-c".
func compositionName(symphony *v1.Symphony, synthesizer string) string {
	sum := sha256.Sum256([]byte(symphony.Name + "/" + synthesizer))
	return kit.Shorten(fmt.Sprintf("%s-%s-%x", symphony.Name, synthesizer, sum[:3]), validation.DNS1123SubdomainMaxLength)
}

// steps returns the Composition after the variation's removals, and after all
// of it. They are written apart, so that no reader sees a key that is being
// removed together with the one that takes its place.
func steps(existing *v1.Composition, symphony *v1.Symphony, variation v1.Variation) [2]*v1.Composition {
	removed := existing.DeepCopy()
	maps.DeleteFunc(removed.Labels, emptyIn(variation.Labels))
	maps.DeleteFunc(removed.Annotations, emptyIn(variation.Annotations))

	whole := removed.DeepCopy()
	whole.Labels, whole.Annotations = withValues(whole.Labels, variation.Labels), withValues(whole.Annotations, variation.Annotations)
	whole.Spec.Synthesizer = variation.Synthesizer
	whole.Spec.Bindings = overlay(symphony.Spec.Bindings, variation.Bindings, func(b v1.Binding) string { return b.Key })
	whole.Spec.SynthesisEnv = overlay(symphony.Spec.SynthesisEnv, variation.SynthesisEnv, func(v v1.SynthesisEnvVar) string { return v.Name })
	whole.Spec.DependsOn = nil
	for _, dependency := range variation.DependsOn {
		whole.Spec.DependsOn = append(whole.Spec.DependsOn, v1.CompositionDependency{Name: compositionName(symphony, dependency.Synthesizer)})
	}
	return [2]*v1.Composition{removed, whole}
}

func emptyIn(wanted map[string]string) func(key, value string) bool {
	return func(key, _ string) bool {
		value, named := wanted[key]
		return named && value == ""
	}
}

func withValues(existing, wanted map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, existing)
	maps.Copy(merged, wanted)
	maps.DeleteFunc(merged, emptyIn(wanted))
	return merged
}

func overlay[T any](shared, own []T, keyOf func(T) string) []T {
	kept := slices.DeleteFunc(slices.Clone(shared), func(entry T) bool {
		return slices.ContainsFunc(own, func(other T) bool { return keyOf(other) == keyOf(entry) })
	})
	return append(kept, own...)
}

// rollUp sets the status from the Compositions that are not optional.
func rollUp(symphony *v1.Symphony, required []*v1.Composition, failure error, now time.Time) {
	status := &symphony.Status
	status.Synthesized = latest(required, status.Synthesized, now, func(s *v1.Synthesis) *metav1.MicroTime { return s.Synthesized })
	status.Reconciled = latest(required, status.Reconciled, now, func(s *v1.Synthesis) *metav1.MicroTime { return s.Reconciled })
	status.Ready = latest(required, status.Ready, now, func(s *v1.Synthesis) *metav1.MicroTime { return s.Ready })
	conditions := kit.Observe(&status.CommonStatus, symphony.Generation, now)
	if failure != nil {
		conditions.NotReady("Failed", failure.Error())
		return
	}
	for _, composition := range required {
		if !kit.IsReady(composition.Status.CommonStatus, composition.Generation) {
			conditions.NotReady("NotReady", describe(composition))
			return
		}
	}
	conditions.Ready("Ready", "every required variation is ready")
}

func describe(composition *v1.Composition) string {
	summary := composition.Status.Simplified
	if composition.Status.ObservedGeneration != composition.Generation {
		summary = v1.SimplifiedStatus{Status: v1.CompositionPendingSynthesis}
	}
	text := fmt.Sprintf("Composition %s is %s", composition.Name, summary.Status)
	if summary.Error != "" {
		text += ": " + summary.Error
	}
	return text
}

// latest is the last moment at which a Composition got so far, or nil while one has not.
func latest(required []*v1.Composition, before *metav1.MicroTime, now time.Time, moment func(*v1.Synthesis) *metav1.MicroTime) *metav1.MicroTime {
	if len(required) == 0 {
		return cmp.Or(before, new(metav1.NewMicroTime(now)))
	}
	var last *metav1.MicroTime
	for _, composition := range required {
		synthesis := composition.SynthesisOfSpec()
		if synthesis == nil || composition.DeletionTimestamp != nil || moment(synthesis) == nil {
			return nil
		}
		if last == nil || last.Before(moment(synthesis)) {
			last = moment(synthesis)
		}
	}
	return last
}
