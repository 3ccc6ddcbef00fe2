//go:build cluster

package cluster_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/executor/pod"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

const hasOwner = `
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata: {name: has-owner}
spec:
  workflow: |
    jobs:
      check:
        outputs: {allow: "${{ steps.rule.outputs.allow }}"}
        steps:
          - {id: rule, uses: sluice/cel@v1, with: {rule: "object.metadata.labels.owner != 'nobody'"}}
`

// deployment is ready once check passes.
func deployment(owner, check string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, labels: {owner: %s}}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: %q
          command: [sh, -c, %q]
          readinessProbe: {exec: {command: [test, -e, /dev/shm/ready]}, periodSeconds: 1}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`, owner, images.job, check+" && touch /dev/shm/ready; sleep 3600")
}

func deliveryOf(repo remote, more, composition, timeout string) string {
	return fmt.Sprintf(`
apiVersion: sluice.dev/v1alpha1
kind: ProjectDelivery
metadata: {name: app}
spec:
  source: {repository: %q, pollInterval: 1s, continuous: {ref: refs/heads/main, debounce: 1ms}}
  %s
  stages:
    - name: production
      timeout: %s
      composition: {synthesizer: {name: manifests}, source: {path: deploy}, %s}
`, repo.url, more, timeout, composition)
}

func TestAnUnhealthyDeploymentIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, controlPlane := range map[string]func(*world) (*kubetest.Env, string){
		"by the cluster's controller": func(w *world) (*kubetest.Env, string) { return w.Env, "" },
		"by an embedded control plane": func(w *world) (*kubetest.Env, string) {
			_, file := w.asAccount("remote", "edit")
			content, err := os.ReadFile(file)
			testkit.Must(w.T, err)
			plane := w.cli.Up()
			plane.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "target"}, Data: map[string][]byte{"kubeconfig": content}})
			return plane.Env, ", cluster: {kubeconfigSecretRef: {name: target}}, targetNamespace: " + w.Namespace
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, repo := newWorld(t), newRemote(t)
			api, target := controlPlane(w)
			push := func(owner, check string) string {
				return repo.Commit("Change the app", testkit.Files{"deploy/app.yaml": deployment(owner, check)})
			}
			expectGood := func() {
				t.Helper()
				kubetest.Await(w.Env, "app", func(app *appsv1.Deployment) bool {
					return app.Labels["owner"] == "team" && strings.HasPrefix(app.Spec.Template.Spec.Containers[0].Command[2], "true") &&
						app.Status.ObservedGeneration == app.Generation && app.Status.Replicas == 1 && app.Status.ReadyReplicas == 1
				})
			}
			good, gates := push("team", "true"), "gates: [{workflowRef: has-owner}]"+target
			api.Apply(hasOwner + "---" + deliveryOf(repo, "", gates, "5m"))
			awaitRelease(api, good, v1.ReleaseSucceeded)
			expectGood()

			awaitRelease(api, push("nobody", "true"), v1.ReleaseDenied)
			expectGood()

			api.Apply(deliveryOf(repo, "", gates, "15s"))
			awaitRelease(api, push("team", "false"), v1.ReleaseRolledBack)
			expectGood()
			if w.Client.Get(t.Context(), w.Key(pod.PolicyName), &networkingv1.NetworkPolicy{}) == nil {
				t.Error("a built-in gate or synthesizer took a pod")
			}
		})
	}
}

func TestAJobPushesAnImageInWhichTheNextOneRuns(t *testing.T) {
	t.Parallel()
	w, repo := newWorld(t), newRemote(t)
	repo.Commit("Add the build", testkit.Files{"site/page": "packed\n", "build.yml": fmt.Sprintf(`
on: push
jobs:
  pack:
    runs-on: ubuntu-latest
    outputs: {image: "${{ steps.push.outputs.image }}"}
    steps:
      - uses: actions/checkout@v4
      - {id: push, uses: sluice/image@v1, with: {image: %q, base: %q, platform: linux/%s, files: "site:/site", insecure: true}}
  try:
    needs: pack
    runs-on: ubuntu-latest
    container: ${{ needs.pack.outputs.image }}
    steps: [{run: 'echo "found $(cat /site/page)"'}]
