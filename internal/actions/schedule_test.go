package actions_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/testkit"
)

func contextWithCause(t *testing.T, cause string) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(t.Context())
	return ctx, func() { cancel(errors.New(cause)) }
}

func TestIndependentJobsRunAtTheSameTime(t *testing.T) {
	newRig(t, nil).build(`
jobs:
	a:
		steps: [run: "touch $SHARED/a; ` + until("b") + `"]
	b:
		steps: [run: "touch $SHARED/b; ` + until("a") + `"]`).passes()
}

func TestJobConditionsSeeAFailedAncestor(t *testing.T) {
	run := newRig(t, nil).build(`
jobs:
	a:
		outputs: {x: kept}
		steps: [run: exit 3]
	b:
		needs: a
		steps: [run: echo b]
	c:
		needs: [A, b]
		if: failure()
		steps: [run: "echo ${{ needs.a.result }} ${{ needs.b.result }} ${{ needs.a.outputs.x }}"]`).
		ends(report.Failure, `job "a"`, "exit code 3").jobs("a=failure b=skipped c=success").prints("Error: exit code 3", "failure skipped kept")
	if len(run.Outputs) != 0 || run.Annotations[0].Level != report.Error {
		t.Errorf("got outputs %v and annotations %v; want no outputs, and the error first", run.Outputs, run.Annotations)
	}
}

func TestChoosingAJobAlsoRunsWhatItNeeds(t *testing.T) {
	r := newRig(t, nil)
	request := r.request(actions.Gate, "jobs: {a: {}, build: {needs: a}, c: {}}")
	request.Jobs = []string{"build"}
	r.run(request).jobs("a=success build=success")
	request.Jobs = []string{"biuld"}
	r.run(request).ends(report.Failure, `did you mean "build"`)
}

func TestContinueOnErrorForgivesAJob(t *testing.T) {
	run := newRig(t, nil).build(`
jobs:
	a:
		strategy: {max-parallel: 1, matrix: {shaky: [true, false]}}
		continue-on-error: ${{ matrix.shaky }}
		steps: [run: "! ${{ matrix.shaky }}"]
	b:
		needs: a
		steps: [run: "test ${{ needs.a.result }} = success"]`).passes().jobs("a.1=failure a.2=success b=success")
	if !run.Jobs[0].Tolerated || run.Jobs[0].Name != "a (true)" {
		t.Errorf("got %+v, want a tolerated job named for its leg", run.Jobs[0])
	}
}

func TestFailFastCancelsRunningAndWaitingLegs(t *testing.T) {
	newRig(t, nil).build(`
jobs:
	a:
		strategy: {max-parallel: 2, matrix: {n: [1, 2, 3]}}
		steps:
			- {if: matrix.n == 1, run: "touch $SHARED/up; `+forever+`"}
			- run: `+until("up")+`; exit 1`).ends(report.Failure, `job "a (2)"`).jobs("a.1=cancelled a.2=failure a.3=cancelled")
}

func TestWithoutFailFastEveryLegRunsAndMaxParallelHolds(t *testing.T) {
	run := newRig(t, nil).build(`
jobs:
	a:
		strategy: {fail-fast: false, max-parallel: 1, matrix: {n: [1, 0, 0]}}
		steps:
			- run: echo ${{ strategy.job-index }}/${{ strategy.job-total }}; exit ${{ matrix.n }}`).
		jobs("a.1=failure a.2=success a.3=success").prints("0/3", "Error: exit code 1", "1/3", "2/3")
	if run.Jobs[2].Started.Before(run.Jobs[1].Finished) {
		t.Error("two legs ran at once")
	}
}

func TestLegsAddToTheOutputsOfTheirJob(t *testing.T) {
	run := newRig(t, nil).gate(`
jobs:
	list:
		outputs: {all: '{"n": ["x", "y"]}'}
	a:
		needs: list
		strategy:
			matrix: |
				${{ fromJSON(needs.list.outputs.all) }}
		outputs:
			x: ${{ matrix.n == 'x' && 'one' || '' }}
			y: ${{ matrix.n == 'y' && 'two' || '' }}`).passes()
	if diff := cmp.Diff(map[string]string{"x": "one", "y": "two"}, run.Outputs["a"]); diff != "" {
		t.Error(diff)
	}
}

