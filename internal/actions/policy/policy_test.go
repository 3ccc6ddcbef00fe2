package policy_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/internal/actions/builtin"
	"sluice.dev/sluice/internal/actions/policy"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

const (
	celAction     = "sluice/cel@v1"
	deletionLimit = "sluice/deletion-limit@v1"
)

const plan = `{"digest": "sha256:1", "objects": [
  {"kind": "Deployment", "metadata": {"namespace": "shop", "name": "web", "labels": {"owner": "a"}}, "spec": {"replicas": 3}},
  {"kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "settings"}, "data": {"a": "b"}},
  {"kind": "Namespace", "metadata": {"name": "shop"}}],
 "changes": [
  {"action": "create", "kind": "Namespace", "name": "shop"},
  {"action": "delete", "kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data"},
  {"action": "delete", "kind": "Service", "namespace": "shop", "name": "old"}]}`

type with map[string]string

var friday = time.Date(2026, time.March, 6, 23, 30, 0, 0, time.UTC)

func run(t *testing.T, uses, plan string, inputs with, bounds limits.Limits) (violations []string, err error) {
	t.Helper()
	action := policy.BuiltinsAt(func() time.Time { return friday }).Find(uses)
	call := &builtin.Call{With: with{}, Limits: bounds, Log: io.Discard, Outputs: map[string]string{}}
	if plan != "" {
		call.Plan = []byte(plan)
	}
	for _, input := range action.Inputs() {
		if call.With[input.Name] = input.Default; inputs[input.Name] != "" {
			call.With[input.Name] = inputs[input.Name]
		}
	}
	if err := action.Run(t.Context(), call); err != nil {
		if len(call.Outputs) > 0 {
			t.Errorf("a failed step has outputs: %v", call.Outputs)
		}
		return nil, err
	}
	testkit.Must(t, json.Unmarshal([]byte(call.Outputs["violations"]), &violations))
	if got, want := call.Outputs["allow"], fmt.Sprint(len(violations) == 0); got != want {
		t.Errorf("allow is %q with the violations %q", got, violations)
	}
	return violations, nil
}

