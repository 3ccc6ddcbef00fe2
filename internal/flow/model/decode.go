package model

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sluice.dev/sluice/internal/flow/value"
	"sluice.dev/sluice/internal/yamlfile"
)

// Include reads the file that a field such as functions names in place of a
// value. It reports its own problems, and returns false when there is no document.
type Include func(at Place, field, reference string) (yamlfile.Document, bool)

// Decoded is the result of Decode.
type Decoded struct {
	Workflow *Workflow
	// Code lists every value of Workflow that has yet to be compiled.
	Code     []Code
	Problems yamlfile.Problems
}

// Decode reads a definition. It checks shapes, not names or expressions.
//
// Struct tags steer it: `flow` marks a field as required, as the one that a
// short form sets, or as allowed to name a file; `enum`, `default` and `in` give
// its values, its default and the state types that have it.
func Decode(doc yamlfile.Document, include Include) Decoded {
	d := decoder{include: include, Decoded: Decoded{Workflow: &Workflow{}}}
	at := Place{doc: &doc}
	if doc.Root.Get("document", "dsl") != nil {
		d.report(at.Below("document", "dsl").Problem("this is a Serverless Workflow 1.0 definition, and Sluice runs 0.8", "write it with specVersion 0.8 and states"))
		return d.Decoded
	}
	d.decode(at, doc.Root, reflect.ValueOf(d.Workflow).Elem())
	if d.Workflow.SpecVersion == "" {
		d.Workflow.SpecVersion = "0.8"
	}
	return d.Decoded
}

type decoder struct {
	Decoded
	include Include
}

func (d *decoder) report(problem yamlfile.Problem) { d.Problems = append(d.Problems, problem) }

func (d *decoder) expect(at Place, node *yamlfile.Node, kind yamlfile.Kind) bool {
	if node.Kind != kind {
		d.report(at.doc.WrongKind(at.path, kind))
	}
	return node.Kind == kind
}

func isScalar(node *yamlfile.Node) bool {
	return node.Kind != yamlfile.List && node.Kind != yamlfile.Map && node.Kind != yamlfile.Null
}

// truth reads a boolean, also from the strings that Kogito takes for one.
func truth(node *yamlfile.Node) (set, ok bool) {
	text := strings.ToLower(node.Text)
	return text == "true", text == "true" || text == "false"
}

func (d *decoder) decode(at Place, node *yamlfile.Node, into reflect.Value) {
	switch target := into.Addr().Interface().(type) {
	case Code:
		if _, takesAny := target.(*Template); takesAny || isScalar(node) || d.expect(at, node, yamlfile.String) {
			target.read(at, node)
			d.Code = append(d.Code, target)
		}
	case *value.Box:
		target.V = node.Value()
	case *any:
		*target = node.Value()
	case **End:
		if set, isBool := truth(node); !isBool {
			*target = &End{}
			d.decodeStruct(at, node, reflect.ValueOf(*target).Elem())
		} else if set {
			*target = &End{}
		}
	case *bool:
		var isBool bool
		if *target, isBool = truth(node); !isBool {
			d.expect(at, node, yamlfile.Bool)
		}
	default:
		d.decodeByKind(at, node, into)
	}
}

func (d *decoder) decodeByKind(at Place, node *yamlfile.Node, into reflect.Value) {
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(at, node, into.Elem())
	case reflect.Struct:
		d.decodeStruct(at, node, into)
	case reflect.Slice:
		d.decodeList(at, node, into)
	case reflect.Map:
		if d.expect(at, node, yamlfile.Map) {
			into.Set(reflect.MakeMap(into.Type()))
			for _, entry := range node.Fields {
				item := reflect.New(into.Type().Elem()).Elem()
				d.decode(at.Below(entry.Key), entry.Value, item)
				into.SetMapIndex(reflect.ValueOf(entry.Key), item)
			}
		}
	default:
		if node.Kind == yamlfile.Number && node.Written != "" {
			into.SetString(node.Written) // version: 1.10
		} else if isScalar(node) || d.expect(at, node, yamlfile.String) {
			into.SetString(node.Text)
		}
	}
}

func (d *decoder) decodeList(at Place, node *yamlfile.Node, into reflect.Value) {
	if !d.expect(at, node, yamlfile.List) {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Items), len(node.Items)))
	for i, item := range node.Items {
		d.decode(at.Below(strconv.Itoa(i)), item, into.Index(i))
	}
}

type field struct {
	reflect.StructField
	name string
}

func (f field) lists(tag, word string) bool {
	return slices.Contains(strings.Split(f.Tag.Get(tag), ","), word)
}

