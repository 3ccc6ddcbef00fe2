package matrix_test

import (
	"strings"
	"testing"

	"sluice.dev/sluice/internal/actions/expr"
	"sluice.dev/sluice/internal/actions/matrix"
	"sluice.dev/sluice/internal/testkit"
)

func expand(t *testing.T, text string) ([]*expr.Object, error) {
	value, err := expr.ParseJSON([]byte(text))
	testkit.Must(t, err)
	return matrix.Expand(value)
}

func TestExpand(t *testing.T) {
	for name, tc := range map[string]struct{ matrix, want string }{
		"the first variable changes slowest": {`{"v": [1, 2], "os": ["a", "b"]}`, "1, a; 1, b; 2, a; 2, b"},
		"exclude matches in part":            {`{"v": [1, 2], "os": ["a", "b"], "exclude": [{"os": "b"}, {"v": 2, "os": "a"}]}`, "1, a"},
		"exclude matches part of a map":      {`{"n": [{"v": 1, "x": 0}, {"v": 2, "x": 0}], "exclude": [{"n": {"v": 1}}]}`, "2, 0"},
		"include restores an excluded leg":   {`{"v": [1, 2], "exclude": [{"v": 2}], "include": [{"v": 2, "x": "back"}]}`, "1; 2, back"},
		"include alone makes a leg of each":  {`{"include": [{"a": 1}, {"b": 2}]}`, "1; 2"},
		"include overwrites only what was included, and never extends an added leg": {
			`{"os": ["a", "b"], "include": [{"tier": "low"}, {"os": "b", "tier": "high"}, {"os": "c"}, {"os": "c", "tier": "mid"}]}`,
			"a, low; b, high; c; c, mid",
		},
	} {
		t.Run(name, func(t *testing.T) {
			legs, err := expand(t, tc.matrix)
			testkit.Must(t, err)
			var got []string
			for _, leg := range legs {
				got = append(got, matrix.Describe(leg.Value()))
			}
			if strings.Join(got, "; ") != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAMatrixThatCannotRunIsRefused(t *testing.T) {
	const sixteen = "[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16]"
	const full = `{"a": ` + sixteen + `, "b": ` + sixteen
	if legs, err := expand(t, full+"}"); len(legs) != matrix.MaxLegs {
		t.Errorf("got %d legs and %v at the limit", len(legs), err)
	}
	for text, want := range map[string]string{
		`"text"`:                            "fromJSON",
		`{"v": []}`:                         "no values",
		`{"v": 1}`:                          "no values",
		`{"v": [1], "exclude": [{"w": 1}]}`: `exclude names "w"`,
		`{"v": [1], "exclude": [{"v": 1}]}`: "no combinations",
		`{"v": [1], "include": [1]}`:        "list of maps",
		full + `, "include": [{"a": 0}]}`:   "limit of 256",
	} {
		if _, err := expand(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
