package expr_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"sluice.dev/sluice/internal/actions/expr"
	"sluice.dev/sluice/internal/testkit"
)

type outcome struct {
	Kind  string
	Value expr.Value
}

type vector struct {
	Expr        string
	Contexts    expr.Value
	Result, Err *outcome
}

func TestGitHubVectors(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testkit.Conformance(t, "expressions"), "*.json"))
	testkit.Must(t, err)
	count := 0
	for _, file := range files {
		raw, err := os.ReadFile(file)
		testkit.Must(t, err)
		var groups map[string][]vector
		testkit.Must(t, json.Unmarshal(raw, &groups))
		for _, vectors := range groups {
			for _, v := range vectors {
				count++
				checkVector(t, v)
			}
		}
	}
	if count == 0 {
		t.Fatal("found no vectors")
	}
	t.Logf("checked %d vectors", count)
}

func checkVector(t *testing.T, v vector) {
	t.Helper()
	var got expr.Value
	parsed, err := expr.Parse(v.Expr, expr.Scope{Contexts: v.Contexts.Object().Keys()})
	if err == nil {
		got, err = parsed.Eval(expr.Env{Contexts: v.Contexts.Object()})
	}
	switch fault, _ := errors.AsType[*expr.Error](err); {
	case v.Err != nil && (fault == nil || string(fault.Stage) != v.Err.Kind):
		t.Errorf("%s: got error %v, want one from %s", v.Expr, err, v.Err.Kind)
	case v.Err != nil:
	case err != nil:
		t.Errorf("%s: %v", v.Expr, err)
	case got.Kind().String() != v.Result.Kind || asJSON(t, got) != asJSON(t, v.Result.Value):
		t.Errorf("%s = %s %s, want %s %s", v.Expr, got.Kind(), asJSON(t, got), v.Result.Kind, asJSON(t, v.Result.Value))
	}
}

func asJSON(t testing.TB, v expr.Value) string {
	t.Helper()
	text, err := v.MarshalJSON()
	testkit.Must(t, err)
	return string(text)
}
