package main

import (
	"encoding/json"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
)

const draft = "http://json-schema.org/draft-07/schema#"

// chooser sends a document of a Sluice kind to that kind's schema, and lets other kinds pass.
type chooser struct {
	Schema string   `json:"$schema"`
	AllOf  []choice `json:"allOf"`
}

type choice struct {
	If   schema `json:"if"`
	Then schema `json:"then"`
}

// schemas returns a file for each kind, and one for a file of any of them.
func schemas(definitions []*apiextensionsv1.CustomResourceDefinition) (map[string]string, error) {
	files, all := map[string]string{}, chooser{Schema: draft}
	for _, definition := range definitions {
		kind := definition.Spec.Names.Kind
		identity := schema{Required: []string{"apiVersion", "kind"}, Properties: map[string]schema{"apiVersion": exactly(v1.GroupVersion.String()), "kind": exactly(kind)}}
		root := schemaOf(definition).DeepCopy()
		root.Schema, root.Title = draft, kind
		root.Properties["apiVersion"], root.Properties["kind"] = identity.Properties["apiVersion"], identity.Properties["kind"]
		root.Properties["status"] = schema{Type: "object", Description: "Status is written by Sluice."}
		text, err := json.MarshalIndent(closed(*root), "", " ")
		if err != nil {
			return nil, err
		}
		name := strings.ToLower(kind) + ".json"
		files["schemas/"+name] = string(text) + "\n"
		all.AllOf = append(all.AllOf, choice{If: identity, Then: schema{Ref: &name}})
	}
	text, err := json.MarshalIndent(all, "", " ")
	files["schemas/sluice.json"] = string(text) + "\n"
	return files, err
}

func exactly(value string) schema {
	return schema{Type: "string", Enum: []apiextensionsv1.JSON{{Raw: []byte(strconv.Quote(value))}}}
}

// closed forbids unknown fields. A CRD's schema leaves that to the API server, and an editor would let a misspelling pass.
func closed(s schema) schema {
	s.XValidations = nil
	if len(s.Properties) > 0 && s.XPreserveUnknownFields == nil {
		s.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: false}
	}
	for name, field := range s.Properties {
		s.Properties[name] = closed(field)
	}
	if s.Items != nil {
		s.Items.Schema = new(closed(*s.Items.Schema))
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		s.AdditionalProperties.Schema = new(closed(*s.AdditionalProperties.Schema))
	}
	return s
}
