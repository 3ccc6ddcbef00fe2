package policy_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// history checks every version of every run that the API has stored.
type history struct {
	t       *testing.T
	final   map[types.UID]v1.PolicyWorkflowRunStatus
	earlier map[types.UID]v1.PolicyWorkflowRunStatus
}

func (h *history) see(r *run) {
	status := r.Status
	if status.Restarts < h.earlier[r.UID].Restarts {
		h.t.Errorf("the restarts of %s fell", r.Name)
	}
	h.earlier[r.UID] = status
	if final, ended := h.final[r.UID]; ended {
		if diff := cmp.Diff(final, status); diff != "" {
			h.t.Errorf("the final status of %s changed: %s", r.Name, diff)
		}
		return
	}
	if status.Phase.Finished() != (status.Verdict != "") {
		h.t.Errorf("%s is %s with the verdict %q", r.Name, status.Phase, status.Verdict)
	}
	if !status.Phase.Finished() {
		return
	}
	h.final[r.UID] = status
	stopped := r.Spec.Cancel || r.Spec.Suspend
	if deserved := r.Spec.Inputs["end"] == "true" && !stopped; status.Verdict == v1.VerdictAllow && !deserved {
		h.t.Errorf("%s allows with the spec %+v", r.Name, r.Spec)
	}
	if stopped && status.Phase != v1.RunCancelled || r.Spec.Cancel && condition(status.Conditions, "Cancelled") != "True/Cancelled" {
		h.t.Errorf("%s was stopped, yet ended as %+v", r.Name, status)
	}
	if console := status.ConsoleOutput; console != "" && console != "working on "+r.Spec.Inputs["name"]+"\n" {
		h.t.Errorf("%s (%s) has the result of another run: %q", r.Name, r.Spec.Inputs["name"], console)
	}
}

// unreliableWrites loses some status writes, and the answers to others.
func unreliableWrites(seed uint64, active *atomic.Bool) kubetest.ManagerOption {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(seed, 1))
	return kubetest.Intercept(interceptor.Funcs{
		SubResourceUpdate: func(ctx context.Context, api client.Client, _ string, object client.Object, options ...client.SubResourceUpdateOption) error {
			mu.Lock()
			roll := dice.IntN(10)
			mu.Unlock()
			if active.Load() && roll == 0 {
				return errInjected
			}
			if err := api.Status().Update(ctx, object, options...); err != nil || !active.Load() || roll != 1 {
				return err
			}
			return errInjected
		},
	})
}

func TestNoInterleavingChangesAFinalStatusOrForgesAnAllow(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { interleave(newWorld(t), seed) })
	}
}

func interleave(w *world, seed uint64) {
	t, dice := w.t, rand.New(rand.NewPCG(seed, 0))
	var before v1.PolicyWorkflowRunList
	testkit.Must(t, w.Client.List(t.Context(), &before, client.InNamespace(w.Namespace)))
	following, stopFollowing := context.WithCancel(t.Context())
	checked := make(chan error, 1)
	var follower sync.WaitGroup
	follower.Go(func() { checked <- follow(following, w, before.ResourceVersion) })
	defer follower.Wait()
	defer stopFollowing()
	var faulty atomic.Bool
	faulty.Store(true)
	writes := unreliableWrites(seed, &faulty)
	w.addEngine("e", v1.PolicyEngineLimits{MaxConcurrentRuns: 3, QueueDepth: 1})
	w.start(writes)

	var held []string
	patch := func(name, body string) {
		testkit.Must(t, client.IgnoreNotFound(w.Client.Patch(t.Context(), &run{ObjectMeta: w.Meta(name)}, client.RawPatch(types.MergePatchType, []byte(body)))))
	}
	for step := range 120 {
		name := fmt.Sprint("run-", dice.IntN(6))
		switch roll := dice.IntN(40); {
		case roll < 16:
			testkit.Must(t, client.IgnoreNotFound(w.Client.Delete(t.Context(), &run{ObjectMeta: w.Meta(name)})))
			patch(name, `{"metadata":{"finalizers":null}}`)
			inputs := values{"name": fmt.Sprint("step-", step), "end": []string{"true", "true", "true", "false", "maybe", "silence", "fail", "error", "crash"}[dice.IntN(9)]}
			if dice.IntN(2) == 0 {
				inputs["hold"], held = "yes", append(held, inputs["name"])
			}
			w.Create(&run{ObjectMeta: w.Meta(name), Spec: v1.PolicyWorkflowRunSpec{WorkflowRef: v1.OpenPolicy, Inputs: inputs}})
		case roll < 20:
			patch(name, `{"spec":{"cancel":true}}`)
		case roll < 24:
			patch(name, fmt.Sprintf(`{"spec":{"suspend":%t}}`, dice.IntN(3) > 0))
		case roll < 27:
			testkit.Must(t, client.IgnoreNotFound(w.Client.Delete(t.Context(), &run{ObjectMeta: w.Meta(name)})))
		case roll < 39 && len(held) > 0:
			at := dice.IntN(len(held))
			w.script.release(held[at])
			held = slices.Delete(held, at, at+1)
		case roll == 39:
			w.stop()
			w.start(writes)
		}
	}
	faulty.Store(false)
	w.script.release(held...)
	w.eventually("every run's end", func() bool {
		var runs v1.PolicyWorkflowRunList
		testkit.Must(t, w.Client.List(t.Context(), &runs, client.InNamespace(w.Namespace)))
		return !slices.ContainsFunc(runs.Items, func(r run) bool { return !r.Status.Phase.Finished() || r.DeletionTimestamp != nil })
	})
	w.engineIs("e", working(0))
	w.submit("last", "end=true")
	w.ends("last", allowed)
	testkit.Must(t, <-checked)
}

// follow checks the history up to the end of the run "last".
func follow(ctx context.Context, w *world, from string) error {
	seen := &history{t: w.t, final: map[types.UID]v1.PolicyWorkflowRunStatus{}, earlier: map[types.UID]v1.PolicyWorkflowRunStatus{}}
	for ctx.Err() == nil {
		events, err := w.Client.Watch(ctx, &v1.PolicyWorkflowRunList{}, client.InNamespace(w.Namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: from}})
		if err != nil {
			return err
		}
		for event := range events.ResultChan() {
			if event.Type == watch.Error {
				return fmt.Errorf("the history cannot be read: %v", event.Object)
			}
			version := event.Object.(*run)
			seen.see(version)
			if from = version.ResourceVersion; version.Name == "last" && version.Status.Phase.Finished() {
				w.t.Logf("%d runs, of which %d finished", len(seen.earlier), len(seen.final))
				return nil
			}
		}
	}
	return ctx.Err()
}
