//go:build cluster

package cluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
)

// timeUntil measures from the create request to the watch event that shows the end.
func (w *world) timeUntil(list client.ObjectList, name, manifest string, ended func(client.Object) bool) time.Duration {
	events, err := w.Client.Watch(w.T.Context(), list, client.InNamespace(w.Namespace), client.MatchingFields{"metadata.name": name})
	testkit.Must(w.T, err)
	defer events.Stop()
	defer time.AfterFunc(testkit.Patience, events.Stop).Stop()
	began := time.Now()
	w.Apply(manifest)
	for event := range events.ResultChan() {
		if object, ok := event.Object.(client.Object); ok && ended(object) {
			return time.Since(began)
		}
	}
	w.T.Fatalf("%s did not succeed", name)
	return 0
}

// BenchmarkOneStepInAPod takes turns with a bare Job of the same image and command, and compares the medians.
func BenchmarkOneStepInAPod(b *testing.B) {
	const target = 1.25
	w := newWorld(b)
	var jobs, runs []time.Duration
	for b.Loop() {
		name := fmt.Sprint("round-", len(jobs))
		jobs = append(jobs, w.timeUntil(&batchv1.JobList{}, name, fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - {name: main, image: %q, command: [bash, -c, echo hello], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
`, name, images.job), func(job client.Object) bool { return job.(*batchv1.Job).Status.CompletionTime != nil }))
		runs = append(runs, w.timeUntil(&v1.PolicyWorkflowRunList{}, name, policyRun(name, "echo hello"),
			func(run client.Object) bool { return run.(*v1.PolicyWorkflowRun).Status.Phase == v1.RunSucceeded }))
	}
	slices.Sort(jobs)
	slices.Sort(runs)
	job, run := jobs[len(jobs)/2].Seconds(), runs[len(runs)/2].Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(job, "job-s")
	b.ReportMetric(run, "run-s")
	b.ReportMetric(run/job, "run/job")
	if run/job > target {
		b.Errorf("a run takes %.2f s, which is %.2f times a bare Job; the target is %.2f", run, run/job, target)
	}
}
