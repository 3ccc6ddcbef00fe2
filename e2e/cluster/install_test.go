//go:build cluster

package cluster_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func TestUninstallLeavesWhatWasDeliveredAndAnInstallCarriesOn(t *testing.T) {
	w, repo := newWorld(t), newRemote(t)
	push := func(value string) string {
		return repo.Commit("Set the value", testkit.Files{"deploy/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {value: " + value + "}\n"})
	}
	first := push("first")
	w.Apply(deliveryOf(repo, "", "", "5m"))
	awaitRelease(w.Env, first, v1.ReleaseSucceeded)

	w.cli.Must("uninstall", "--kubeconfig", kubeconfig)
	err := w.Client.Get(t.Context(), w.system().Key(install.Name), &appsv1.Deployment{})
	if left := w.controllerPods(t.Context()); len(left) > 0 || !apierrors.IsNotFound(err) {
		t.Errorf("%d controller pods are left, and the Deployment gives %v", len(left), err)
	}
	if delivered := kubetest.Get[corev1.ConfigMap](w.Env, "app"); delivered.DeletionTimestamp != nil {
		t.Error("the delivered ConfigMap is going")
	}
	second := push("second")
	w.install()
	awaitRelease(w.Env, second, v1.ReleaseSucceeded)
}

func TestTheControllerGivesMetricsAndStructuredLogs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	config, _ := w.asAccount("scraper", "view")
	w.Apply(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-metrics-reader}
subjects: [{kind: ServiceAccount, name: scraper, namespace: %[1]s}]
---`, w.Namespace) + policyRun("counted", "true"))
	kubetest.Await(w.Env, "counted", func(run *v1.PolicyWorkflowRun) bool { return run.Status.Phase == v1.RunSucceeded })
	leader := kubetest.Get[corev1.Pod](w.system(), w.leader(""))

	// The API server's proxy drops credentials, so a pod asks, as Prometheus would.
	w.Apply(fmt.Sprintf(`
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata: {name: scrape}
spec:
  network: true
  workflow: {jobs: {scrape: {outputs: {allow: "true"}, steps: [{run: %q}]}}}
`, fmt.Sprintf("wget -q -O- --header 'Authorization: Bearer %s' %s:%d/metrics | grep -E '^(sluice_|controller_runtime_reconcile_total)'", config.BearerToken, leader.Status.PodIP, install.Port)))
	w.Create(&v1.PolicyWorkflowRun{ObjectMeta: w.Meta("scrape"), Spec: v1.PolicyWorkflowRunSpec{WorkflowRef: "scrape"}})
	metrics := w.sluice("logs", "-f", "run/scrape")
	for _, want := range []string{
		"sluice_leader 1", `sluice_pods_total{reason="Reported"}`, "controller_runtime_reconcile_total{",
		`sluice_objects{kind="PolicyWorkflowRun",namespace="` + w.Namespace + `",phase="Succeeded"} 1`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %s in\n%s", want, metrics)
		}
	}

	log, err := w.core.CoreV1().Pods(install.Namespace).GetLogs(leader.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
	testkit.Must(t, err)
	for line := range strings.Lines(string(log)) {
		var entry struct{ Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Msg == "" {
			t.Errorf("not a structured line: %s", line)
		}
		if strings.Contains(line, `User \"system:serviceaccount:`+install.Namespace) {
			t.Errorf("the controller lacks a right: %s", line)
		}
	}
}
