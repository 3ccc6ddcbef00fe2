package expr_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/internal/actions/expr"
	"sluice.dev/sluice/internal/testkit"
)

func eval(t *testing.T, source string, env expr.Env) (expr.Value, error) {
	t.Helper()
	parsed, err := expr.Parse(source, expr.Anything)
	testkit.Must(t, err)
	return parsed.Eval(env)
}

func contexts(t *testing.T, text string) expr.Env {
	t.Helper()
	value, err := expr.ParseJSON([]byte(text))
	testkit.Must(t, err)
	return expr.Env{Contexts: value.Object()}
}

func TestValues(t *testing.T) {
	env := contexts(t, `{"env": {"path": "lower", "PATH": "upper"}, "m": [[1, 2], [3], 4]}`)
	for source, want := range map[string]string{
		"'a''b''c'":                       `"a'b'c"`,
		"env.path":                        `"lower"`,
		"env.PATH":                        `"upper"`,
		"m.*.*":                           `[1,2,3]`,
		"m[1.9]":                          `[3]`,
		"m == m && m >= m":                `true`,
		"m[0] == m[1]":                    `false`,
		"env.missing.deeper":              `null`,
		"format('{0} {1}', 1e15, 1e-5)":   `"1E+15 1E-05"`,
		"format('{0}', 100000000000000)":  `"100000000000000"`,
		"format('{0}', 1, fromJSON('{'))": `"1"`,
		"case(true, 1, fromJSON('{'))":    `1`,
		"false && fromJSON('{')":          `false`,
		"'1_0' == 10 || 'inf' > 1":        `false`,
		"contains(env, 'Object')":         `false`,
	} {
		got, err := eval(t, source, env)
		if err != nil || asJSON(t, got) != want {
			t.Errorf("%s = %s, %v; want %s", source, asJSON(t, got), err, want)
		}
	}
}

func TestTemplates(t *testing.T) {
	for source, want := range map[string]string{
		"plain }}":                      `"plain }}"`,
		"${{ 1 }}":                      `1`,
		" ${{ 1 }}":                     `" 1"`,
		"${{ null }}-${{ true }}":       `"-true"`,
		"${{ format('{{{0}}}', 'a') }}": `"{a}"`,
		"${{ '${{ 1 }}' }}!":            `"${{ 1 }}!"`,
	} {
		template, err := expr.ParseTemplate(source, expr.Scope{})
		testkit.Must(t, err)
		if got, err := template.Eval(expr.Env{}); err != nil || asJSON(t, got) != want {
			t.Errorf("%s = %s, %v; want %s", source, asJSON(t, got), err, want)
		}
	}
}

func TestErrorsPointIntoTheTemplate(t *testing.T) {
	for source, want := range map[string]int{
		"a ${{ 1":                   2,
		"a ${{ 'x }}":               2,
		"a ${{ }}":                  5,
		"${{ 1 }} ${{ secrets.x }}": 13,
		"${{ always() }}":           4,
		"${{ hashFiles('x') }}":     4,
	} {
		_, err := expr.ParseTemplate(source, expr.Scope{Contexts: []string{"env"}})
		if fault, ok := errors.AsType[*expr.Error](err); !ok || fault.Offset != want {
			t.Errorf("%s: got %v, want an error at offset %d", source, err, want)
		}
	}
}

func TestConditionsNeedSuccessUnlessTheyAskForAStatus(t *testing.T) {
	for source, want := range map[string][4]bool{
		"":                     {true, false, false, false},
		"1 == 1":               {true, false, false, false},
		"${{ false }}":         {false, false, false, false},
		"${{ false }} == true": {true, false, false, false},
		"always()":             {true, true, true, true},
		"${{ !cancelled() }}":  {true, true, false, true},
		"true && Failure()":    {false, true, false, false},
		"'always()'":           {true, false, false, false},
	} {
		condition, err := expr.ParseCondition(source, expr.Anything)
		testkit.Must(t, err)
		var got [4]bool
		for i, status := range []expr.Status{expr.Success, expr.Failure, expr.Cancelled, expr.Skipped} {
			got[i], err = condition.Holds(expr.Env{Status: status})
			testkit.Must(t, err)
		}
		if mixed := strings.Contains(source, "}} =="); got != want || condition.Mixed() != mixed {
			t.Errorf("%q holds %v, mixed %v; want %v, %v", source, got, condition.Mixed(), want, mixed)
		}
	}
}

