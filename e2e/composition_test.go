package e2e

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

func TestEnoExamplesReachTheStateThatTheyDescribe(t *testing.T) {
	examples := testkit.Conformance(t, "manifests", "eno")
	testkit.Program(t, "sed")
	cli := sluicetest.New(t)
	plane := cli.Up()
	for _, example := range []string{"100-minimal-symphony", "101-patch", "102-delete-patch", "103-ignore-side-effects", "104-overrides"} {
		cli.Must("apply", "-f", examples+"/"+example+"/example.yaml")
	}
	hasData := func(name, key, value string) {
		t.Helper()
		kubetest.Await(plane.Env, name, func(c *corev1.ConfigMap) bool { return c.Data[key] == value })
	}
	ready := func(c *v1.Composition) bool { return kit.IsReady(c.Status.CommonStatus, c.Generation) }

	kubetest.Await(plane.Env, "basic-symphony-example", func(s *v1.Symphony) bool { return s.Status.Ready != nil })
	kubetest.Get[corev1.ConfigMap](plane.Env, "configmap-from-synth-1")
	kubetest.Get[corev1.ConfigMap](plane.Env, "configmap-from-synth-2")

	hasData("patch-example", "value", "Patched Value")
	kubetest.AwaitGone[corev1.ConfigMap](plane.Env, "delete-patch-example")

	hasData("overridden-config", "someKey", "overrideValue")
	kubetest.Edit(plane.Env, "overridden-config", func(c *corev1.ConfigMap) { c.Data["disableOverrides"] = "yes" })
	hasData("overridden-config", "someKey", "someVal")

	first := kubetest.Await(plane.Env, "ignore-side-effects-example", ready).Status.CurrentSynthesis.UUID
	input := kubetest.Edit(plane.Env, "ignore-side-effects-config", func(c *corev1.ConfigMap) { c.Data["replicas"] = "2" })
	after := kubetest.Await(plane.Env, "ignore-side-effects-example", func(c *v1.Composition) bool {
		return c.Status.InputRevisions[0].ResourceVersion == input.ResourceVersion
	})
	replicas := *kubetest.Get[appsv1.Deployment](plane.Env, "my-app").Spec.Replicas
	if !ready(after) || after.Status.CurrentSynthesis.UUID != first || replicas != 1 {
		t.Errorf("the input's change was not ignored: %d replicas, status %+v", replicas, after.Status)
	}
}
