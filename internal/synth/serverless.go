package synth

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/internal/yamlfile"
)

var serverlessWorkflowKind = schema.GroupVersionKind{Group: "sluice.dev", Version: "v1alpha1", Kind: "ServerlessWorkflow"}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// serverlessWorkflow wraps a definition, and notes the files that it refers to in referred.
func (r *rendering) serverlessWorkflow(name string, referred map[string]bool) []Source {
	raw, err := r.files.readFile(name)
	if err != nil {
		r.report(name, err)
		return nil
	}
	document, err := yamlfile.ParseOne(name, raw, r.Limits)
	if err != nil {
		r.report(name, err)
		return nil
	}
	stem, _, _ := strings.Cut(path.Base(name), ".")
	id := strings.Trim(notInName.ReplaceAllString(strings.ToLower(cmp.Or(document.Root.StringAt("id"), stem)), "-"), "-")
	at := document.Root.Position
	text := func(value string) *yamlfile.Node {
		return &yamlfile.Node{Position: at, Kind: yamlfile.String, Style: yamlfile.Quoted, Text: value}
	}
	field := func(key string, value *yamlfile.Node) yamlfile.Field {
		return yamlfile.Field{Position: at, Key: key, Value: value}
	}
	object := func(fields ...yamlfile.Field) *yamlfile.Node {
		return &yamlfile.Node{Position: at, Kind: yamlfile.Map, Fields: fields}
	}
	document.Root = object(
		field("apiVersion", text(serverlessWorkflowKind.GroupVersion().String())),
		field("kind", text(serverlessWorkflowKind.Kind)),
		field("metadata", object(field("name", text(id)))),
		field("spec", object(field("flow", document.Root))))
	return []Source{{document}}
}
