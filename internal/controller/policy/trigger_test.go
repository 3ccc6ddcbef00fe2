package policy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

type trigger = v1.PolicyTrigger

func (w *world) addTrigger(name, spec string) {
	w.t.Helper()
	w.Apply(fmt.Sprintf("apiVersion: sluice.dev/v1alpha1\nkind: PolicyTrigger\nmetadata: {name: %s}\nspec: {%s}", name, spec))
}

func (w *world) triggerIs(name, conditionType, want string) *trigger {
	w.t.Helper()
	return kubetest.Await(w.Env, name, func(t *trigger) bool {
		return t.Status.ObservedGeneration == t.Generation && condition(t.Status.Conditions, conditionType) == want
	})
}

func (w *world) runs() []run {
	var all v1.PolicyWorkflowRunList
	testkit.Must(w.t, w.Client.List(w.t.Context(), &all, client.InNamespace(w.Namespace)))
	return all.Items
}

func (w *world) awaitRuns(count int) []run {
	w.t.Helper()
	w.eventually(fmt.Sprint(count, " runs"), func() bool { return len(w.runs()) >= count })
	runs := w.runs()
	same(w.t, "runs", len(runs), count)
	return runs
}

// receiver takes CloudEvents, and refuses those about the run that refused names.
type receiver struct {
	URL     string
	refused atomic.Value
	mu      sync.Mutex
	taken   []*cloudevents.Event
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		event, err := cloudevents.NewEventFromHTTPRequest(request)
		if err != nil || event.Validate() != nil {
			t.Errorf("not a valid event: %v %v", event, err)
			return
		}
		if event.Subject() == r.refused.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.taken = append(r.taken, event)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL + "/?token=hidden"
	return r
}

func (r *receiver) events() []*cloudevents.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.taken)
}

func (r *receiver) subjects() string {
	var subjects []string
	for _, event := range r.events() {
		subjects = append(subjects, event.Subject())
	}
	return strings.Join(subjects, " ")
}

func (r *receiver) action() string {
	return fmt.Sprintf("action: {kind: CloudEvent, spec: {url: %q}}", r.URL)
}

func (w *world) dispatched(name, run string) *trigger {
	w.t.Helper()
	return kubetest.Await(w.Env, name, func(t *trigger) bool { return t.Status.LastDispatch != nil && t.Status.LastDispatch.Run == run })
}

func TestATriggerSaysWhyItDoesNotWork(t *testing.T) {
	w := newWorld(t).start()
	for name, resource := range map[string]string{"unknown": "widgets.example.com", "cluster": "namespaces", "runs": "policyworkflowruns.sluice.dev", "fine": "deployments.apps"} {
		w.addTrigger(name, "workflowRef: open, source: {type: Resource, resource: {resource: "+resource+"}}")
	}
	w.triggerIs("unknown", "Ready", "False/SourceFailed")
	w.triggerIs("cluster", "Ready", "False/Invalid")
	w.triggerIs("runs", "Ready", "False/Invalid")
	w.triggerIs("fine", "Ready", "True/Ready")

	w.addTrigger("t", "action: {kind: ComputeVM}")
	w.triggerIs("t", "Ready", "False/Invalid")
	paused := kubetest.Edit(w.Env, "t", func(t *trigger) { t.Spec.Suspend, t.Finalizers = true, []string{"test/keep"} })
	w.triggerIs("t", "Suspended", "True/Suspended")
	w.triggerIs("t", "Ready", "False/Suspended")
	w.remove(paused)
	w.triggerIs("t", "Ready", "False/Terminating")
}

func TestEachMatchingRunIsSentOnceAlsoAcrossARestart(t *testing.T) {
	w, sink := newWorld(t), newReceiver(t)
	w.addTrigger("t", "workflowRef: open, match: {check.allow: 'false'}, "+sink.action())
	w.freeze() // so that all runs finish at one instant
	w.start()
	w.submit("a", "end=false violations=big")
	w.dispatched("t", "a")
	w.submit("b", "end=false")
	w.dispatched("t", "b")
	w.submit("c", "")
	w.triggerIs("t", "Matched", "False/NoMatch")
	w.stop()
	w.start().submit("d", "end=false", keptFor(0))
	status := w.dispatched("t", "d").Status
	kubetest.AwaitGone[run](w.Env, "d")
	same(t, "what was sent", sink.subjects(), "a b d")
	same(t, "Dispatched", condition(status.Conditions, "Dispatched"), "True/Matched")
	same(t, "lastRun", status.LastRun.Equal(w.finished("a").Status.CompletionTime), true)

	var data struct {
		Verdict    string
		Violations []string
	}
	first := sink.events()[0]
	testkit.Must(t, json.Unmarshal(first.Data(), &data))
	same(t, "the event", fmt.Sprintln(first.Type(), data, first.ID() == status.LastDispatch.ID), "dev.sluice.policy.verdict {Deny [big]} false\n")
}

