package expr_test

import (
	"testing"

	"sluice.dev/sluice/internal/flow/config"
	"sluice.dev/sluice/internal/flow/expr"
	"sluice.dev/sluice/internal/flow/value"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

func TestStringsOfArguments(t *testing.T) {
	t.Setenv("OF_THE_PROCESS", "private")
	data, err := value.Decode([]byte(`{"name":"Ann","age":20,"first-name":"A","pets":[{"n":1},{"n":2}]}`))
	testkit.Must(t, err)
	scope := &expr.Scope{
		Limits: limits.Default(), Constants: value.Object{"k": 1},
		Config:   config.New(config.Sources{File: map[string]string{"db.user": "u"}, Environment: map[string]string{"API_KEY": "k"}}),
		Workflow: expr.Workflow{InstanceID: "i", Headers: map[string]string{"x-trace": "t"}},
	}
	for language, cases := range map[expr.Language]map[string]string{
		expr.JQ: {
			".name": `"Ann"`, "${ .age + 1 }": `21`, "{{ .name }}": `"Ann"`, ".pets[].n": `[1,2]`, "{a: .age}": `{"a":20}`,
			"Hello": `"Hello"`, "length": `"length"`, "2024-01-02": `"2024-01-02"`, "1.10": `"1.10"`, "example.com": `"example.com"`,
			"Hi ${ .name }, ${ .age }!": `"Hi Ann, 20!"`, "${ .name } ${ .age }": `"Ann 20"`, `Hi \(.name)`: `"Hi Ann"`,
			"$SECRET.db.user": `"u"`, `$SECRET."db.user"`: `"u"`, "$SECRET.api.key": `"k"`, "$SECRET.absent": `null`, "$SECRET | keys": `["db","db.user"]`,
			`$WORKFLOW.headers."X-Trace"`: `"t"`, "${ env }": `{}`, "$ENV.OF_THE_PROCESS": `null`, "$SECRET.OF_THE_PROCESS": `null`,
		},
		expr.JSONPath: {
			"$.name": `"Ann"`, ".name": `"Ann"`, "$.first-name": `"A"`, "$.absent": `null`, "$.pets[*].n": `[1,2]`, "$..n": `[1,2]`,
			"$.pets[?(@.n > 1)].n": `[2]`, "$.[?(@.age >= 18)].name": `["Ann"]`, "$[?(@.name =~ /a.*/i)].age": `[20]`, "$.pets.length()": `2`,
			"$.name is $.age": `"Ann is 20"`, "Hello": `"Hello"`, "$CONST.k": `1`, "$SECRET.db.user": `"u"`, "$WORKFLOW.instanceId": `"i"`,
			"$.pets[?(@.n == $CONST.k)].n": `[1]`,
		},
	} {
		for source, want := range cases {
			template, faults := expr.Compiler{Language: language}.Template(source)
			got, err := template.Eval(data, scope)
			if len(faults) > 0 || err != nil || string(value.Encode(got)) != want {
				t.Errorf("%s %s: got %s, %v, %v; want %s", language, source, value.Encode(got), faults, err, want)
			}
		}
	}
}

func TestJQCannotReadFilesOrInput(t *testing.T) {
	for _, source := range []string{`import "a" as $a; $a`, `include "a"; .`, "input", "[inputs]", "input_filename"} {
		if _, err := (expr.Compiler{Language: expr.JQ}).Compile(source); err == nil {
			t.Errorf("%s compiled", source)
		}
	}
}
