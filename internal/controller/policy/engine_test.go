package policy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/executor"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// engineIs waits for a state that is written as "Running true True/Ready True/ProbePassed 0".
func (w *world) engineIs(name, want string) *engine {
	w.t.Helper()
	return kubetest.Await(w.Env, name, func(e *engine) bool {
		status := e.Status
		return status.ObservedGeneration == e.Generation &&
			fmt.Sprintln(status.Phase, status.Ready, condition(status.Conditions, "Ready"), condition(status.Conditions, "Fenced"), status.ActiveRuns) == want+"\n"
	})
}

func working(active int) string {
	return fmt.Sprint("Running true True/Ready True/ProbePassed ", active)
}

func TestARunWaitsForItsEngineAndWakesWithIt(t *testing.T) {
	w := newWorld(t)
	w.options.NoDefaults = true
	w.addPolicy("p", v1.PolicyWorkflowSpec{EngineRef: "second"})
	w.start()
	w.submit("any", "")
	w.submit("named", "", on("first"), of("p"))
	w.submit("by-policy", "", of("p"))
	w.pending("any", "EngineUnavailable", "has none")
	w.pending("named", "EngineUnavailable", `"first"`)

	w.addEngine("first", v1.PolicyEngineLimits{})
	same(t, "the engine", w.ends("any", allowed).Status.Engine+" "+w.ends("named", allowed).Status.Engine, "first first")
	w.pending("by-policy", "EngineUnavailable", `"second"`)
	w.addEngine("second", v1.PolicyEngineLimits{})
	same(t, "the policy's engine", w.ends("by-policy", allowed).Status.Engine, "second")

	w.submit("ambiguous", "")
	w.pending("ambiguous", "EngineUnavailable", "first, second")
	w.remove(&engine{ObjectMeta: w.Meta("first")})
	same(t, "the engine that is left", w.ends("ambiguous", allowed).Status.Engine, "second")
}

func TestNoWakeUpIsLostBetweenTheCheckAndTheWait(t *testing.T) {
	var once atomic.Bool
	w := newWorld(t)
	w.start(onStatusWrite(func(r *run) error {
		if r.Status.Phase == v1.RunPending && !once.Swap(true) {
			// The pass has found no engine, and has not ended yet.
			return w.Client.Create(t.Context(), &engine{ObjectMeta: w.Meta("e")})
		}
		return nil
	}))
	w.submit("a", "", on("e"))
	w.ends("a", allowed)
}

func TestTheAutomaticEngineYieldsToTheUsersOwn(t *testing.T) {
	w := newWorld(t).start()
	w.submit("a", "")
	same(t, "the first engine", w.ends("a", allowed).Status.Engine, "default")
	w.addEngine("own", v1.PolicyEngineLimits{})
	w.engineIs("own", working(0))
	w.submit("b", "")
	same(t, "the later engine", w.ends("b", allowed).Status.Engine, "own")
}

func TestTenantsShareNothing(t *testing.T) {
	w := newWorld(t)
	w.options.NoDefaults = true
	other := *w
	other.Env = kubetest.Connect(t, w.Config, w.NewNamespace())
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 1})
	w.start(kubetest.AlsoWatch(other.Namespace))
	w.submit("a", "hold=yes", on("e"))
	other.submit("a", "end=false", on("e"))
	w.executing("a", 1)
	other.pending("a", "EngineUnavailable", "does not exist")
	other.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 1})
	other.ends("a", denied)
	w.script.release("a")
	w.ends("a", allowed)
}

func TestAnEngineThatCannotWorkSaysWhyAndFailsItsRuns(t *testing.T) {
	for name, tc := range map[string]struct {
		fence          executor.Fence
		err            error
		executor       string
		want, explains string
	}{
		"an escape works": {fence: executor.Fence{State: executor.ProbeFailed, Detail: "a file was read"},
			want: "Pending false False/RuntimeUnavailable False/ProbeFailed 0", explains: "a file was read"},
		"it cannot be created":   {err: errInjected, want: "Failed false False/CreateFailed False/NotProbed 0", explains: "injected failure"},
		"its executor is absent": {executor: "pod", want: "Pending false False/RuntimeUnavailable False/NotProbed 0", explains: `spec.executor is "pod"`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			clock := w.freeze()
			w.script.fence, w.script.probeErr = tc.fence, tc.err
			w.Create(&engine{ObjectMeta: w.Meta("e"), Spec: v1.PolicyEngineSpec{Executor: tc.executor}})
			w.start().engineIs("e", tc.want)
			w.submit("a", "")
			w.ends("a", "Failed/EngineNotReady Deny", tc.explains)
			same(t, "executions", w.executions("a"), 0)

			w.script.with(func() {
				w.script.fence, w.script.probeErr = executor.Fence{State: executor.ProbePassed, Usable: true}, nil
			})
			clock.Step(time.Minute)
			kubetest.Edit(w.Env, "e", func(e *engine) { e.Spec.Executor = ""; touch(e) })
			w.engineIs("e", working(0))
		})
	}
}

