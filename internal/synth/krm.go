package synth

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/yamlfile"
)

const (
	resourceListKind = "ResourceList"
	outputName       = "output"
	printTheList     = `print one object of kind ResourceList, with the objects under "items", and send all else to standard error`
)

// inputKeyAnnotations tell a program which input is which. Programs written for Eno read the second.
var inputKeyAnnotations = []string{"sluice.dev/input-key", "eno.azure.io/input-key"}

type resourceList struct {
	APIVersion     string           `json:"apiVersion"`
	Kind           string           `json:"kind"`
	Items          []map[string]any `json:"items"`
	FunctionConfig *functionConfig  `json:"functionConfig,omitempty"`
}

// functionConfig has a type and a name because KRM libraries refuse one without.
type functionConfig struct {
	APIVersion   string            `json:"apiVersion"`
	Kind         string            `json:"kind"`
	Metadata     map[string]string `json:"metadata"`
	OptionalRefs []string          `json:"optionalRefs"`
}

// EncodeInput returns the ResourceList for a program's standard input.
// optionalRefs are the keys that the synthesizer declares optional, bound or not.
func EncodeInput(inputs []Input, optionalRefs ...string) ([]byte, error) {
	list := resourceList{APIVersion: "config.kubernetes.io/v1", Kind: resourceListKind, Items: []map[string]any{}}
	for _, input := range inputs {
		object := input.Object.DeepCopy()
		annotations := object.GetAnnotations()
		if annotations == nil {
			annotations = map[string]string{}
		}
		for _, name := range inputKeyAnnotations {
			annotations[name] = input.Key
		}
		object.SetAnnotations(annotations)
		list.Items = append(list.Items, object.Object)
	}
	if len(optionalRefs) > 0 {
		list.FunctionConfig = &functionConfig{
			APIVersion: "v1", Kind: "ConfigMap", Metadata: map[string]string{"name": "synthesizer"}, OptionalRefs: optionalRefs,
		}
	}
	encoded, err := json.Marshal(list)
	if err != nil {
		return nil, fmt.Errorf("encoding the synthesizer's inputs: %w", err)
	}
	return append(encoded, '\n'), nil
}

// DecodeOutput reads and checks the ResourceList that a program printed, as JSON
// or YAML. Objects that name no namespace count as in the given one. With an
// error result, Output has the results and no objects.
func DecodeOutput(printed []byte, namespace string, lim limits.Limits) (Output, error) {
	if limits.Size(len(printed)) > lim.SynthesisSize {
		return Output{}, outputTooLarge(lim)
	}
	documents, err := yamlfile.Parse(outputName, printed, generatedLimits(lim))
	if err != nil {
		return Output{}, err
	}
	list, err := theResourceList(documents)
	if err != nil {
		return Output{}, err
	}
	output := Output{Results: resultsOf(list)}
	if output.Failure() != nil || list.Root.Get("items").Value() == nil {
		return output, nil
	}
	sources, problems := sourcesOf([]yamlfile.Document{list.At("items")})
	if err := problems.Err(); err != nil {
		return Output{}, err
	}
	if output.Objects, err = checkedObjects(sources, namespace, lim); err != nil {
		return Output{}, err
	}
	return output, nil
}

func theResourceList(documents []yamlfile.Document) (yamlfile.Document, error) {
	switch {
	case len(documents) == 0:
		return yamlfile.Document{}, yamlfile.Problems{yamlfile.NewProblem(outputName, yamlfile.Position{}, "the synthesizer printed nothing", printTheList)}
	case documents[0].Root.StringAt("kind") != resourceListKind:
		return yamlfile.Document{}, yamlfile.Problems{documents[0].Problem(nil, "this is not a ResourceList", printTheList)}
	case len(documents) > 1:
		return yamlfile.Document{}, yamlfile.Problems{documents[1].Problem(nil, "more follows the ResourceList", printTheList)}
	}
	list := documents[0]
	known := []string{"apiVersion", "kind", "metadata", "items", "functionConfig", "results"}
	var problems yamlfile.Problems
	for _, field := range list.Root.Fields {
		isList := field.Key == "items" || field.Key == "results"
		switch {
		case !slices.Contains(known, field.Key):
			problems = append(problems, list.UnknownField([]string{field.Key}, known))
		case isList && field.Value.Kind != yamlfile.List && field.Value.Kind != yamlfile.Null:
			problems = append(problems, list.WrongKind([]string{field.Key}, yamlfile.List))
		}
	}
	return list, problems.Err()
}

// resultsOf takes a result with no severity, or an unknown one, as an error. The
// KRM specification gives that default, and a misspelt "error" must not pass.
func resultsOf(list yamlfile.Document) []Result {
	var results []Result
	for i := 0; list.Root.Get("results", strconv.Itoa(i)) != nil; i++ {
		node := list.Root.Get("results", strconv.Itoa(i))
		result := Result{Message: cmp.Or(node.StringAt("message"), node.Text, "a result with no message"), Severity: node.StringAt("severity")}
		if result.Severity != SeverityWarning && result.Severity != SeverityInfo {
			result.Severity = SeverityError
		}
		if tags := node.Get("tags"); tags != nil && len(tags.Fields) > 0 {
			result.Tags = map[string]string{}
			for _, tag := range tags.Fields {
				result.Tags[tag.Key] = tag.Value.Text
			}
		}
		results = append(results, result)
	}
	return results
}
