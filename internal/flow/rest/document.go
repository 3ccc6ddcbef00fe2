package rest

import (
	"cmp"
	"maps"
	"net/url"
	"strconv"

	"sluice.dev/sluice/internal/flow/program"
	"sluice.dev/sluice/internal/flow/value"
)

type object = value.Object

// document describes the served workflows in OpenAPI 3.
func (x exchange) document() object {
	paths := object{"/": object{"post": object{
		"operationId": "sendEvent", "summary": "Deliver a CloudEvent, in binary or structured mode",
		"requestBody": object{"content": object{"application/cloudevents+json": object{"schema": anyObject}, "application/json": object{"schema": object{}}}},
		"responses":   object{"202": object{"description": "Its effect is stored"}},
	}}}
	for _, d := range x.Engine.Deployments() {
		maps.Copy(paths, pathsOf(d.Bundle.Main))
	}
	return object{
		"openapi": "3.0.3", "info": object{"title": "Serverless workflows", "version": "1"},
		"servers": []any{object{"url": cmp.Or(x.Prefix, "/")}}, "paths": paths,
	}
}

var (
	anyObject = object{"type": "object"}
	text      = object{"type": "string"}
)

func pathsOf(w *program.Workflow) object {
	instance := object{"type": "object", "properties": object{"id": text, "workflowdata": inline(w.Output)}}
	failure := object{"description": "The request was refused, or the instance failed", "content": content(object{
		"type": "object", "properties": object{"id": text, "failedNodeId": text, "message": text},
	})}
	operation := func(name, summary string, status int, reply, body object) object {
		described := object{
			"operationId": name + "_" + w.ID, "summary": summary, "tags": []any{w.ID},
			"responses": object{strconv.Itoa(status): object{"description": summary, "content": content(reply)}, "default": failure},
		}
		if body != nil {
			described["requestBody"] = object{"content": content(body)}
		}
		return described
	}
	start := operation("createResource", cmp.Or(w.Description, w.Name, "Start an instance"), 201, instance, inline(w.Input))
	start["parameters"] = []any{object{"name": "businessKey", "in": "query", "schema": text}}
	byID := []any{object{"name": "id", "in": "path", "required": true, "schema": text}}
	base := "/" + url.PathEscape(w.ID)
	return object{
		base: object{"post": start, "get": operation("getResources", "List unfinished instances", 200, object{"type": "array", "items": instance}, nil)},
		base + "/{id}": object{
			"parameters": byID,
			"get":        operation("getResource", "Read an unfinished instance", 200, instance, nil),
			"put":        operation("updateModel", "Replace its data", 200, instance, anyObject),
			"patch":      operation("updateModelPartial", "Merge into its data", 200, instance, anyObject),
			"delete":     operation("deleteResource", "Abort it", 200, instance, nil),
		},
		base + "/{id}/history": object{"parameters": byID, "get": operation("getHistory", "Read its history", 200, anyObject, nil)},
		"/management/processes" + base + "/instances/{id}/retrigger": object{
			"parameters": byID, "post": operation("retrigger", "Run its failed step again", 200, instance, nil),
		},
	}
}

func content(schema object) object { return object{"application/json": object{"schema": schema}} }

func inline(schema *program.Schema) object {
	if schema == nil {
		return anyObject
	}
	return outline(schema.Source)
}

// outline keeps the part of a JSON Schema that OpenAPI 3.0 has too, and that needs no other file.
func outline(source any) object {
	schema, _ := source.(object)
	kept := object{}
	for _, keyword := range []string{"title", "description", "enum", "required", "minimum", "maximum", "minLength", "maxLength"} {
		if setting, found := schema[keyword]; found {
			kept[keyword] = setting
		}
	}
	if kind, single := schema["type"].(string); single && kind != "null" {
		if kept["type"] = kind; kind == "array" {
			kept["items"] = outline(schema["items"])
		}
	}
	if properties, found := schema["properties"].(object); found {
		outlined := object{}
		for name, property := range properties {
			outlined[name] = outline(property)
		}
		kept["properties"] = outlined
	}
	return kept
}
