//go:build cluster

package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func (w *world) system() *kubetest.Env { return kubetest.Connect(w.T, w.Config, install.Namespace) }

// leader returns the name of the pod that leads, once it is another than former.
func (w *world) leader(former string) (name string) {
	kubetest.Await(w.system(), install.Name, func(lease *coordinationv1.Lease) bool {
		var isReplica bool
		name, _, isReplica = strings.Cut(*lease.Spec.HolderIdentity, "_")
		return isReplica && name != former
	})
	return name
}

func (w *world) deleteLeader() {
	name := w.leader("")
	testkit.Must(w.T, w.Client.Delete(w.T.Context(), kubetest.Get[corev1.Pod](w.system(), name), client.GracePeriodSeconds(0)))
	w.leader(name)
}

// deposeLeader takes the lease away, upon which the leader must exit with no clean-up, as in a crash.
func (w *world) deposeLeader() {
	name := w.leader("")
	restarts := kubetest.Get[corev1.Pod](w.system(), name).Status.ContainerStatuses[0].RestartCount
	kubetest.Edit(w.system(), install.Name, func(lease *coordinationv1.Lease) {
		lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new("test"), new(int32(5))
	})
	kubetest.Await(w.system(), name, func(p *corev1.Pod) bool {
		status := p.Status.ContainerStatuses[0]
		ended := status.LastTerminationState.Terminated
		return status.RestartCount > restarts && ended != nil && strings.Contains(ended.Message, "lost its lease")
	})
	w.leader("")
}

func TestLosingTheLeaderLosesNothingAndRepeatsNothing(t *testing.T) {
	w, repo, seen := newWorld(t), newRemote(t), newWitness(t, "build", "gate", "apply")
	revision := repo.Commit("Add the app", testkit.Files{
		"build.yml": fmt.Sprintf(`
on: push
jobs:
  first:
    runs-on: ubuntu-latest
    steps: [{run: "echo first-said; echo parcel > file; %s"}, {uses: actions/upload-artifact@v4, with: {name: parcel, path: file}}]
  second:
    needs: first
    runs-on: ubuntu-latest
    outputs: {got: "${{ steps.read.outputs.got }}"}
    steps:
      - run: echo second-said; %s
      - {uses: actions/download-artifact@v4, with: {name: parcel}}
      - {id: read, run: 'echo "got=$(cat file)" | tee -a "$GITHUB_OUTPUT"'}
`, seen.pass("first"), seen.pass("build")),
		"deploy/app.yaml": deployment("team", seen.pass("apply")),
		"deploy/later.yaml": `
apiVersion: v1
kind: ConfigMap
metadata: {name: later, annotations: {sluice.dev/readiness-group: "1"}}
data: {got: $(sluice.outputs.second.got)}
`})
	w.Apply(fmt.Sprintf(`
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata: {name: slow}
spec:
  network: true
  workflow: {jobs: {check: {outputs: {allow: "true"}, steps: [{run: %q}]}}}
---`, seen.pass("gate")) + deliveryOf(repo, "workflow: {path: build.yml}", "gates: [{workflowRef: slow}]", "5m"))

	follower := w.cli.Start("logs", "-f", "app", "--kubeconfig", kubeconfig, "-n", w.Namespace)
	for _, moment := range []struct {
		point string
		kill  func()
	}{{"build", w.deposeLeader}, {"gate", w.deleteLeader}, {"apply", w.deleteLeader}} {
		seen.await(moment.point)
		moment.kill()
		seen.release(moment.point)
	}
	release := awaitRelease(w.Env, revision, v1.ReleaseSucceeded)

	for _, point := range []string{"first", "build", "gate", "apply"} {
		if count := seen.count(point); count != 1 {
			t.Errorf("%s ran %d times", point, count)
		}
	}
	got, app := kubetest.Get[corev1.ConfigMap](w.Env, "later").Data["got"], kubetest.Get[appsv1.Deployment](w.Env, "app")
	if got != "parcel" || app.Generation != 1 || release.Spec.Sequence != 1 {
		t.Errorf("the output is %q, the Deployment's generation %d, and the Release's sequence %d", got, app.Generation, release.Spec.Sequence)
	}
	if followed := follower.Wait(); followed.Code != 0 || !strings.Contains(followed.Stdout, "got=parcel") {
		t.Errorf("following the build's log gave %v", followed)
	}
	// The status has only the last attempt's log, so the first one's must come from the volume.
	if log := w.sluice("logs", "app", "-o", "json"); !strings.Contains(log, `"attempt":1`) || !strings.Contains(log, "first-said") || !strings.Contains(log, "second-said") {
		t.Errorf("the build's log is\n%s", log)
	}
}
