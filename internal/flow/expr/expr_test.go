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
	data, err := value.Decode([]byte(`{"name":"Ann","age":20,"first-name":"A","tags":["a","b"],"pets":[{"n":1},{"n":2}]}`))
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
			".name.x?//7": `7`, ".pets[0] | keys_unsorted": `["n"]`, ".tags | [leaf_paths]": `[[0],[1]]`, ".age | debug": `20`, "${ {twice: .age * 2} }": `{"twice":40}`,
		},
		expr.JSONPath: {
			"$.name": `"Ann"`, ".name": `"Ann"`, "$.first-name": `"A"`, "$.absent": `null`, "$.pets[*].n": `[1,2]`, "$..n": `[1,2]`,
			"$.pets[?(@.n > 1)].n": `[2]`, "$.[?(@.age >= 18)].name": `["Ann"]`, "$[?(@.name =~ /a.*/i)].age": `[20]`, "$.pets.length()": `2`,
			"$.name is $.age": `"Ann is 20"`, "Hello": `"Hello"`, "$CONST.k": `1`, "$SECRET.db.user": `"u"`, "$WORKFLOW.instanceId": `"i"`,
			"$.pets[?(@.n == $CONST.k)].n": `[1]`,
			"$.pets[?(@.n in [2, 3])].n":   `[2]`, "$.pets[?(@.n nin [2, 3])].n": `[1]`, "$[?(@['name'] IN ['Bo', 'Ann'] && @.age > 1)].age": `[20]`,
			"$[?('a' in @.tags)].age": `[20]`, "$[?(@.tags subsetof ['a'])].age": `[]`, "$[?(@.tags subsetof ['a', 'b', 'c'])].age": `[20]`,
			"$[?(@.tags anyof ['b', 'x'])].age": `[20]`, "$[?(@.tags noneof ['b'])].age": `[]`, "$[?(@.tags noneof ['it\\'s ]'])].age": `[20]`,
			"$[?(@.name contains 'nn')].age": `[20]`, "$[?(@.tags size 2)].age": `[20]`, "$[?(@.tags empty true)].age": `[]`,
			"$[?(@.tags empty false)].age": `[20]`, "$[?(@.absent in [1])].age": `[]`, "$[?(@.name != '1 in [1]')].age": `[20]`,
			"$.pets[*].n.sum()": `3`, "$..n.min()": `1`, "$..n.max()": `2`, "$..n.avg()": `1.5`, "$..n.stddev()": `0.5`, "$.tags.size()": `2`,
			"$['name','age','none']": `{"age":20,"name":"Ann"}`, "$.pets[*]['n','m']": `[{"n":1},{"n":2}]`,
			"$.tags.first()": `"a"`, "$.tags.last()": `"b"`, "$.tags.index(-2)": `"a"`, "$.pets[0].keys()": `["n"]`, "$.name has $.pets.length() pets": `"Ann has 2 pets"`,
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

func TestMalformedJSONPathIsRefused(t *testing.T) {
	for _, source := range []string{"$.a.total()", "$.a.sum(1)", "$.a.index()", "$[?(@.a in [x])]", "$[?(@.a in)]"} {
		if _, err := (expr.Compiler{Language: expr.JSONPath}).Compile(source); err == nil {
			t.Errorf("%s compiled", source)
		}
	}
}
