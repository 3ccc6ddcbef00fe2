package actions_test

import (
	"testing"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/testkit"
)

func TestTextOutsideTheBracesWarnsABuildAndIsRefusedInAGate(t *testing.T) {
	text := "\nenv: {X: n}" + steps("if: ${{ env.X }} == 'y'\n        run: echo ran")
	newRig(t, nil).build(text).passes().prints("ran").annotated("always true")

	problems := actions.Validate("gate.yml", []byte(text), actions.LoadOptions{Mode: actions.Gate})
	contains(t, problems.Errors().Error(), "gate.yml:6:13:", "always true")
}

const flagAction = `
inputs: {flag: {type: boolean}}
runs:
  using: composite
  steps:
    - {shell: bash, run: "echo ${{ toJSON(inputs.flag) == '\"false\"' }} ${{ inputs.flag == 'true' }}"}
    - {shell: bash, run: echo bare, if: inputs.flag}
`

func TestCompositeInputsAreStringsAndABareTestOfOneIsCaught(t *testing.T) {
	r := newRig(t, nil)
	newActionServer(r).repo("team/flag").Commit("first", testkit.Files{"action.yml": flagAction})
	text := steps("{uses: team/flag@main, with: {flag: false}}")

	run := r.build(text).passes().annotated("inputs.flag is a string")
	contains(t, run.log(), "a| true false\n", "a| bare\n")

	r.gate(text).ends(report.Failure, "action.yml:7:", "inputs.flag == 'true'").prints().denies()
}

func TestTheTextFalseCannotOpenAConditionInAGate(t *testing.T) {
	r := newRig(t, nil)
	text := steps("{id: s, run: echo ok=false >> $GITHUB_OUTPUT}", "{if: steps.s.outputs.ok, run: 'true'}")
	r.build(text).passes().annotated("counts as true")
	r.gate(text).ends(report.Failure, "counts as true")
}

func TestAJobSkippedForADistantAncestorNamesIt(t *testing.T) {
	run := newRig(t, nil).build(`
jobs:
	a:
		if: false
		steps: [run: echo a]
	b:
		needs: a
		if: always()
		steps: [run: echo b]
	c:
		needs: b
		steps: [run: echo c]`).passes().jobs("a=skipped b=success c=skipped")
	contains(t, run.Jobs[2].Reason, `job "a" was skipped`)
}

func TestPipefailFollowsGitHubInABuildAndIsAlwaysOnInAGate(t *testing.T) {
	r := newRig(t, nil)
	r.build(steps("run: false | true")).passes()
	r.build(steps("{run: false | true, shell: bash}")).ends(report.Failure, "exit code 1")
	for _, shell := range []string{"", ", shell: bash", ", shell: sh", ", shell: 'bash --norc {0}'", ", shell: '/bin/sh {0}'"} {
		r.gate(steps("{run: false | true"+shell+"}")).ends(report.Failure, "exit code 1")
		r.gate(steps("{run: true | true" + shell + "}")).passes()
	}
}

func TestAGateWhoseDecidingJobDidNotRunDenies(t *testing.T) {
	r := newRig(t, nil)
	r.gate(`
jobs:
	test:
		steps: [run: exit 1]
	result:
		needs: test
		outputs: {allow: true}`).jobs("test=failure result=skipped").denies("exit code 1")
	r.gate("jobs: {a: {if: false, outputs: {allow: true}}}").passes().denies("skipped")
	r.gate("jobs: {a: {outputs: {allow: true}}, b: {if: false, outputs: {allow: true}}}").passes().denies(`job "b" gave no verdict`)

	ctx, cancel := contextWithCause(t, "cancelled by hand")
	run := r.start(ctx, r.request(actions.Gate, "jobs: {a: {outputs: {allow: true}, steps: [run: 'echo up; "+forever+"']}}")).await("a| up")
	cancel()
	run.wait().jobs("a=cancelled").denies("cancelled by hand")
}

func TestAnUnknownRunnerLabelFailsTheJobByName(t *testing.T) {
	r := newRig(t, nil)
	r.options.Labels = []string{"Big"}
	job := func(labels string) string {
		return "\njobs: {a: {runs-on: " + labels + ", outputs: {allow: true}, steps: [run: echo ran]}}"
	}
	r.build(job("[self-hosted, gpu]")).ends(report.Failure, "[self-hosted, gpu]", "--label gpu").prints()
	r.gate(job("[self-hosted, gpu]")).denies("gpu")
	r.build(job("{group: vault}")).ends(report.Failure, "vault")
	r.build(job("[ubuntu-24.04, linux, big]")).passes()
}

func TestAnUnquotedVersionWarnsAndAQuotedOneArrivesWhole(t *testing.T) {
	run := newRig(t, nil).build(`
jobs:
	a:
		strategy:
			max-parallel: 1
			matrix: {go: [1.20, '1.20', 3.0, 1.21]}
		steps:
			- run: echo ${{ matrix.go }}`).passes().prints("1.2", "1.20", "3", "1.21").annotated("quote it, as '1.20'", "'3.0'")
	if len(run.Annotations) != 2 || run.Annotations[0].Line != 6 {
		t.Errorf("got %+v, want two warnings for line 6", run.Annotations)
	}
}

func TestAMaskedOutputReachesTheNextJobButNoLogOrResult(t *testing.T) {
	run := newRig(t, nil).build(`
jobs:
	a:
		outputs: {token: '${{ steps.s.outputs.token }}', plain: visible}
		steps:
			- id: s
				run: |
					echo "token=s3cr3t" >> "$GITHUB_OUTPUT"
					echo "::add-mask::s3cr3t"
	b:
		needs: a
		steps:
			- run: echo ${{ needs.a.outputs.token }}; echo ${{ needs.a.outputs.token }} | tr 3 e`).
		passes().prints("***", "secret").hides("s3cr3t").annotated(`output "token" of job "a" holds a secret`)
	if outputs := run.Outputs["a"]; len(outputs) != 1 || outputs["plain"] != "visible" {
		t.Errorf("outputs are %v, want only the plain one", outputs)
	}
}
