package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type schema = apiextensionsv1.JSONSchemaProps

func schemaOf(definition *apiextensionsv1.CustomResourceDefinition) *schema {
	return definition.Spec.Versions[0].Schema.OpenAPIV3Schema
}

func apiPage(definitions []*apiextensionsv1.CustomResourceDefinition) string {
	var page strings.Builder
	page.WriteString("# Kinds\n\nEvery kind is in `sluice.dev/v1alpha1`. `kubectl explain` gives the same text. For completion in an editor, point it at\n" +
		"`schemas/sluice.json`, for example with `# yaml-language-server: $schema=PATH/sluice.json` on a file's first line.\n")
	for _, definition := range definitions {
		root := schemaOf(definition)
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n", definition.Spec.Names.Kind, root.Description)
		writeFields(&page, "spec", root.Properties["spec"], -1)
		// A status repeats the same deep shapes, which each system's page explains.
		writeFields(&page, "status", root.Properties["status"], 1)
	}
	return page.String()
}

// writeFields lists the fields below path, to a depth, or all of them when it is negative.
func writeFields(page *strings.Builder, path string, parent schema, depth int) {
	if parent.Items != nil {
		path, parent = path+"[]", *parent.Items.Schema
	}
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		field := parent.Properties[name]
		kind := typeOf(field)
		if slices.Contains(parent.Required, name) {
			kind += ", required"
		}
		fmt.Fprintf(page, "| `%s.%s` | %s | %s |\n", path, name, kind, cell(field.Description))
		if depth != 1 && !slices.Contains([]string{"affinity", "resources", "tolerations"}, name) { // Kubernetes documents its own types
			writeFields(page, path+"."+name, field, depth-1)
		}
	}
}

func typeOf(field schema) string {
	switch {
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	case field.Type == "":
		return "any"
	default:
		return field.Type
	}
}