func TestAProbeOnAFullDiskFailsNoRun(t *testing.T) {
	w := newWorld(t)
	w.script.probeErr = fmt.Errorf("creating a workspace: %w", syscall.ENOSPC)
	w.addEngine("e", v1.PolicyEngineLimits{})
	w.submit("a", "")
	w.start().pending("a", "Error", syscall.ENOSPC.Error())
	w.script.with(func() { w.script.probeErr = nil })
	same(t, "the phase", w.finished("a").Status.Phase, v1.RunSucceeded)
}

func TestAnEngineHasOneInstanceForEachSpec(t *testing.T) {
	w := newWorld(t)
	w.addEngine("e", v1.PolicyEngineLimits{})
	for i := range 6 {
		w.submit(fmt.Sprint("run-", i), "")
	}
	w.start().finished("run-5")
	same(t, "the finalizer", slices.Contains(w.engineIs("e", working(0)).Finalizers, v1.PolicyEngineFinalizer), true)
	w.script.with(func() { same(t, "probes", w.script.probes, 1) })
	kubetest.Edit(w.Env, "e", func(e *engine) { e.Spec.Limits.QueueDepth = 5 })
	w.engineIs("e", working(0))
	w.script.with(func() { same(t, "probes after a change", w.script.probes, 2) })
}

func TestActiveRunsCountsExecutionsAndLimitsDefault(t *testing.T) {
	w := newWorld(t)
	clock := w.freeze()
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: -1, QueueDepth: 1})
	idle := w.start().engineIs("e", working(0))
	clock.Step(time.Minute)
	names := strings.Fields("a b c d e f")
	for _, name := range names {
		w.submit(name, "hold=yes")
	}
	w.pending("e", "Queued", "")
	w.pending("f", "QueueFull", "full at 1")
	busy := w.engineIs("e", working(4))
	same(t, "Ready's transition", meta.FindStatusCondition(busy.Status.Conditions, "Ready").LastTransitionTime, meta.FindStatusCondition(idle.Status.Conditions, "Ready").LastTransitionTime)

	w.script.release("a")
	w.pending("f", "Queued", "")
	w.script.release(names[1:]...)
	w.ends("f", allowed)
	w.engineIs("e", working(0))
	w.script.with(func() { same(t, "the most at once", w.script.peak, 4) })
}

func TestTimeInTheQueueCountsButTimeBeyondItDoesNot(t *testing.T) {
	w := newWorld(t)
	clock := w.freeze()
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 1, QueueDepth: 1})
	w.addPolicy("p", v1.PolicyWorkflowSpec{TimeoutSeconds: 100})
	w.start()
	w.submit("first", "hold=yes")
	w.executing("first", 1)
	w.submit("queued", "", of("p"))
	w.submit("beyond", "", of("p"))
	w.pending("queued", "Queued", "")
	w.pending("beyond", "QueueFull", "")
	clock.Step(100 * time.Second)
	w.poke("queued")
	w.ends("queued", timedOut)
	w.script.release("first")
	w.ends("beyond", allowed)
}

func TestQueuedRunsKeepTheirOrderAcrossARestart(t *testing.T) {
	w := newWorld(t)
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 1})
	w.start()
	for _, name := range []string{"z", "y", "x", "w"} {
		w.submit(name, "hold=yes")
		kubetest.Await(w.Env, name, func(r *run) bool { return r.Status.Phase != "" })
	}
	w.executing("z", 1)
	w.stop()
	w.script.release("z", "y", "x", "w", "a")
	w.submit("a", "")
	w.start().ends("a", allowed)
	same(t, "the order", strings.Join(w.script.starts(), " "), "z z y x w a")
	w.script.with(func() { same(t, "the most at once", w.script.peak, 1) })
}