`, registry+"/"+w.Namespace+"/site", images.job, runtime.GOARCH)})
	w.Apply(fmt.Sprintf(`{apiVersion: sluice.dev/v1alpha1, kind: ProjectDelivery, metadata: {name: app},
		spec: {source: {repository: %q, continuous: {ref: refs/heads/main, debounce: 1ms}}, workflow: {path: build.yml}}}`, repo.url))
	if log := w.sluice("logs", "-f", "app"); !strings.Contains(log, "found packed") {
		t.Errorf("the build's log is\n%s", log)
	}
}

func TestASynthesizerRunsInItsImageWithItsOverridesAndNoNetwork(t *testing.T) {
	t.Parallel()
	w, repo := newWorld(t), newRemote(t)
	revision := repo.Commit("Add a renderer", testkit.Files{"deploy/render": `#!/bin/sh
sleep 3
echo '{"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": [
  {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made"}, "data": {"by": "'$FROM_IMAGE'"}}]}'`})
	ownImage := pushVariant(t, "synthesizer", "unused")
	w.Apply(fmt.Sprintf(`
apiVersion: sluice.dev/v1alpha1
kind: Synthesizer
metadata: {name: %[1]s}
spec:
  image: %[2]q
  command: [./render]
  podOverrides:
    labels: {team: a, sluice.dev/network: open}
    annotations: {note: b}
    resources: {limits: {memory: 123Mi}}
    affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, preference: {}}]}}
---
apiVersion: sluice.dev/v1alpha1
kind: Composition
metadata: {name: made}
spec: {synthesizer: {name: %[1]s}, source: {repository: %[3]q, revision: %[4]q, path: deploy}}
`, w.Namespace, ownImage, repo.url, revision))
	testkit.Eventually(t, func() error {
		if pods := w.pods(); len(pods) > 0 {
			p := pods[0]
			main := p.Spec.Containers[0]
			got := fmt.Sprintln(main.Image, p.Labels["team"], p.Labels[pod.NetworkLabel], p.Annotations["note"], main.Resources.Limits.Memory(),
				p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Weight, *p.Spec.AutomountServiceAccountToken)
			if want := ownImage + " a none b 123Mi 7 false\n"; got != want {
				t.Errorf("the pod has %q; want %q", got, want)
			}
			return nil
		}
		return fmt.Errorf("no pod; the Composition says %+v", kubetest.Get[v1.Composition](w.Env, "made").Status.Simplified)
	})
	kubetest.Await(w.Env, "made", func(made *corev1.ConfigMap) bool { return made.Data["by"] == "image" })
	if policy := kubetest.Get[networkingv1.NetworkPolicy](w.Env, pod.PolicyName); policy.Spec.PodSelector.MatchLabels[pod.NetworkLabel] != "none" || len(policy.Spec.PolicyTypes) != 2 {
		t.Errorf("the NetworkPolicy is %+v", policy.Spec)
	}
}

func TestFencedSaysWhetherAPolicyWithNoNetworkReallyHasNone(t *testing.T) {
	t.Parallel()
	w, seen := newWorld(t), newWitness(t)
	w.Apply(policyRun("try", "timeout 3 "+seen.pass("outside")+" || true"))
	kubetest.Await(w.Env, "try", func(run *v1.PolicyWorkflowRun) bool { return run.Status.Phase == v1.RunSucceeded })
	want := map[bool]string{true: "ProbePassed", false: "ProbeFailed"}[seen.count("outside") == 0]
	kubetest.Await(w.Env, "default", func(engine *v1.PolicyEngine) bool {
		fenced := meta.FindStatusCondition(engine.Status.Conditions, v1.EngineConditionFenced)
		return engine.Status.Ready && fenced != nil && fenced.Reason == want
	})
}

func TestATriggerWatchesWithTheTenantsRights(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Apply(hasOwner + `---
apiVersion: sluice.dev/v1alpha1
kind: PolicyTrigger
metadata: {name: accounts}
spec: {workflowRef: has-owner, source: {type: Resource, resource: {resource: serviceaccounts}}}
`)
	kubetest.Await(w.Env, "accounts", func(trigger *v1.PolicyTrigger) bool { return trigger.Status.Seen[v1.DefaultServiceAccount] != "" })
}

// policyRun is a run of one job, with a step for each script.
func policyRun(name string, scripts ...string) string {
	var steps []string
	for _, script := range scripts {
		steps = append(steps, fmt.Sprintf("{run: %q}", script))
	}
	return fmt.Sprintf(`
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflowRun
metadata: {name: %s}
spec:
  workflow: {jobs: {check: {outputs: {allow: "true"}, steps: [%s]}}}
`, name, strings.Join(steps, ", "))
}
