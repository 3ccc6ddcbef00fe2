//go:build cluster

package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// leader returns the pod that holds the lease.
func (w *world) leader() *corev1.Pod {
	var name string
	system := w.system()
	kubetest.Await(system, install.Name, func(lease *coordinationv1.Lease) (held bool) {
		name, _, held = strings.Cut(*lease.Spec.HolderIdentity, "_")
		return held
	})
	return kubetest.Get[corev1.Pod](system, name)
}

// killLeader sends SIGKILL to the process of the leader's container. Kubernetes
// itself always sends SIGTERM first, so it takes a pod that sees the node's processes.
func (w *world) killLeader() (killed *corev1.Pod) {
	killed, seen := w.leader(), newWitness(w.T)
	_, container, _ := strings.Cut(killed.Status.ContainerStatuses[0].ContainerID, "://")
	if container == "" {
		w.T.Fatalf("the leader has no container: %+v", killed.Status)
	}
	script := fmt.Sprintf("kill -KILL $(grep -ls %s /proc/[0-9]*/cgroup | cut -d/ -f3) && %s", container, seen.pass("killed"))
	killer := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "kill-leader-"}, Spec: corev1.PodSpec{
		HostPID: true, RestartPolicy: corev1.RestartPolicyNever, SecurityContext: killed.Spec.SecurityContext,
		Containers: []corev1.Container{{Name: "main", Image: images.job, Command: []string{"sh", "-c", script}}},
	}}
	w.Create(killer)
	seen.await("killed")
	testkit.Must(w.T, w.Client.Delete(w.T.Context(), killer))
	return killed
}

// crashLeader leaves the pod and its disk, in which the kubelet starts the controller again.
func (w *world) crashLeader() {
	const bySIGKILL = 128 + 9
	kubetest.Await(w.system(), w.killLeader().Name, func(p *corev1.Pod) bool {
		ended := p.Status.ContainerStatuses[0].LastTerminationState.Terminated
		return ended != nil && ended.ExitCode == bySIGKILL
	})
}

// loseLeader takes the pod and its disk too, as the loss of a node does, so that another replica must take over.
func (w *world) loseLeader() {
	lost, system := w.killLeader(), w.system()
	testkit.Must(w.T, w.Client.Delete(w.T.Context(), lost, client.GracePeriodSeconds(0)))
	stillHeld := func(lease *coordinationv1.Lease) bool {
		return strings.HasPrefix(*lease.Spec.HolderIdentity, lost.Name)
	}
	// Nobody gives the lease up, and the test need not wait the whole of it.
	kubetest.Edit(system, install.Name, func(lease *coordinationv1.Lease) {
		if stillHeld(lease) {
			lease.Spec.LeaseDurationSeconds = new(int32(1))
		}
	})
	kubetest.Await(system, install.Name, func(lease *coordinationv1.Lease) bool { return !stillHeld(lease) })
}

// twoJobs is a build whose second job passes the point "build", and then needs the first one's artifact and cache.
func twoJobs(seen *witness) string {
	return fmt.Sprintf(`
on: push
jobs:
  first:
    runs-on: ubuntu-latest
    steps:
      - run: printf 'first-%%s\n' said; printf '%%0200d\n' $(seq 400); echo parcel > sent; echo store > cached; %s
      - {uses: actions/upload-artifact@v4, with: {name: parcel, path: sent}}
      - {uses: actions/cache/save@v4, with: {key: one, path: cached}}
  second:
    needs: first
    runs-on: ubuntu-latest
    outputs: {got: "${{ steps.read.outputs.got }}"}
    steps:
      - run: printf 'second-%%s\n' said; %s
      - {uses: actions/download-artifact@v4, with: {name: parcel}}
      - {uses: actions/cache/restore@v4, with: {key: one, path: cached}}
      - {id: read, run: 'echo "got=$(cat sent)+$(cat cached)" | tee -a "$GITHUB_OUTPUT"'}
`, seen.pass("first"), seen.pass("build"))
}

// expectTwoJobsWhole checks a build of twoJobs that outlived the controller's pod. Its
// first line is too far back for the run's status and the job's record, so only the storage has it.
func (w *world) expectTwoJobsWhole(seen *witness) {
	w.T.Helper()
	seen.expectOnce("first", "build")
	log := w.sluice("logs", "app")
	for _, want := range []string{"first-said", "interrupted; attempt 2 begins", "second-said", "got=parcel+store"} {
		if !strings.Contains(log, want) {
			w.T.Errorf("no %q in the build's log:\n%s", want, strings.ReplaceAll(log, "0000000000", ""))
		}
	}
}

func TestKillingTheLeaderLosesNothingAndRepeatsNothing(t *testing.T) {
	w, repo, seen := newWorld(t), newRemote(t), newWitness(t, "build", "gate", "apply")
	revision := repo.Commit("Add the app", testkit.Files{
		"build.yml":       twoJobs(seen),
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
	}{{"build", w.loseLeader}, {"gate", w.crashLeader}, {"apply", w.loseLeader}} {
		seen.await(moment.point)
		moment.kill()
		seen.release(moment.point)
	}
	release := awaitRelease(w.Env, revision, v1.ReleaseSucceeded)

	w.expectTwoJobsWhole(seen)
	seen.expectOnce("gate", "apply")
	got, app := kubetest.Get[corev1.ConfigMap](w.Env, "later").Data["got"], kubetest.Get[appsv1.Deployment](w.Env, "app")
	if got != "parcel+store" || app.Generation != 1 || release.Spec.Sequence != 1 {
		t.Errorf("the output is %q, the Deployment's generation %d, and the Release's sequence %d", got, app.Generation, release.Spec.Sequence)
	}
	if followed := follower.Wait(); followed.Code != 0 || !strings.Contains(followed.Stdout, "got=parcel+store") {
		t.Errorf("following the build's log gave %v", followed)
	}
}
