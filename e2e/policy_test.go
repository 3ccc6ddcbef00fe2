package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/sandbox"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/kubetest"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

func needPolicySandbox(t *testing.T) {
	t.Helper()
	box, err := sandbox.New(sandbox.Options{})
	testkit.Must(t, err)
	if box.Isolation() == sandbox.None {
		testkit.Skip(t, "needs a kernel that can sandbox: %s", box.Reason())
	}
}

func quotedJSON(text string) []byte {
	encoded, _ := json.Marshal(text)
	return encoded
}

// scriptPolicy has one step. It allows if the step passes, unless the step sets the output violations.
func scriptPolicy(plane *sluicetest.ControlPlane, name, script string) *v1.PolicyWorkflow {
	workflow := fmt.Sprintf(`jobs:
  check:
    outputs:
      allow: ${{ steps.judge.outputs.violations == '' }}
      violations: ${{ steps.judge.outputs.violations }}
    steps:
      - {id: judge, name: Judge, run: %s}
`, quotedJSON(script))
	return &v1.PolicyWorkflow{ObjectMeta: plane.Meta(name), Spec: v1.PolicyWorkflowSpec{Workflow: &runtime.RawExtension{Raw: quotedJSON(workflow)}}}
}

func startPolicyRun(plane *sluicetest.ControlPlane, name, policy string) {
	plane.Create(&v1.PolicyWorkflowRun{ObjectMeta: plane.Meta(name), Spec: v1.PolicyWorkflowRunSpec{WorkflowRef: policy}})
}

func awaitNoWorkspaces(t *testing.T, cli *sluicetest.CLI) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if left, err := os.ReadDir(cli.DataDir.Path(datadir.Workspaces)); err != nil || len(left) > 0 {
			return fmt.Errorf("workspaces are left: %v, %w", left, err)
		}
		return nil
	})
}

func TestPoliciesFromTheCommandLine(t *testing.T) {
	t.Parallel()
	needPolicySandbox(t)
	cli := sluicetest.New(t)
	plane := cli.Up("--max-log-size", "256KiB", "--cancel-grace", "100ms")
	checkExitsByTheVerdict(cli, plane)
	badPoliciesAreStoppedAtALimit(t, cli, plane)
	aDeliveryShowsItsLatestBuild(t, cli, plane)
	aVerdictStartsAServerlessWorkflow(t, cli, plane)
	logsAreFollowedAndOutlastACrash(t, cli, plane)
}

func checkExitsByTheVerdict(cli *sluicetest.CLI, plane *sluicetest.ControlPlane) {
	plane.Create(scriptPolicy(plane, "quota", `echo looking; [ ${{ inputs.cpus }} -le ${{ fromJSON(inputs.policy-args).most }} ] || printf 'violations=too many \033[2J\n' >> "$GITHUB_OUTPUT"`))
	cli.Expect(0, strings.Fields("check quota --input cpus=4 --arg most=4"), "quota: Allow")
	cli.Expect(1, strings.Fields("check quota --input cpus=5 --arg most=4"), "quota: Deny", `- too many \x1b[2J`, "sluice logs")
	cli.Expect(0, strings.Fields("check open -o json"), `"verdict": "Allow"`, `"violations": []`)
	cli.Expect(1, strings.Fields("check qouta"), `"quota"`)
	cli.Expect(2, strings.Fields("check quota --input cpus"), "NAME=VALUE")
	cli.Expect(1, strings.Fields("check open --engine absent --timeout 3s"), "absent", "raise --timeout")
}

func badPoliciesAreStoppedAtALimit(t *testing.T, cli *sluicetest.CLI, plane *sluicetest.ControlPlane) {
	plane.Create(&v1.PolicyEngine{ObjectMeta: plane.Meta("small"), Spec: v1.PolicyEngineSpec{
		Limits: v1.PolicyEngineLimits{MaxOutputBytes: 1024, MaxProcesses: 16, MaxMemoryBytes: 32 << 20},
	}})
	// Each of these ends by itself, should its guard be broken.
	for name, tc := range map[string]struct{ script, limit string }{
		"loops":     {"for i in $(seq 600); do sleep 0.1; done", "time limit of 1s"},
		"chatters":  {"head -c 4000000 /dev/zero | tr '\\0' y | fold", "--max-log-size"},
		"outputs":   {`echo "violations=$(seq -s, 2000)" >> "$GITHUB_OUTPUT"`, "over the limit of 1 KiB"},
		"forks":     {"for i in $(seq 64); do sleep 30 & done; wait", "spec.limits.maxProcesses"},
		"allocates": {`held=$(head -c 128000000 /dev/zero | tr '\0' x); sleep 30; echo ${#held}`, "spec.limits.maxMemoryBytes"},
	} {
		policy := scriptPolicy(plane, name, tc.script)
		if name == "loops" {
			policy.Spec.TimeoutSeconds = 1
		}
		plane.Create(policy)
		cli.Expect(1, []string{"check", name}, "Deny", tc.limit)
	}
	plane.Apply("{apiVersion: sluice.dev/v1alpha1, kind: PolicyWorkflow, metadata: {name: unparsed}, spec: {workflow: 'jobs: ['}}")
	cli.Expect(1, strings.Fields("check unparsed"), "Deny", "spec.workflow:1")
	cli.Expect(0, strings.Fields("check quota --input cpus=1 --arg most=1"), "Allow")
	awaitNoWorkspaces(t, cli)
}

