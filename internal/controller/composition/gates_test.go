package composition

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

// forbid stores the policy "rule", which denies a ConfigMap with this value.
func (w *world) forbid(value string) {
	w.t.Helper()
	w.Apply(fmt.Sprintf(`
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata: {name: rule}
spec:
  workflow: |
    jobs:
      check:
        outputs:
          allow: ${{ steps.rule.outputs.allow }}
          violations: ${{ steps.rule.outputs.violations }}
        steps:
          - id: rule
            uses: sluice/cel@v1
            with:
              rule: "!has(object.data) || object.data.value != '%s'"
              message: forbidden value
`, value))
}

func gated(c *v1.Composition) { c.Spec.Gates = []v1.Gate{{WorkflowRef: "rule"}} }

func needingApproval(c *v1.Composition) { c.Spec.Approval = true }

// approve also does the part of the controller that vouches for Approvals.
func (w *world) approve(composition *v1.Composition) {
	w.t.Helper()
	approval := &v1.Approval{Spec: v1.ApprovalSpec{Composition: composition.Name, Digest: composition.Status.CurrentSynthesis.Plan.Digest, Approver: "admin"}}
	approval.GenerateName = "approval-"
	w.Create(approval)
	kit.Observe(&approval.Status.CommonStatus, approval.Generation, time.Now()).Ready("Checked", "")
	testkit.Must(w.t, w.Client.Status().Update(w.t.Context(), approval))
}

func TestEveryPathToAnApplyPassesTheGatesWhileTheLastAllowedPlanIsRepaired(t *testing.T) {
	w := newWorld(t)
	w.forbid("bad")
	w.input("in", "good")
	w.put("app", using(w.synthesizer(echoInput, refs(configMapRef("in"))), "in"), gated)
	allowed := w.ready().Status.Applied
	if verdicts := allowed.Admission.Verdicts; len(verdicts) != 1 || verdicts[0].Verdict != v1.GateAllow {
		t.Fatalf("applied with %+v", allowed.Admission)
	}
	expectDenied := func(reason v1.SynthesisReason) {
		t.Helper()
		kubetest.Await(w.Env, "app", func(c *v1.Composition) bool { return c.Status.CurrentSynthesis.Reason == reason })
		if denied := w.await("app", v1.CompositionDenied, "forbidden value"); denied.Status.Applied.Plan.Digest != allowed.Plan.Digest {
			t.Errorf("after %s what runs is %+v", reason, denied.Status.Applied)
		}
		w.expectValue("app-out", "good")
		w.set("app-out", "value", "drifted")
		w.awaitValue("app-out", "good")
	}
	w.input("in", "bad")
	expectDenied(v1.SynthesisInputModified)
	w.synthesizer(printing(configMap("other", "bad")))
	w.restart()
	expectDenied(v1.SynthesisSynthesizerModified)
	w.put("app", func(c *v1.Composition) { c.Spec.AllowEmpty = true })
	expectDenied(v1.SynthesisCompositionModified)
	w.expectAbsent("other")

	w.forbid("good")
	w.ready()
	w.expectAbsent("app-out")
}

func TestPlanIsGatingUntilItsRunEnds(t *testing.T) {
	w := newWorld(t)
	w.forbid("bad")
	w.refuse(http.MethodPost, "/policyworkflowruns")
	w.deployWith(gated, configMap("a", "1"))
	w.await("app", v1.CompositionGating)
	w.settle("app")
	w.expectAbsent("a")
	w.intercept(nil)
	w.ready()
}

func TestWhatIsAppliedAfterACrashIsTheVeryPlanThatWasApproved(t *testing.T) {
	w := newWorld(t)
	w.put("app", using(w.synthesizer(printing(configMap("a", "$RANDOM-$RANDOM-$RANDOM")))), needingApproval)
	waiting := w.await("app", v1.CompositionAwaitingApproval)
	planned, err := w.loadPlan(waiting.Status.CurrentSynthesis.Plan).Objects[0].Decode()
	testkit.Must(t, err)
	w.restart()

	var crashed atomic.Bool
	w.intercept(func(request *http.Request, send func() error) error {
		if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "configmaps") {
			crashed.Store(true)
		}
		if crashed.Load() {
			return errors.New("crashed")
		}
		return send()
	})
	w.approve(waiting)
	kubetest.Await(w.Env, "app", func(c *v1.Composition) bool { return c.Status.Applied != nil && crashed.Load() })
	w.stop()
	w.expectAbsent("a")
	w.intercept(nil)
	w.start()
	w.ready()
	w.expectValue("a", planned.Object["data"].(map[string]any)["value"].(string))
}