func TestAJobTimeoutStopsItsStepRunsCleanUpAndFailsTheRun(t *testing.T) {
	run := newRig(t, nil).build(`
jobs:
	a:
		timeout-minutes: 0.002
		steps:
			- run: `+forever+`
			- run: echo never
			- {if: cancelled(), run: "echo ${{ job.status }}"}`).ends(report.Failure, "timed out after 120ms").jobs("a=cancelled")
	run.prints("cancelled")
}

func TestAStepTimeoutFailsOnlyThatStep(t *testing.T) {
	newRig(t, nil).build(steps(
		"{id: slow, timeout-minutes: 0.001, continue-on-error: true, run: '"+forever+"'}",
		"run: echo ${{ steps.slow.outcome }} ${{ steps.slow.conclusion }}",
	)).passes().prints("Error: timed out after 60ms; raise timeout-minutes if it needs longer", "failure success")
}

func TestCancellingInterruptsTheStepAndThenRunsAlwaysWork(t *testing.T) {
	r := newRig(t, nil)
	r.options.Grace = testkit.Patience
	ctx, cancel := contextWithCause(t, "stopped by the user")
	run := r.start(ctx, r.request(actions.Build, `
jobs:
	a:
		steps:
			- run: trap 'echo interrupted; exit 1' INT; echo up; `+forever+`
			- {if: always(), run: echo tidy}
	b:
		needs: a
		steps: [run: echo never]
	c:
		needs: a
		if: cancelled()
		steps: [run: echo told]`)).await("a| up")
	cancel()
	run.wait().ends(report.Cancelled, "stopped by the user").jobs("a=cancelled b=cancelled c=success").prints("up", "interrupted", "tidy", "told")
}

func TestARunningAlwaysStepOutlivesCancellationButNotAbort(t *testing.T) {
	r := newRig(t, nil)
	r.options.Grace, r.options.Cleanup = instant, 2*testkit.Patience
	ctx, cancel := contextWithCause(t, "stop")
	request := r.request(actions.Build, steps(`{if: always(), run: "trap '' INT; echo up; `+until("go")+"; echo alive; "+forever+`"}`, "{if: always(), run: echo never}"))
	abort := make(chan struct{})
	request.Abort = abort
	run := r.start(ctx, request).await("a| up")
	cancel()
	r.signal("go")
	run.await("a| alive")
	close(abort)
	run.wait().ends(report.Cancelled).prints("up", "alive")
}

func TestCleanUpAfterCancellationIsBounded(t *testing.T) {
	r := newRig(t, nil)
	r.options.Cleanup = instant
	ctx, cancel := contextWithCause(t, "stop")
	run := r.start(ctx, r.request(actions.Build, steps("{if: always(), run: 'echo up; "+forever+"'}"))).await("a| up")
	cancel()
	run.wait().ends(report.Cancelled, "stop")
}

func TestAConcurrencyGroupRunsOneAndKeepsTheNewestWaiting(t *testing.T) {
	r := newRig(t, nil)
	request := r.request(actions.Build, `
jobs:
	a:
		concurrency: deploy-${{ github.ref }}
		steps: [run: "mkdir $SHARED/lock; echo up; `+until("go")+`; rmdir $SHARED/lock"]`)
	first := r.start(t.Context(), request).await("a| up")
	second := r.start(t.Context(), request).await("waiting for concurrency group")
	third := r.start(t.Context(), request)
	second.wait().ends(report.Cancelled, "newer work in concurrency group").prints()

	other := r.request(actions.Build, "\njobs:\n  a:\n    concurrency: deploy-\n    steps: [run: echo free]")
	other.Scope = "another project"
	r.run(other).passes()

	r.signal("go")
	first.wait().passes()
	third.wait().passes()
}

func TestCancelInProgressReplacesARunningWorkflow(t *testing.T) {
	r := newRig(t, nil)
	const head = "\nconcurrency: {group: Main, cancel-in-progress: true}"
	first := r.start(t.Context(), r.request(actions.Build, head+steps("run: echo up; "+forever))).await("a| up")
	r.build(head + steps("run: echo second")).passes()
	first.wait().ends(report.Cancelled, `concurrency group "main"`)
}

