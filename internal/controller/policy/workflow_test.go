package policy_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit/kubetest"
)

func TestPoliciesAreValidatedOnWrite(t *testing.T) {
	const job = "jobs:\n  check:\n    outputs: {allow: 'true'}\n"
	object := func(json string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(json)} }
	cases := map[string]struct {
		workflow *runtime.RawExtension
		want     string
		phrases  []string
	}{
		"shell":   {text(job + "    steps:\n      - run: echo hello\n"), "Ready True/Valid", nil},
		"object":  {object(`{"true": {"workflow_dispatch": {}}, "jobs": {"check": {"outputs": {"allow": "true"}, "steps": []}}}`), "Ready True/Valid", nil},
		"absent":  {nil, "Invalid False/Invalid", []string{"is empty"}},
		"list":    {object(`[1]`), "Invalid False/Invalid", []string{"neither text nor an object"}},
		"syntax":  {text(job + "    steps: [\n"), "Invalid False/Invalid", []string{"spec.workflow:"}},
		"needs":   {text(job + "    needs: nobody\n    steps: []\n"), "Invalid False/Invalid", []string{"nobody"}},
		"cycle":   {text("jobs:\n  a: {needs: b, steps: []}\n  b: {needs: a, steps: []}\n"), "Invalid False/Invalid", []string{"spec.workflow:"}},
		"local":   {text(job + "    steps:\n      - uses: ./judge\n"), "Invalid False/Invalid", []string{"spec.workflow:5:", "line 5: - uses: ./judge"}},
		"unknown": {text(job + "    steps:\n      - uses: sluice/rego@v1\n"), "Invalid False/Invalid", []string{"spec.workflow:5:", "sluice/rego@v1"}},
		"always":  {text(job + "    if: ${{ inputs.x }} == 'y'\n    steps: []\n"), "Invalid False/Invalid", []string{"spec.workflow:4:"}},
		"cel": {text(job + "    steps:\n      - uses: sluice/cel@v1\n        with:\n          rule: objekt.kind == 'Pod'\n"),
			"Invalid False/Invalid", []string{"spec.workflow:7:", "undeclared reference to 'objekt'"}},
	}
	w := newWorld(t).start()
	for name, tc := range cases {
		w.Create(&stored{ObjectMeta: w.Meta(name), Spec: v1.PolicyWorkflowSpec{Workflow: tc.workflow}})
	}
	for name, tc := range cases {
		status := kubetest.Await(w.Env, name, func(p *stored) bool { return p.Status.ObservedGeneration == 1 }).Status
		message := meta.FindStatusCondition(status.Conditions, "Ready").Message
		same(t, name+" ("+message+")", string(status.Phase)+" "+condition(status.Conditions, "Ready"), tc.want)
		for _, phrase := range tc.phrases {
			if !strings.Contains(message, phrase) {
				t.Errorf("%s: want %q in %q", name, phrase, message)
			}
		}
	}

	mended := kubetest.Edit(w.Env, "syntax", func(p *stored) { p.Spec.Workflow, p.Finalizers = text(allowing), []string{"test/keep"} })
	kubetest.Await(w.Env, "syntax", func(p *stored) bool {
		return p.Status.Phase == v1.PolicyWorkflowReady && p.Status.ObservedGeneration == 2
	})
	w.remove(mended)
	kubetest.Await(w.Env, "syntax", func(p *stored) bool {
		return p.Status.Phase == v1.PolicyWorkflowPending && condition(p.Status.Conditions, "Ready") == "False/Terminating"
	})
}
