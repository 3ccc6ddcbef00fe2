package kit_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func TestARefusalByANamespaceThatIsBeingDeletedIsRetriedInSilence(t *testing.T) {
	env := kubetest.New(t)
	holder := &corev1.ConfigMap{ObjectMeta: env.Meta("holder")}
	holder.Finalizers = []string{"example.com/keep-the-namespace"}
	env.Create(holder)
	testkit.Must(t, env.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: env.Namespace}}))
	var refusal error
	testkit.Eventually(t, func() error {
		refusal = env.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace, GenerateName: "late-"}})
		if !apierrors.IsForbidden(refusal) {
			return fmt.Errorf("not refused yet: %w", refusal)
		}
		return nil
	})

	if result, err := kit.Result(0, fmt.Errorf("storing the plan: %w", refusal)); err != nil || result.RequeueAfter == 0 {
		t.Errorf("got %+v, %v", result, err)
	}
	if _, err := kit.Result(0, apierrors.NewForbidden(corev1.Resource("configmaps"), "late", nil)); err == nil {
		t.Error("a missing right is silent too")
	}
}
