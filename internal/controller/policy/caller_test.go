package policy_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/policy/caller"
	"sluice.dev/sluice/internal/testkit"
)

func TestACallerRunsOnlyWhatItsScopePermitsAndSeesOnlyItsOwn(t *testing.T) {
	w := newWorld(t)
	owner, stranger := &corev1.ConfigMap{ObjectMeta: w.Meta("owner")}, &corev1.ConfigMap{ObjectMeta: w.Meta("stranger")}
	foreign := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.NewNamespace(), Name: "foreign"}}
	w.Create(owner, stranger, foreign)
	mine := caller.Caller{API: w.Client, Namespace: w.Namespace, Engine: "e", Owner: owner, Scope: []string{"exact", "team-*"}}
	for want, request := range map[string]caller.Request{
		"needs a name":   {Policy: "exact"},
		"and a policy":   {Name: "a"},
		"workflowRef is": {Name: "a", Policy: "exact", Spec: v1.PolicyWorkflowRunSpec{WorkflowRef: "other"}},
		"may not run":    {Name: "a", Policy: "exactly"},
	} {
		if _, err := mine.Run(t.Context(), request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	request := caller.Request{Name: "a", Policy: "team-shop", Spec: v1.PolicyWorkflowRunSpec{EngineRef: "elsewhere"}}
	first, err := mine.Run(t.Context(), request)
	testkit.Must(t, err)
	again, err := mine.Run(t.Context(), request)
	testkit.Must(t, err)
	same(t, "the same run, pinned and owned", again.UID == first.UID && first.Spec.EngineRef == "e" && metav1.IsControlledBy(first, owner), true)

	theirs, abroad, elsewhere := mine, mine, mine
	theirs.Owner, abroad.Owner, abroad.Scope, elsewhere.Engine = stranger, foreign, []string{"*"}, "other"
	for _, other := range []caller.Caller{theirs, elsewhere} {
		_, err = other.Status(t.Context(), "a")
		same(t, "another's run is not found", apierrors.IsNotFound(err), true)
	}
	unowned, err := abroad.Run(t.Context(), caller.Request{Name: "b", Policy: "anything"})
	testkit.Must(t, err)
	same(t, "owners from another namespace", len(unowned.OwnerReferences), 0)
	_, err = theirs.Status(t.Context(), "b")
	testkit.Must(t, err)
}

func TestASessionOpensWithItsEngineWaitsAndCancelsWhatItGivesUp(t *testing.T) {
	w := newWorld(t).start()
	wanted := caller.Caller{Namespace: w.Namespace, Engine: "e", Scope: []string{"*"}}
	brief, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer stop()
	_, err := caller.Open(brief, w.Client, wanted)
	same(t, "opening a missing engine runs out of time", errors.Is(err, context.DeadlineExceeded), true)

	w.addEngine("e", v1.PolicyEngineLimits{})
	session, err := caller.Open(t.Context(), w.Client, wanted)
	testkit.Must(t, err)
	for _, name := range []string{"kept", "dropped"} {
		_, err = session.Run(t.Context(), caller.Request{Name: name, Policy: v1.OpenPolicy, Spec: v1.PolicyWorkflowRunSpec{Inputs: values{"name": name, "hold": "yes"}}})
		testkit.Must(t, err)
	}
	released := false
	for range 2 {
		ended, err := session.Wait(t.Context(), "kept", func(r *run) {
			if r.Status.Phase == v1.RunRunning && !released {
				released = true
				w.script.release("kept")
			}
		})
		testkit.Must(t, err)
		same(t, "the verdict", ended.Status.Verdict, v1.VerdictAllow)
	}
	impatient, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	_, err = session.Wait(impatient, "dropped", func(*run) { giveUp() })
	same(t, "giving up", errors.Is(err, context.Canceled), true)
	w.ends("dropped", cancelled)
}
