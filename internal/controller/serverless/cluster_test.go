package serverless

import (
	"testing"
	"time"

	v1 "sluice.dev/sluice/api/v1alpha1"
)

func TestRestartsOfTheDevProfileEndAtThreeThoughEachBeginsARollout(t *testing.T) {
	workflow := &v1.ServerlessWorkflow{}
	workflow.Annotations = map[string]string{v1.ServerlessProfileAnnotation: string(profileDev)}
	now := time.Unix(1e9, 0)
	pass := func(outcome *RolloutError) step {
		return countRecovery(workflow, stillRecovering(workflow, afterDeploy(Source{Dev: true}, outcome)), now)
	}
	if first := pass(&RolloutError{}); first.state != v1.ServerlessDeploying {
		t.Errorf("the first rollout is %s", first.state)
	}
	stuck := &RolloutError{Reason: ReasonDeploymentFailure}
	pass(stuck)
	for _, want := range []int32{1, 2, 3, 3} {
		now = now.Add(recoveryInterval)
		pass(stuck)
		if next := pass(&RolloutError{}); next.state != v1.ServerlessFailed || workflow.Status.RecoverFailureAttempts != want {
			t.Errorf("got %s after %d restarts; want Failed after %d", next.state, workflow.Status.RecoverFailureAttempts, want)
		}
	}
}

func TestOnlyTheGitOpsProfileTakesAnImageAndItNeedsOne(t *testing.T) {
	for _, tc := range []struct {
		profile, image string
		want           action
	}{{"gitops", "registry.example/app", deploy}, {"gitops", "", wait}, {"dev", "registry.example/app", wait}, {"prod", "registry.example/app", wait}} {
		workflow := &v1.ServerlessWorkflow{}
		workflow.Annotations, workflow.Spec.PodTemplate.Container.Image = map[string]string{v1.ServerlessProfileAnnotation: tc.profile}, tc.image
		got := decide(observation{workflow: workflow, inPods: true}, false)
		if got.action != tc.want || (got.state == v1.ServerlessFailed) != (tc.want == wait) {
			t.Errorf("%+v: got %+v", tc, got)
		}
	}
}