func TestAJobInItsWorkflowsGroupFailsRatherThanWaitsForEver(t *testing.T) {
	newRig(t, nil).gate("concurrency: g\njobs: {a: {concurrency: G}}").ends(report.Failure, "wait for ever")
}

func TestInputsTakeTheirDeclaredTypes(t *testing.T) {
	r := newRig(t, nil)
	request := r.request(actions.Build, `
on:
	workflow_dispatch:
		inputs:
			dry: {type: boolean, default: true}
			count: {type: number, required: true}
			tier: {type: choice, options: [low, high]}`+
		steps(`run: echo '${{ toJSON(inputs.dry) }} ${{ toJSON(inputs.count) }} ${{ inputs.tier }} ${{ toJSON(github.event.inputs.dry) }}'`))
	request.GitHub.Event = "workflow_dispatch"
	r.run(request).ends(report.Failure, `input "count" is required`)
	request.Inputs = map[string]string{"count": "many", "dry": "no", "tier": "mid"}
	r.run(request).ends(report.Failure, "its type is number", "its type is boolean", "use one of: low, high")
	request.Inputs = map[string]string{"count": "3", "dry": "false"}
	r.run(request).passes().prints(`false 3 low "false"`)
}

func TestAGateSeesUndeclaredInputsAndDeclaredDefaults(t *testing.T) {
	r := newRig(t, nil)
	request := r.request(actions.Gate, `
on: {workflow_call: {inputs: {most: {type: number, default: 2}}}}
jobs: {a: {outputs: {seen: "${{ inputs.most }} ${{ inputs.extra }}"}}}`)
	request.Inputs = map[string]string{"extra": "given"}
	if seen := r.run(request).passes().Outputs["a"]["seen"]; seen != "2 given" {
		t.Errorf("got %q", seen)
	}
}

const called = `
on:
  workflow_call:
    inputs: {n: {type: number, required: true}}
    secrets: {key: {required: true}}
    outputs: {twice: {value: "${{ jobs.inner.outputs.twice }}"}}
jobs:
  inner:
    runs-on: linux
    outputs: {twice: "${{ steps.s.outputs.v }}"}
    steps:
      - id: s
        run: echo "v=$((2 * ${{ inputs.n }}))" >> $GITHUB_OUTPUT; echo "[$OUTER] [${{ secrets.key }}] [${{ secrets.other }}]"
`

func TestAReusableWorkflowGetsOnlyWhatIsPassedAndReturnsOutputs(t *testing.T) {
	r := newRig(t, testkit.Files{".github/workflows/called.yml": called})
	caller := func(passed string) *trial {
		request := r.request(actions.Build, `
env: {OUTER: leak}
jobs:
	call: {uses: ./.github/workflows/called.yml, `+passed+`}
	after:
		needs: call
		steps: [run: "echo ${{ needs.call.outputs.twice }}"]`)
		request.Secrets = map[string]string{"key": "first-secret", "other": "second-secret"}
		return r.run(request)
	}
	caller("with: {n: 21}, secrets: {key: '${{ secrets.key }}'}").passes().
		jobs("call=success call/inner=success after=success").prints("[] [***] []", "42")
	caller("with: {n: 1}, secrets: inherit").passes().prints("[] [***] [***]", "2")
	caller("with: {m: 1}").ends(report.Failure, `has no input "m"`, `input "n" is required`, `needs the secret "key"`)
}

func TestAWorkflowThatCallsItselfStopsAtTheNestingLimit(t *testing.T) {
	const loop = "\non: workflow_call\njobs: {a: {uses: ./loop.yml}}"
	newRig(t, testkit.Files{"loop.yml": loop}).build(loop).ends(report.Failure, "nested more than 10 deep")
}

func TestQueueMaxLetsEveryWaitingJobRun(t *testing.T) {
	r := newRig(t, nil)
	const job = `
jobs:
	a:
		strategy: {matrix: {n: [1, 2, 3, 4]}}
		concurrency: {group: g, queue: "${{ 'QUEUE' }}"}
		steps: [run: "mkdir $SHARED/lock; echo in; rmdir $SHARED/lock"]`
	r.build(strings.Replace(job, "QUEUE", "max", 1)).passes().prints("in", "in", "in", "in")
	r.build(strings.Replace(job, "QUEUE", "all", 1)).ends(report.Failure, "use single or max")
}