func TestAFailedDispatchIsRetriedAfterALaterOneAndKeepsItsRun(t *testing.T) {
	w, sink := newWorld(t), newReceiver(t)
	sink.refused.Store("early")
	w.addTrigger("t", sink.action())
	w.start().submit("early", "", keptFor(0))
	w.triggerIs("t", "Dispatched", "False/DispatchFailed")
	w.submit("late", "")
	failure := meta.FindStatusCondition(w.dispatched("t", "late").Status.Conditions, "Dispatched")
	if !strings.Contains(failure.Message, "run early") || !strings.Contains(failure.Message, "503") || strings.Contains(failure.Message, "hidden") {
		t.Errorf("got %q", failure.Message)
	}
	w.stop()
	sink.refused.Store("")
	w.start().triggerIs("t", "Dispatched", "True/Matched")
	kubetest.AwaitGone[run](w.Env, "early")
	same(t, "what was taken", sink.subjects(), "late early")
}

func TestADispatchThatWasNotRecordedIsRepeatedUnderItsID(t *testing.T) {
	var lost atomic.Bool
	w, sink := newWorld(t), newReceiver(t)
	w.addTrigger("t", sink.action())
	w.start(kubetest.Intercept(interceptor.Funcs{Patch: func(ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
		if body, _ := patch.Data(object); strings.Contains(string(body), "dispatched-") && !lost.Swap(true) {
			return errInjected
		}
		return api.Patch(ctx, object, patch, options...)
	}}))
	w.submit("a", "")
	id := w.dispatched("t", "a").Status.LastDispatch.ID
	if events := sink.events(); len(events) != 2 || events[0].ID() != id || events[1].ID() != id {
		t.Errorf("got %v, want twice the id %s", events, id)
	}
}

func TestTriggersThatStartEachOthersRunsComeToAnEnd(t *testing.T) {
	w := newWorld(t)
	w.addPolicy("ping", v1.PolicyWorkflowSpec{})
	w.addTrigger("there", "workflowRef: open, action: {kind: Run, spec: {workflowRef: ping, inputs: {tier: high}}}")
	w.addTrigger("back", "workflowRef: ping, action: {kind: Run, spec: {workflowRef: open}}")
	w.start().submit("a", "")
	w.triggerIs("there", "Dispatched", "False/DispatchFailed")
	runs := w.awaitRuns(9)
	next := runs[slices.IndexFunc(runs, func(r run) bool { return r.Spec.Inputs["previous-run"] == "a" })].Spec
	same(t, "the next run", fmt.Sprintln(next.WorkflowRef, next.Inputs["tier"], next.Inputs["previous-verdict"]), "ping high Allow\n")
}

func TestAVerdictRetriesADeliveryButAGateCannotForEver(t *testing.T) {
	w := newWorld(t)
	w.Apply("apiVersion: sluice.dev/v1alpha1\nkind: ProjectDelivery\nmetadata: {name: web}\n" +
		"spec: {source: {repository: /absent, continuous: {ref: refs/heads/main}}, workflow: {path: build.yml}}")
	setStatus := func(build v1.AttemptPhase) {
		delivery := kubetest.Get[v1.ProjectDelivery](w.Env, "web")
		delivery.Status.Continuous = &v1.ContinuousStatus{Attempt: &v1.Attempt{WorkflowName: "build-1", Revision: "abc", Phase: build}}
		delivery.Status.Release = &v1.DeliveryRelease{Name: "web-1", Sequence: 1, Revision: "abc", Phase: v1.ReleaseDenied}
		testkit.Must(t, w.Client.Status().Update(t.Context(), delivery))
	}
	asked := func() string { return kubetest.Get[v1.ProjectDelivery](w.Env, "web").Annotations[v1.RetryAnnotation] }
	w.addTrigger("t", "action: {kind: Retry, spec: {delivery: web}}")
	setStatus(v1.AttemptFailed)
	w.start().submit("nightly", "")
	w.dispatched("t", "nightly")
	same(t, "the retry of a failed build", asked(), "build-1")

	setStatus(v1.AttemptSucceeded)
	gate := func(r *run) { r.Spec.Plan = &v1.PlanRef{Name: "gone", Digest: "sha256:0"} }
	for _, name := range []string{"gate-1", "gate-2", "gate-3"} {
		w.submit(name, "", gate)
		w.dispatched("t", name)
	}
	same(t, "the retry of a denied release", asked(), "web-1")
	w.submit("gate-4", "", gate)
	w.triggerIs("t", "Dispatched", "False/DispatchFailed")
}