func TestReferencesListWhatAnExpressionReads(t *testing.T) {
	parsed, err := expr.Parse("Inputs.Flag && needs['a'].outputs[env.KEY] || toJSON(steps.*.outcome)", expr.Anything)
	testkit.Must(t, err)
	want := [][]string{{"inputs", "flag"}, {"needs", "a", "outputs"}, {"env", "key"}, {"steps"}}
	if diff := cmp.Diff(want, parsed.References()); diff != "" {
		t.Error(diff)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	bomb := strings.Repeat("format('{0}{0}{0}{0}{0}{0}{0}{0}', ", 40) + "'x'" + strings.Repeat(")", 40)
	deep := "toJSON(fromJSON('" + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "'))"
	for _, source := range []string{bomb, deep} {
		if _, err := eval(t, source, expr.Env{MaxMemory: expr.WorkflowMemory}); err == nil || !strings.Contains(err.Error(), "limit of 10240 KiB") {
			t.Errorf("%.40s: got %v, want the memory limit", source, err)
		}
	}
	env := expr.Env{Contexts: expr.NewObject().Set("big", expr.String(strings.Repeat("x", 400_000)))}
	if _, err := eval(t, strings.Repeat("toJSON(big) == '' || ", 20)+"true", env); err != nil {
		t.Errorf("results that are no longer held still count: %v", err)
	}
}

func TestLengthIsBounded(t *testing.T) {
	fits := "'" + strings.Repeat("é", expr.MaxLength-2) + "'"
	if _, err := expr.Parse(fits, expr.Scope{}); err != nil {
		t.Error(err)
	}
	if _, err := expr.Parse(fits+" ", expr.Scope{}); err == nil {
		t.Error("an expression over the limit was read")
	}
}

func randomValue(random *rand.Rand, depth int) expr.Value {
	texts := []string{"", " ", "0", "1", "0x1", "a", "A", "ı", "I", "'", "\"\\\n\x01", "{0}", "}}", "é😊"}
	switch kind := random.IntN(4 + 2*min(depth, 1)); kind {
	case 0:
		return expr.Value{}
	case 1:
		return expr.Bool(random.IntN(2) == 0)
	case 2:
		return expr.Number(float64(random.IntN(9)-4) / 4)
	case 3:
		return expr.String(texts[random.IntN(len(texts))])
	case 4:
		return expr.Array(randomValue(random, depth-1), randomValue(random, depth-1))
	default:
		return expr.NewObject().Set(texts[random.IntN(len(texts))], randomValue(random, depth-1)).Set("k", randomValue(random, depth-1)).Value()
	}
}

func TestLawsHoldForRandomValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		a, b := randomValue(random, 3), randomValue(random, 3)
		env := expr.Env{Contexts: expr.NewObject().Set("a", a).Set("b", b)}
		quoted := "'" + strings.ReplaceAll(a.String(), "'", "''") + "'"
		for _, law := range [][2]string{
			{"a == b", "b == a"},
			{"a != b", "!(a == b)"},
			{"a <= b", "b >= a"},
			{"a < b && a > b", "false"},
			{"!(a && b)", "!a || !b"},
			{"fromJSON(toJSON(a))", "a"},
			{"format('{0}', a)", quoted},
		} {
			left, leftErr := eval(t, law[0], env)
			right, rightErr := eval(t, law[1], env)
			if leftErr != nil || rightErr != nil || asJSON(t, left) != asJSON(t, right) {
				t.Fatalf("%s differs from %s for %s (%v, %v)", law[0], law[1], asJSON(t, env.Contexts.Value()), leftErr, rightErr)
			}
		}
	}
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"a.*.b[0] == 'x''y'", "format('{0}}', -.5e3)", "!(1 && case(true, a, toJSON(a)))", "1 }} ${{ 0o7", "\xff"} {
		f.Add(seed)
	}
	a, err := expr.ParseJSON([]byte(`{"a": [{"b": [1, "x"]}, null]}`))
	testkit.Must(f, err)
	f.Fuzz(func(t *testing.T, source string) {
		template, err := expr.ParseTemplate("${{"+source+"}}", expr.Anything)
		var value expr.Value
		if err == nil {
			value, err = template.Eval(expr.Env{Contexts: a.Object()})
		}
		if fault, ok := errors.AsType[*expr.Error](err); err != nil && (!ok || fault.Error() == "") {
			t.Fatalf("an error without a place: %v", err)
		}
		if _, err := expr.ParseJSON([]byte(asJSON(t, value))); err != nil {
			t.Fatalf("the value is not JSON: %v", err)
		}
	})
}