func TestEveryEndOfARunFreesItsSlot(t *testing.T) {
	w := newWorld(t)
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 1})
	w.start()
	deleted := w.submit("deleted", "hold=yes")
	w.submit("cancelled", "hold=yes")
	w.submit("failed", "end=fail")
	w.submit("crashed", "end=crash")
	w.submit("last", "")
	w.executing("deleted", 1)
	w.remove(deleted)
	w.executing("cancelled", 1)
	w.edit("cancelled", cancel)
	w.ends("last", allowed)
	same(t, "the order", strings.Join(w.script.starts(), " "), "deleted cancelled failed crashed last")
}

func TestABurstOfOnePolicyDoesNotStarveAnother(t *testing.T) {
	w := newWorld(t)
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 1, QueueDepth: 2})
	w.addPolicy("gate", v1.PolicyWorkflowSpec{})
	w.start().submit("first", "hold=yes")
	for i := range 20 {
		w.submit(fmt.Sprint("burst-", i), "")
	}
	w.submit("gate", "", of("gate"))
	w.pending("gate", "QueueFull", "")
	w.script.release("first")
	w.ends("burst-19", allowed)
	starts := w.script.starts()
	same(t, "the first runs", strings.Join(starts[:3], " "), "first gate burst-0")
	same(t, "executions", len(starts), 22)
}

func TestSuspendingOrDeletingAnEngineStopsItsExecutions(t *testing.T) {
	w := newWorld(t)
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 1})
	w.start()
	w.submit("a", "hold=yes", on("e"))
	w.submit("b", "hold=yes", on("e"))
	w.executing("a", 1)
	kubetest.Edit(w.Env, "e", func(e *engine) { e.Spec.Suspend = true })
	w.ends("a", cancelled, `"e" was suspended`)
	w.pending("b", "EngineUnavailable", "suspended")
	stopped := w.engineIs("e", "Pending false False/Suspended False/NotProbed 0")
	same(t, "Suspended", condition(stopped.Status.Conditions, "Suspended"), "True/Suspended")

	kubetest.Edit(w.Env, "e", func(e *engine) { e.Spec.Suspend = false })
	same(t, "Suspended after resuming", condition(w.engineIs("e", working(1)).Status.Conditions, "Suspended"), "absent")
	w.remove(stopped)
	w.ends("b", cancelled, `"e" was deleted`)
	kubetest.AwaitGone[engine](w.Env, "e")
}

func TestADeletedEngineWaitsTenSecondsAtMostAndGetsNoStatus(t *testing.T) {
	w := newWorld(t)
	clock := w.freeze()
	w.addEngine("e", v1.PolicyEngineLimits{})
	w.start(onStatusWrite(func(e *engine) error {
		same(t, "deletion at a status write", e.DeletionTimestamp, nil)
		return nil
	}))
	defer w.script.release("a")
	w.submit("a", "hold=stubbornly", on("e"))
	w.remove(w.engineIs("e", working(1)))
	w.submit("b", "", on("e"))
	w.pending("b", "EngineUnavailable", "being deleted")
	clock.SetTime(kubetest.Get[engine](w.Env, "e").DeletionTimestamp.Add(10 * time.Second))
	patch := client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"annotations":{"test/poked":"x"}}}`))
	testkit.Must(t, client.IgnoreNotFound(w.Client.Patch(t.Context(), &engine{ObjectMeta: w.Meta("e")}, patch)))
	kubetest.AwaitGone[engine](w.Env, "e")
}

func TestAnEngineWhosePassFailsStillReportsAndWorks(t *testing.T) {
	var listFailures atomic.Int32
	w := newWorld(t)
	w.addEngine("e", v1.PolicyEngineLimits{})
	w.start(kubetest.Intercept(interceptor.Funcs{
		Patch: func(ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			if _, ok := object.(*engine); ok {
				return errInjected
			}
			return api.Patch(ctx, object, patch, options...)
		},
		List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if _, ok := list.(*v1.PolicyEngineList); ok && listFailures.Add(1) < 5 {
				return errInjected
			}
			return api.List(ctx, list, options...)
		},
	}))
	same(t, "finalizers", len(w.engineIs("e", working(0)).Finalizers), 0)
	w.submit("a", "")
	w.ends("a", allowed)
}