func TestAllowedPlanIsNotAppliedUntilThatIsRecorded(t *testing.T) {
	w := newWorld(t)
	w.deployWith(needingApproval, configMap("a", "1"))
	waiting := w.await("app", v1.CompositionAwaitingApproval)
	w.refuse(http.MethodPut, "/compositions/app/status")
	w.forgetRequests()
	w.approve(waiting)
	testkit.Eventually(t, func() error {
		if len(w.writes("/compositions/app/status")) < 3 {
			return errors.New("the status write has not been retried yet")
		}
		return nil
	})
	w.expectNoWrites("configmaps")
}

func TestApprovalHoldsForOnePlanAndSurvivesASuspension(t *testing.T) {
	w := newWorld(t)
	w.deployWith(needingApproval, configMap("a", "1"), configMap("b", "1"))
	older := w.await("app", v1.CompositionAwaitingApproval)
	w.deploy(configMap("a", "2"), configMap("b", "1"))
	newer := w.await("app", v1.CompositionAwaitingApproval)
	w.approve(older)
	w.settle("app")
	w.expectAbsent("a")
	w.approve(newer)
	w.ready()
	w.deploy(configMap("a", "3"))
	w.approve(w.await("app", v1.CompositionAwaitingApproval))
	w.ready()

	w.put("app", func(c *v1.Composition) { c.Spec.Suspend = true })
	w.await("app", v1.CompositionSuspended)
	w.put("app", func(c *v1.Composition) { c.Spec.Suspend = false })
	w.ready()
	w.expectValue("a", "3")
}

func TestGatedCompositionRefusesWhatCouldGetRoundItsGatesUnlessPermitted(t *testing.T) {
	for permit, object := range map[string]string{
		"overrides":   configMap("x", "1", "eno.azure.io/overrides", `[{"path":"self.data.value","value":"bad"}]`),
		"Patch":       patchOf("x", map[string]any{"op": "add", "path": "/data/value", "value": "bad"}),
		"Composition": manifest("sluice.dev/v1alpha1", "Composition", "ungated", map[string]any{"spec": map[string]any{"synthesizer": map[string]string{"name": "none"}}}, "sluice.dev/readiness", "true"),
	} {
		t.Run(permit, func(t *testing.T) {
			w := newWorld(t)
			w.forbid("bad")
			w.deployWith(gated, configMap("a", "1"), object)
			if blocked := w.await("app", v1.CompositionBlocked, fmt.Sprintf("add %q to spec.permit", permit)).Status.Blocked; blocked.Reason != v1.BlockNotPermitted {
				t.Errorf("blocked by %+v", blocked)
			}
			w.expectAbsent("a")
			w.put("app", func(c *v1.Composition) { c.Spec.Permit = []string{permit} })
			w.ready()
		})
	}
}

func TestPinnedPlanReusesStoredObjectsAndPassesTodaysGates(t *testing.T) {
	w := newWorld(t)
	w.forbid("nothing")
	w.input("in", "old")
	w.put("app", using(w.synthesizer(echoInput, refs(configMapRef("in"))), "in"), gated)
	old := w.ready().Status.Applied.Plan.PlanRef
	w.synthesizer(printing(configMap("newer", "1")), refs(configMapRef("in")))
	w.awaitValue("newer", "1")
	w.ready()

	w.forbid("old")
	w.delete(&v1.Synthesizer{ObjectMeta: w.Meta(w.Namespace)})
	w.delete(&corev1.ConfigMap{ObjectMeta: w.Meta("in")})
	w.put("app", func(c *v1.Composition) { c.Spec.PinnedPlan = &old })
	w.await("app", v1.CompositionDenied)
	w.expectAbsent("app-out")
	w.forbid("nothing")
	pinned := w.ready()
	w.expectChanges(pinned, "create app-out", "delete newer")
	w.expectValue("app-out", "old")

	w.input("in", "changed")
	w.synthesizer(echoInput, refs(configMapRef("in")))
	w.restart()
	if got := w.settle("app").Status; got.InFlightSynthesis != nil || got.CurrentSynthesis.UUID != pinned.Status.CurrentSynthesis.UUID {
		t.Errorf("a pinned Composition was synthesized: %+v", got)
	}
	w.put("thief", using("manifests"), func(c *v1.Composition) { c.Spec.PinnedPlan = &old })
	w.await("thief", v1.CompositionSynthesisBackoff, "another Composition")
}

func TestChangedPolicySetsAConditionAndDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.forbid("bad")
	w.deployWith(gated, configMap("a", "1"))
	w.ready()
	w.forbid("1")
	kubetest.Await(w.Env, "app", func(c *v1.Composition) bool {
		return meta.IsStatusConditionFalse(c.Status.Conditions, v1.ConditionCompliant)
	})
	w.ready()
	w.expectValue("a", "1")
}
