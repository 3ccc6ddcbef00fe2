package actions_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/actions/report"
)

func TestOnlyAnExplicitAllowPasses(t *testing.T) {
	const yes = "a: {outputs: {allow: true}}"
	const declared = "on: {workflow_call: {outputs: {allow: {value: '${{ jobs.b.outputs.ok }}'}}}}\n"
	for name, tc := range map[string]struct{ workflow, denial string }{
		"a boolean true":                    {workflow: "jobs: {" + yes + "}"},
		"the word in any case":              {workflow: "jobs: {a: {outputs: {Allow: 'TRUE'}}}"},
		"beside a job that does not judge":  {workflow: "jobs: {" + yes + ", b: {steps: []}, c: {if: false}}"},
		"at the top level":                  {workflow: declared + "jobs: {b: {outputs: {ok: true}}}"},
		"false":                             {"jobs: {a: {outputs: {allow: false}}}", "set allow to false"},
		"no allow at all":                   {"jobs: {a: {}}", "no allow output"},
		"a false beside a true":             {"jobs: {" + yes + ", b: {outputs: {allow: false}}}", `job "b"`},
		"an empty one beside a true":        {"jobs: {" + yes + ", b: {outputs: {allow: '${{ vars.unset }}'}}}", "empty"},
		"a malformed one beside a true":     {"jobs: {" + yes + ", b: {outputs: {allow: 'yes'}}}", `"yes"`},
		"a number":                          {"jobs: {a: {outputs: {allow: 1}}}", `"1"`},
		"a false top level beside a true":   {declared + "jobs: {" + yes + ", b: {outputs: {ok: false}}}", "the workflow"},
		"a true beside a failed job":        {"jobs: {" + yes + ", b: {steps: [run: exit 1]}}", "did not succeed"},
		"a true from a forgiven failure":    {"jobs: {a: {continue-on-error: true, outputs: {allow: true}, steps: [run: exit 1]}}", "gave no verdict"},
		"a false leg before a true one":     {"jobs: {a: {strategy: {matrix: {v: [false, true]}}, outputs: {allow: '${{ matrix.v }}'}}}", "a (false)"},
		"a true beside a skipped reusable":  {"jobs: {" + yes + ", b: {if: false, uses: team/flows/w.yml@v1}}", `job "b"`},
		"a true beside a masked false":      {"jobs: {" + yes + ", b: {outputs: {allow: false}, steps: [run: 'echo ::add-mask::false']}}", `job "b"`},
		"a true from a job that timed out":  {"jobs: {a: {timeout-minutes: 0.001, outputs: {allow: true}, steps: [run: '" + forever + "']}}", "timed out"},
		"a masked top level beside a true":  {declared + "jobs: {" + yes + ", b: {outputs: {ok: false}, steps: [run: 'echo ::add-mask::false']}}", "the workflow"},
		"a true whose job has a bad matrix": {"jobs: {a: {strategy: {matrix: {v: '${{ fromJSON(''[]'') }}'}}, outputs: {allow: true}}}", "no values"},
	} {
		t.Run(name, func(t *testing.T) {
			run := newRig(t, nil).gate(tc.workflow)
			if tc.denial != "" {
				run.denies(tc.denial)
			} else if decision := actions.Verdict(run.Result); !decision.Allow {
				t.Errorf("got %+v, want an allow", decision)
			}
		})
	}
}

func TestAnEmptyResultDenies(t *testing.T) {
	if actions.Verdict(actions.Result{}).Allow {
		t.Error("an empty result allowed")
	}
}

func TestViolationsAreReadInEveryForm(t *testing.T) {
	for text, want := range map[string][]actions.Violation{
		"one\n\ntwo":                      {{Message: "one"}, {Message: "two"}},
		`"quoted"`:                        {{Message: "quoted"}},
		`{"msg": "m", "policyId": "p"}`:   {{Message: "m", PolicyID: "p"}},
		`["a", {"msg": "b"}, "a", 7]`:     {{Message: "a"}, {Message: "b"}, {Message: "7"}},
		`[{"other": 1}]`:                  {{Message: `{"other": 1}`}},
		`[]`:                              {{Message: `job "a" set allow to false`}},
		`[not json] but still a sentence`: {{Message: "[not json] but still a sentence"}},
	} {
		job := report.Job{Name: "a", Progress: report.Progress{Status: report.Success}, Outputs: map[string]string{"allow": "false", "violations": text}}
		got := actions.Verdict(actions.Result{Status: report.Success, Jobs: []report.Job{job}})
		if diff := cmp.Diff(want, got.Violations); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}
