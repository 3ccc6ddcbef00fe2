//go:build cluster

package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/testkit/measure"
)

// timeUntil measures from the first create request to the watch event that shows the last object's end.
func (w *world) timeUntil(list client.ObjectList, names []string, manifest func(name string) string, ended func(client.Object) bool) time.Duration {
	events, err := w.Client.Watch(w.T.Context(), list, client.InNamespace(w.Namespace))
	testkit.Must(w.T, err)
	defer events.Stop()
	defer time.AfterFunc(2*testkit.Patience, events.Stop).Stop()
	began, left := time.Now(), slices.Clone(names)
	for _, name := range names {
		w.Apply(manifest(name))
	}
	for event := range events.ResultChan() {
		if object, ok := event.Object.(client.Object); ok && ended(object) {
			if left = slices.DeleteFunc(left, func(name string) bool { return name == object.GetName() }); len(left) == 0 {
				return time.Since(began)
			}
		}
	}
	w.T.Fatalf("%v did not succeed", left)
	return 0
}

// awaitNoPods keeps the removal of one side's pods out of the other side's time.
func (w *world) awaitNoPods() {
	testkit.Eventually(w.T, func() error {
		var pods corev1.PodList
		if testkit.Must(w.T, w.Client.List(w.T.Context(), &pods, client.InNamespace(w.Namespace), client.Limit(1))); len(pods.Items) > 0 {
			return fmt.Errorf("the pod %s is left", pods.Items[0].Name)
		}
		return nil
	})
}

func bareJob(name, script string) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - {name: main, image: %q, command: [bash, -c, %q], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
`, name, images.job, script)
}

// raceBareJobs takes turns between runs and as many bare Jobs, of the same image and commands.
func raceBareJobs(b *testing.B, atOnce int, steps ...string) {
	w := newWorld(b)
	// An engine's default is four runs at a time, and Jobs have no such limit.
	w.Apply(object("PolicyEngine", "default", fmt.Sprintf("limits: {maxConcurrentRuns: %d}", atOnce)))
	kubetest.Await(w.Env, "default", func(engine *v1.PolicyEngine) bool { return engine.Status.Ready })
	var jobs, runs measure.Samples
	for b.Loop() {
		var names []string
		for index := range atOnce {
			names = append(names, fmt.Sprintf("round-%d-%d", len(jobs), index))
		}
		jobs.Add(w.timeUntil(&batchv1.JobList{}, names, func(name string) string { return bareJob(name, strings.Join(steps, "; ")) },
			func(job client.Object) bool { return job.(*batchv1.Job).Status.CompletionTime != nil }))
		testkit.Must(b, w.Client.DeleteAllOf(b.Context(), &batchv1.Job{}, client.InNamespace(w.Namespace), client.PropagationPolicy(metav1.DeletePropagationBackground)))
		w.awaitNoPods()
		runs.Add(w.timeUntil(&v1.PolicyWorkflowRunList{}, names, func(name string) string { return policyRun(name, steps...) },
			func(run client.Object) bool { return run.(*v1.PolicyWorkflowRun).Status.Phase == v1.RunSucceeded }))
		w.awaitNoPods()
	}
	measure.Report(b, "jobs-ms", jobs)
	measure.Report(b, "runs-ms", runs)
	measure.AtMost(b, "runs/jobs", runs.Over(jobs), 1.25)
}

func BenchmarkOneStepInAPod(b *testing.B) { raceBareJobs(b, 1, "echo one") }

func BenchmarkThreeStepsInAPod(b *testing.B) {
	raceBareJobs(b, 1, "echo one", "echo two", "echo three")
}

func BenchmarkThirtyRunsAtOnce(b *testing.B) { raceBareJobs(b, 30, "echo one") }

// BenchmarkServerlessBuild measures from a workflow's creation to its pushed image.
func BenchmarkServerlessBuild(b *testing.B) {
	w := newWorld(b)
	build := func(name string) time.Duration {
		// It waits and has no database, so no pod starts and takes processor time from the next round.
		return w.timeUntil(&v1.ServerlessBuildList{}, []string{name}, func(name string) string { return waitingFlow(name, "prod", "") },
			func(build client.Object) bool {
				return kit.IsReady(build.(*v1.ServerlessBuild).Status.CommonStatus, build.GetGeneration())
			})
	}
	build("platform")
	var builds measure.Samples
	for b.Loop() {
		builds.Add(build(fmt.Sprint("round-", len(builds))))
	}
	measure.AtMost(b, "build-ms", builds, 1000)
}
