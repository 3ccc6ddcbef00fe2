package command_test

import (
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"sluice.dev/sluice/internal/cli/command"
	"sluice.dev/sluice/internal/testkit"
)

func TestYAMLReadsBackAsTheValueThatWasPrinted(t *testing.T) {
	type result struct {
		Large int64             `json:"large"`
		Small float64           `json:"small"`
		Texts []string          `json:"texts"`
		Keys  map[string]string `json:"keys"`
	}
	want := result{
		Large: 1<<53 + 1, Small: 1e-7, Keys: map[string]string{"on": "off", "404": ""},
		Texts: []string{"yes", "0644", "1e3", "12:30", "null", "2030-01-07", "a: b # c", "two\nlines\n", "\ttab\nfirst", "\n\nblank first", " space\nfirst", "\x1b[2J\x7f", "ñ😀"},
	}
	var printed strings.Builder
	testkit.Must(t, command.Print(&printed, command.YAML, want))
	var got result
	if err := yaml.Unmarshal([]byte(printed.String()), &got); err != nil || !reflect.DeepEqual(got, want) || !strings.Contains(printed.String(), `"on": "off"`) {
		t.Errorf("read %+v, %v from:\n%s", got, err, &printed)
	}
}

func TestSeveralResultsCanBeToldApart(t *testing.T) {
	for format, want := range map[command.Format]string{command.JSON: "{\"a\":1}\n{\"a\":2}\n", command.YAML: "---\na: 1\n---\na: 2\n"} {
		var printed strings.Builder
		for _, number := range []int{1, 2} {
			testkit.Must(t, command.PrintItem(&printed, format, map[string]int{"a": number}))
		}
		if printed.String() != want {
			t.Errorf("%s: got %q", format, &printed)
		}
	}
}