func (f field) appliesTo(node *yamlfile.Node) bool {
	return f.Tag.Get("in") == "" || f.lists("in", strings.ToLower(node.StringAt("type")))
}

func fieldsOf(structType reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(structType) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, field{f, name})
		}
	}
	return fields
}

func (d *decoder) decodeStruct(at Place, node *yamlfile.Node, into reflect.Value) {
	if placed, ok := into.Addr().Interface().(interface{ locate(Place) }); ok {
		placed.locate(at)
	}
	fields := fieldsOf(into.Type())
	for _, f := range fields {
		if text := f.Tag.Get("default"); text != "" {
			d.decode(at, &yamlfile.Node{Kind: yamlfile.String, Text: text}, into.FieldByIndex(f.Index))
		}
	}
	if node.Kind == yamlfile.String && d.decodeShortForm(at, node, into, fields) || !d.expect(at, node, yamlfile.Map) {
		return
	}
	var explained []string
	for _, entry := range node.Fields {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == entry.Key })
		if i < 0 || !fields[i].appliesTo(node) {
			explained = append(explained, d.reportStray(at.Below(entry.Key), entry.Key, node, fields))
		} else if entry.Value.Kind != yamlfile.Null {
			d.decodeField(at.Below(entry.Key), entry.Value, into.FieldByIndex(fields[i].Index), fields[i])
		}
	}
	for _, f := range fields {
		given := node.Get(f.name)
		missing := given == nil || given.Kind == yamlfile.Null || given.Kind == yamlfile.String && given.Text == ""
		if missing && f.lists("flow", "required") && f.appliesTo(node) && !slices.Contains(explained, f.name) {
			d.report(at.Problem(at.Below(f.name).FieldName()+" is missing", "add it"))
		}
	}
}

func (d *decoder) decodeShortForm(at Place, node *yamlfile.Node, into reflect.Value, fields []field) bool {
	if otherwise, ok := into.Addr().Interface().(*Default); ok {
		d.decode(at, node, reflect.ValueOf(&otherwise.Transition).Elem())
		return true
	}
	i := slices.IndexFunc(fields, func(f field) bool { return f.lists("flow", "short") })
	if i >= 0 {
		d.decode(at, node, into.FieldByIndex(fields[i].Index))
	}
	return i >= 0
}

func (d *decoder) decodeField(at Place, node *yamlfile.Node, into reflect.Value, f field) {
	if node.Kind == yamlfile.String && f.lists("flow", "file") {
		doc, found := d.include(at, f.name, node.Text)
		if !found {
			return
		}
		if at = (Place{doc: &doc}); doc.Root.Get(f.name) != nil {
			at = at.Below(f.name)
		}
		node = at.node()
	}
	d.decode(at, node, into)
	if choices := f.Tag.Get("enum"); choices != "" && isScalar(node) {
		d.checkChoice(at, into, strings.Split(choices, ","))
	}
}

func (d *decoder) checkChoice(at Place, chosen reflect.Value, choices []string) {
	for _, choice := range choices {
		if strings.EqualFold(choice, chosen.String()) {
			chosen.SetString(choice)
			return
		}
	}
	d.report(at.Problem(fmt.Sprintf("%s cannot be %q", at.FieldName(), chosen.String()), yamlfile.DidYouMean(chosen.String(), choices)))
}

// reportStray refuses a key that was surely meant to do something, and returns
// the field that it misspells. Any other is a warning, since Kogito skips it.
func (d *decoder) reportStray(at Place, key string, parent *yamlfile.Node, fields []field) (meant string) {
	var known []string
	for _, f := range fields {
		if f.name == key {
			message := fmt.Sprintf("%s has no effect in a state of type %q", at.FieldName(), parent.StringAt("type"))
			d.report(at.Problem(message, "remove it").AsWarning())
			return ""
		}
		if f.appliesTo(parent) && parent.Get(f.name) == nil {
			known = append(known, f.name)
		}
	}
	isTimeout := slices.ContainsFunc(fieldsOf(reflect.TypeFor[Timeouts]()), func(f field) bool { return f.name == key })
	switch meant = yamlfile.Closest(key, known); {
	case isTimeout:
		d.report(at.Problem(at.FieldName()+" is not allowed there", "put it under timeouts"))
	case meant != "":
		d.report(at.doc.UnknownField(at.path, known))
	case key != "$schema" && key != "description":
		d.report(at.Problem(at.FieldName()+" is not part of Serverless Workflow 0.8 and has no effect", "remove it, or move it to metadata").AsWarning())
	}
	return meant
}
