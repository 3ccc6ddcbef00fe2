package synth_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/testkit"
)

func TestInputsAreAnnotatedWithTheirKeyOnOneLine(t *testing.T) {
	input := synth.ValuesInput("settings", []byte("x"))
	encoded, err := synth.EncodeInput([]synth.Input{input}, "extra")
	testkit.Must(t, err)
	const want = `{"apiVersion":"config.kubernetes.io/v1","kind":"ResourceList","items":[{"apiVersion":"v1","data":{"values.yaml":"x"},"kind":"ConfigMap",` +
		`"metadata":{"annotations":{"eno.azure.io/input-key":"values","sluice.dev/input-key":"values"},"name":"settings"}}],` +
		`"functionConfig":{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"synthesizer"},"optionalRefs":["extra"]}}` + "\n"
	if diff := cmp.Diff(want, string(encoded)); diff != "" {
		t.Error(diff)
	}
	if len(input.Object.GetAnnotations()) > 0 {
		t.Error("the caller's object was changed")
	}
}

const (
	listStart = `{"apiVersion":"config.kubernetes.io/v1","kind":"ResourceList",`
	itemA     = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`
)

func decode(printed string) (synth.Output, error) {
	return synth.DecodeOutput([]byte(printed), "shop", limits.Default())
}

func TestOutputMayBeJSONOrYAML(t *testing.T) {
	for _, printed := range []string{
		"\n  " + listStart + `"items":[` + itemA + `],"results":[{"message":"hi","severity":"info","tags":{"k":"v"},"field":{}}]}`,
		"---\nkind: ResourceList\nitems:\n- " + itemA + "\nresults:\n- {message: hi, severity: info, tags: {k: v}}\n",
	} {
		output, err := decode(printed)
		testkit.Must(t, err)
		testkit.Must(t, output.Failure())
		wantNames(t, output, "a")
		if diff := cmp.Diff([]synth.Result{{Message: "hi", Severity: "info", Tags: map[string]string{"k": "v"}}}, output.Results); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAnErrorResultWithholdsTheObjects(t *testing.T) {
	for _, severity := range []string{`,"severity":"error"`, `,"severity":"Eror"`, ``} {
		output, err := decode(listStart + `"items":[` + itemA + `],"results":[{"message":"no quota"` + severity + `}]}`)
		testkit.Must(t, err)
		wantError(t, output.Failure(), "no quota")
		wantNames(t, output)
	}
}

func TestBadOutputIsRefused(t *testing.T) {
	for printed, says := range map[string]string{
		"":                               "printed nothing",
		"hello\n":                        "not a ResourceList",
		itemA:                            "not a ResourceList",
		listStart + `"items":[` + itemA:  "output:1:",
		listStart + `"items":[]} {}`:     "more follows",
		listStart + `"Items":[]}`:        `did you mean "items"?`,
		listStart + `"items":{}}`:        "items must be a list",
		listStart + `"items":[{"a":1}]}`: "not a Kubernetes object",
		listStart + `"items":[` + itemA + "," + itemA + `]}`:            `ConfigMap "a" is given twice`,
		listStart + `"items":[{"apiVersion":"v1","kind":"ConfigMap"}]}`: "metadata.name is missing",
	} {
		output, err := decode(printed)
		wantError(t, err, says)
		wantNames(t, output)
	}
	lim := limits.Default()
	lim.SynthesisSize = 10
	_, err := synth.DecodeOutput([]byte(listStart+`"items":[]}`), "", lim)
	wantError(t, err, "--max-synthesis-size")
}