func TestVerdicts(t *testing.T) {
	const overLimit = "the plan deletes 2 of 4 objects, over the limit of %s: PersistentVolumeClaim shop/data, Service shop/old"
	for name, tc := range map[string]struct {
		uses   string
		inputs with
		want   []string
	}{
		"a rule that holds allows": {celAction, with{"rule": "object.metadata.name != ''"}, []string{}},
		"violations name the objects": {celAction, with{"rule": "has(object.metadata.labels) && 'owner' in object.metadata.labels", "message": "needs an owner"},
			[]string{"ConfigMap shop/settings: needs an owner", "Namespace shop: needs an owner"}},
		"the rule is the default message": {celAction, with{"rule": "object.spec.replicas <\n 3", "kinds": "deployment, Job"},
			[]string{"Deployment shop/web: does not satisfy object.spec.replicas < 3"}},
		"whole numbers are integers": {celAction, with{"rule": "object.spec.replicas % 2 == 1 && object.spec.replicas + 1 > 3.5", "match": "has(object.spec)"}, []string{}},
		"a missing key denies": {celAction, with{"rule": "object.spec.replicas > 0", "kinds": "ConfigMap"},
			[]string{"ConfigMap shop/settings: rule could not be evaluated: no such key: spec; guard a field that may be absent with has()"}},
		"a match that cannot be evaluated denies": {celAction, with{"rule": "true", "match": "object.data", "kinds": "ConfigMap"},
			[]string{"ConfigMap shop/settings: match could not be evaluated: it gave a value of type map, not a bool"}},
		"the word true is not true": {celAction, with{"rule": "dyn('true')", "scope": "plan"},
			[]string{"rule could not be evaluated: it gave a value of type string, not a bool"}},
		"the whole plan is judged once": {celAction, with{"scope": "plan", "rule": "size(plan.objects) <= int(params.most)", "params": `{"most": "2"}`,
			"message-expression": "plan.objects.map(o, o.kind.replace('e', 'E', 1)).join('+') + ' are too many'"},
			[]string{"DEployment+ConfigMap+NamEspace are too many"}},
		"a broken message still denies": {celAction, with{"scope": "plan", "rule": "false", "message": "no", "message-expression": "string(1 / 0)"},
			[]string{"no (message-expression could not be evaluated: division by zero)"}},
		"the clock knows time zones": {celAction, with{"scope": "plan", "rule": "now.getDayOfWeek() == 5 && now.getDayOfWeek('Asia/Tokyo') == 6"}, []string{}},
		"given objects replace the plan's": {celAction, with{"rule": "false", "message": "no", "objects": `{"kind": "Pod", "metadata": {"name": "p"}}`},
			[]string{"Pod p: no"}},

		"deletions at the limit pass":     {deletionLimit, with{"max": "2", "max-percent": "50"}, []string{}},
		"one deletion too many denies":    {deletionLimit, with{"max": "1"}, []string{fmt.Sprintf(overLimit, "1")}},
		"too large a share denies":        {deletionLimit, with{"max-percent": "49"}, []string{fmt.Sprintf(overLimit, "49%")}},
		"no setting forbids any deletion": {deletionLimit, nil, []string{fmt.Sprintf(overLimit, "0")}},
		"a protected kind is never deleted": {deletionLimit, with{"protect": "Namespace\nPersistentVolumeClaim"},
			[]string{"PersistentVolumeClaim shop/data: objects of this kind may not be deleted"}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := run(t, tc.uses, plan, tc.inputs, limits.Default())
			testkit.Must(t, err)
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// doubled nests an operation on x that doubles it. 27 levels pass the limit, yet would be harmless without one.
func doubled(seed, operation string) string {
	return "size([dyn(" + seed + ")]" + strings.Repeat(".map(x, "+operation+")", 27) + ") > 0 || true"
}

func TestMistakesFailTheStep(t *testing.T) {
	const built = "over the limit of 64 MiB"
	long := `{"text": "` + strings.Repeat("a", 12_000) + `"}`
	for name, tc := range map[string]struct {
		uses, plan string
		inputs     with
		want       string
	}{
		"no plan":                    {celAction, "", with{"rule": "true"}, "no plan"},
		"a plan without objects":     {celAction, `{"object": []}`, with{"rule": "true"}, "not in the form"},
		"a plan that is not JSON":    {celAction, `{`, with{"rule": "true"}, "not JSON"},
		"an empty rule":              {celAction, plan, nil, "rule is not valid CEL"},
		"an unknown scope":           {celAction, plan, with{"rule": "true", "scope": "all"}, "use object"},
		"kinds for the whole plan":   {celAction, plan, with{"rule": "true", "scope": "plan", "kinds": "Pod"}, "remove one"},
		"doubling text":              {celAction, plan, with{"rule": doubled("'a'", "x + x")}, built},
		"doubling a list":            {celAction, plan, with{"rule": doubled("[1]", "x + x")}, built},
		"nesting a list":             {celAction, plan, with{"rule": doubled("1", "[x, x]")}, built},
		"squaring text by replace":   {celAction, plan, with{"rule": "params.text.replace('', params.text) != ''", "params": long}, built},
		"squaring text by join":      {celAction, plan, with{"rule": "params.text.split('').join(params.text) != ''", "params": long}, built},
		"deletions with no plan":     {deletionLimit, "", nil, "no plan"},
		"a plan without changes":     {deletionLimit, `{"objects": []}`, nil, "not in the form"},
		"a change that is not known": {deletionLimit, `{"changes": [{"action": "Delete"}]}`, nil, `the action "Delete"`},
		"a negative limit":           {deletionLimit, plan, with{"max": "-1"}, "not negative"},
	} {
		t.Run(name, func(t *testing.T) {
			patient := limits.Default()
			patient.EvaluationTime = testkit.Patience
			if _, err := run(t, tc.uses, tc.plan, tc.inputs, patient); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}

func TestALongEvaluationStopsAtTheTimeLimit(t *testing.T) {
	brief := limits.Default()
	brief.EvaluationTime = 10 * time.Millisecond
	inputs := with{"scope": "plan", "rule": "params.all(a, params.all(b, params.all(c, true))) || true", "params": "[" + strings.Repeat("0,", 400) + "0]"}
	if _, err := run(t, celAction, plan, inputs, brief); err == nil || !strings.Contains(err.Error(), "--max-evaluation-time") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheFirstViolationsAreListed(t *testing.T) {
	many := `{"objects": [` + strings.Repeat(`{"kind": "Pod"},`, 249) + `{}]}`
	got, err := run(t, celAction, many, with{"rule": "false"}, limits.Default())
	testkit.Must(t, err)
	if len(got) != 101 || !strings.HasPrefix(got[100], "and 150 more") {
		t.Errorf("got %d violations, ending in %q", len(got), got[len(got)-1])
	}
}

func TestMistakesAreFoundAtLoad(t *testing.T) {
	for _, tc := range []struct{ uses, input, value, want string }{
		{celAction, "rule", "objekt.kind == 'Pod'", "undeclared reference to 'objekt' (at 1:1"},
		{celAction, "rule", "1 + 1", "must give a bool"},
		{celAction, "match", "object.kind.matches('(')", "match is not valid CEL"},
		{celAction, "message-expression", "true", "must give a string"},
		{celAction, "params", "{} x", "not JSON"},
		{deletionLimit, "max-percent", "101", "0 to 100"},
	} {
		err := policy.Builtins().Find(tc.uses).(builtin.Checker).Check(tc.input, tc.value)
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: %s: got %v, want %q", tc.input, tc.value, err, tc.want)
		}
	}
}