func TestMissedTicksGiveOneRunAndConcurrencyIsHonoured(t *testing.T) {
	for policy, want := range map[string]struct{ runs, cancelled int }{"Allow": {2, 0}, "Forbid": {1, 0}, "Replace": {2, 1}} {
		t.Run(policy, func(t *testing.T) {
			w := newWorld(t)
			clock := w.freeze()
			w.addTrigger("t", "workflowRef: open, concurrencyPolicy: "+policy+
				", source: {type: Cron, cron: {schedule: '0 * * * *'}}, runTemplate: {inputs: {hold: forever}, args: {a: b}, ttlSecondsAfterFinished: -1}")
			next := w.start().triggerIs("t", "Ready", "True/Ready").Status.NextRun.Time
			same(t, "the first tick", next.Equal(clock.Now().Truncate(time.Hour).Add(time.Hour)), true)
			advance := func(to time.Time) {
				clock.SetTime(to)
				kubetest.Edit(w.Env, "t", func(t *trigger) { touch(t) })
				kubetest.Await(w.Env, "t", func(t *trigger) bool { return t.Status.NextRun.After(to) })
			}
			advance(next)
			first := w.awaitRuns(1)[0].Spec
			same(t, "the run", fmt.Sprintln(first.Inputs["scheduled-time"], first.Args, *first.TTLSecondsAfterFinished), next.UTC().Format(time.RFC3339)+" map[a:b] -1\n")

			advance(next.Add(50 * time.Hour))
			stopped := slices.DeleteFunc(w.awaitRuns(want.runs), func(r run) bool { return !r.Spec.Cancel })
			same(t, "cancelled runs", len(stopped), want.cancelled)
			kubetest.Await(w.Env, "t", func(t *trigger) bool { return int(t.Status.Active) == want.runs-want.cancelled })
		})
	}
}

func TestAScheduleTicksByItselfUntilItIsSuspended(t *testing.T) {
	w := newWorld(t).start()
	w.addTrigger("t", "workflow: "+string(text(allowing).Raw)+", source: {type: Cron, cron: {schedule: '@every 1s'}}")
	w.eventually("a run", func() bool { return len(w.runs()) > 0 })
	w.ends(w.runs()[0].Name, allowed)
	kubetest.Edit(w.Env, "t", func(t *trigger) { t.Spec.Suspend = true })
	same(t, "the next tick", w.triggerIs("t", "Suspended", "True/Suspended").Status.NextRun, nil)
}

func TestEachStateOfAWatchedObjectIsJudgedOnce(t *testing.T) {
	w := newWorld(t)
	watched := &corev1.ConfigMap{ObjectMeta: w.Meta("watched")}
	watched.Labels = values{"judge": "yes"}
	w.Create(watched, &corev1.ConfigMap{ObjectMeta: w.Meta("ignored")})
	w.addTrigger("t", "workflowRef: open, source: {type: Resource, resource: {resource: configmaps, labelSelector: judge=yes}}")
	seen := ""
	judged := func(runs int) []run {
		seen = kubetest.Await(w.Env, "t", func(t *trigger) bool { return t.Status.Seen["watched"] != seen }).Status.Seen["watched"]
		return w.awaitRuns(runs)
	}
	set := func(data values) { kubetest.Edit(w.Env, "watched", func(c *corev1.ConfigMap) { c.Data = data }) }
	w.start()
	same(t, "the subject", judged(1)[0].Spec.Inputs["resource-name"], "watched")
	set(values{"mode": "fast"})
	same(t, "a run has the object", slices.ContainsFunc(judged(2), func(r run) bool { return strings.Contains(r.Spec.Inputs["resource"], `"mode":"fast"`) }), true)

	w.stop()
	set(nil)
	w.start()
	judged(3)
	w.remove(watched)
	judged(3)
}

func TestForbidPutsObjectsOffAndSecretsStayOutOfRuns(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "b"} {
		secret := &corev1.Secret{ObjectMeta: w.Meta(name), StringData: values{"password": "hunter2"}}
		secret.Annotations = values{"copy": "hunter2"}
		w.Create(secret)
	}
	w.addTrigger("t", "workflowRef: open, concurrencyPolicy: Forbid, runTemplate: {inputs: {name: x, hold: forever}}, source: {type: Resource, resource: {resource: secrets}}")
	w.start()
	kubetest.Await(w.Env, "t", func(t *trigger) bool { return t.Status.Active == 1 })
	w.awaitRuns(1)
	w.script.release("x")
	for _, r := range w.awaitRuns(2) {
		if object := r.Spec.Inputs["resource"]; !strings.Contains(object, "Secret") || strings.Contains(object, "hunter2") || strings.Contains(object, "aHVudGVy") {
			t.Errorf("the run got %s", object)
		}
	}
}