func logsAreFollowedAndOutlastACrash(t *testing.T, cli *sluicetest.CLI, plane *sluicetest.ControlPlane) {
	plane.Create(scriptPolicy(plane, "slow", `echo "attempt $GITHUB_RUN_ATTEMPT speaks"; [ $GITHUB_RUN_ATTEMPT = 2 ] || sleep 120`))
	startPolicyRun(plane, "stopped", "slow")
	startPolicyRun(plane, "crashed", "slow")
	follower := cli.Start("logs", "-f", "stopped")
	follower.AwaitOutput("check | attempt 1 speaks")
	kubetest.Edit(plane.Env, "stopped", func(run *v1.PolicyWorkflowRun) { run.Spec.Cancel = true })
	if result := follower.Wait(); result.Code != 0 || strings.Count(result.Stdout, "| attempt 1 speaks") != 1 {
		t.Errorf("following: %v", result)
	}
	cli.Start("logs", "-f", "run/crashed").AwaitOutput("check | attempt 1 speaks")
	plane = plane.Restart()
	cli.Expect(0, strings.Fields("logs -f run crashed"), "check | == Judge", "attempt 1 speaks", "attempt 2 begins", "attempt 2 speaks")
	cli.Expect(0, strings.Fields("logs stopped -o json --job check"), `"stepName":"Judge","text":"attempt 1 speaks"`)
	cli.Expect(2, strings.Fields("logs stopped --job chek"), "its jobs are check")
	cli.Expect(1, strings.Fields("logs nobody"), "sluice get")
	if status := kubetest.Get[v1.PolicyWorkflowRun](plane.Env, "crashed").Status; status.Restarts != 1 || status.Verdict != v1.VerdictAllow {
		t.Errorf("after the crash: %+v", status)
	}
	awaitNoWorkspaces(t, cli)
}

func aDeliveryShowsItsLatestBuild(t *testing.T, cli *sluicetest.CLI, plane *sluicetest.ControlPlane) {
	repo := testkit.NewRepo(t)
	repo.Commit("first", testkit.Files{"build.yml": "on: push\njobs:\n  build:\n    runs-on: linux\n    steps:\n      - run: echo built $((6 * 7))\n"})
	plane.Apply(fmt.Sprintf("{apiVersion: sluice.dev/v1alpha1, kind: ProjectDelivery, metadata: {name: web}, spec: "+
		"{source: {repository: %q, continuous: {ref: refs/heads/main, debounce: 1ms}}, workflow: {path: build.yml}}}", repo.Dir))
	cli.Expect(0, strings.Fields("logs -f web"), "build | built 42")
}

func aVerdictStartsAServerlessWorkflow(t *testing.T, cli *sluicetest.CLI, plane *sluicetest.ControlPlane) {
	plane.Apply(`
apiVersion: sluice.dev/v1alpha1
kind: ServerlessWorkflow
metadata: {name: alert}
spec:
  flow:
    specVersion: "0.8"
    start: wait
    events: [{name: verdict, type: dev.sluice.policy.verdict, source: sluice}]
    functions: [{name: say, type: custom, operation: sysout}]
    states:
      - name: wait
        type: event
        onEvents:
          - eventRefs: [verdict]
            actions: [{functionRef: {refName: say, arguments: {message: '${ "alert: " + .policy + " said " + .verdict }'}}}]
        end: true`)
	served := kubetest.Await(plane.Env, "alert", func(w *v1.ServerlessWorkflow) bool { return meta.IsStatusConditionTrue(w.Status.Conditions, "Ready") })
	plane.Apply(fmt.Sprintf("{apiVersion: sluice.dev/v1alpha1, kind: PolicyTrigger, metadata: {name: alert}, spec: "+
		"{workflowRef: quota, match: {verdict: Deny}, action: {kind: CloudEvent, spec: {url: %q, source: sluice}}}}", served.Status.Address.URL))
	cli.Expect(1, strings.Fields("check quota --input cpus=9 --arg most=1"))
	testkit.Eventually(t, func() error {
		log, err := os.ReadFile(cli.DataDir.Path(datadir.Log))
		if !strings.Contains(string(log)+plane.Stdout.String()+plane.Stderr.String(), "alert: quota said Deny") {
			return fmt.Errorf("the workflow has not spoken (%w); the trigger: %+v", err, kubetest.Get[v1.PolicyTrigger](plane.Env, "alert").Status)
		}
		return nil
	})
}
