package yamlfile

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Decode fills a value by its json tags. It refuses a field that is unknown or
// wrongly cased, and a value of the wrong type. A number that goes into an
// interface is a json.Number. An error is a Problems.
func (d Document) Decode(into any) error {
	if problems := d.Check(reflect.TypeOf(into)); len(problems) > 0 {
		return problems
	}
	decoder := json.NewDecoder(bytes.NewReader(d.JSON()))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return Problems{d.Problem(nil, err.Error(), "")}
	}
	return nil
}

// Check returns what Decode would refuse for a value of type t.
func (d Document) Check(t reflect.Type) Problems {
	checker := &typeChecker{document: d, fields: map[reflect.Type]map[string]reflect.Type{}}
	checker.check(d.Root, t, nil)
	return checker.problems
}

// UnknownField returns the problem of a key, the last step of path, that is not among the known ones.
func (d Document) UnknownField(path, known []string) Problem {
	key, parent := path[len(path)-1], path[:len(path)-1]
	message := fmt.Sprintf("unknown field %q", key)
	if len(parent)+len(d.prefix) > 0 {
		message += " in " + d.FieldName(parent...)
	}
	return d.Problem(path, message, cmp.Or(DidYouMean(key, known), "remove it, or check its indentation"))
}

// WrongKind returns the problem of a value that is not of the wanted kind. It
// does not repeat the value, which may be a secret.
func (d Document) WrongKind(path []string, want Kind) Problem {
	got := Null
	if node := d.Root.Get(path...); node != nil {
		got = node.Kind
	}
	remedy := "change the value"
	switch {
	case want == String && (got == Number || got == Bool):
		remedy = "put the value in quotes"
	case want == List:
		remedy = `start each item with "- ", or put the items in [ ]`
	case want == Map:
		remedy = `write indented "key: value" lines`
	case got == String && (want == Number || want == Bool):
		remedy = "write it without quotes or other characters"
	}
	return d.Problem(path, fmt.Sprintf("%s must be %s, but is %s", d.FieldName(path...), want, got), remedy)
}

type typeChecker struct {
	document Document
	fields   map[reflect.Type]map[string]reflect.Type
	problems Problems
}

func (c *typeChecker) check(node *Node, t reflect.Type, path []string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if node == nil || node.Kind == Null || t.Kind() == reflect.Interface || len(c.problems) >= mostProblems {
		return
	}
	if decodesItself(t) {
		c.tryDecoding(node, t, path)
		return
	}
	switch want := kindOf(t); {
	case node.Kind != want:
		c.problems = append(c.problems, c.document.WrongKind(path, want))
	case want == List:
		for i, item := range node.Items {
			c.check(item, t.Elem(), append(path, strconv.Itoa(i)))
		}
	case want == Map:
		c.checkFields(node, t, path)
	case want == Number && json.Unmarshal([]byte(node.Text), reflect.New(t).Interface()) != nil:
		c.problems = append(c.problems, c.document.Problem(path,
			fmt.Sprintf("%s is %s, which does not fit its type, %s", c.document.FieldName(path...), node.Text, t.Kind()), "use a whole number in range"))
	}
}

func (c *typeChecker) checkFields(node *Node, t reflect.Type, path []string) {
	if t.Kind() == reflect.Struct && c.fields[t] == nil {
		c.fields[t] = jsonFields(t)
	}
	for _, field := range node.Fields {
		fieldPath := append(slices.Clip(path), field.Key)
		if t.Kind() == reflect.Map {
			c.check(field.Value, t.Elem(), fieldPath)
		} else if fieldType, ok := c.fields[t][field.Key]; ok {
			c.check(field.Value, fieldType, fieldPath)
		} else if len(c.problems) < mostProblems {
			c.problems = append(c.problems, c.document.UnknownField(fieldPath, slices.Collect(maps.Keys(c.fields[t]))))
		}
	}
}

func (c *typeChecker) tryDecoding(node *Node, t reflect.Type, path []string) {
	if err := json.Unmarshal(node.JSON(), reflect.New(t).Interface()); err != nil {
		c.problems = append(c.problems, c.document.Problem(path,
			fmt.Sprintf("%s is not valid: %s", c.document.FieldName(path...), strings.TrimPrefix(err.Error(), "json: ")), "correct the value"))
	}
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) ||
		t == reflect.TypeFor[json.Number]() ||
		t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func kindOf(t reflect.Type) Kind {
	switch t.Kind() {
	case reflect.Bool:
		return Bool
	case reflect.String:
		return String
	case reflect.Slice, reflect.Array:
		return List
	case reflect.Struct, reflect.Map:
		return Map
	default:
		return Number
	}
}

// jsonFields returns a struct's fields by their JSON names, with those of embedded structs.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields, own := map[string]reflect.Type{}, map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			maps.Copy(fields, jsonFields(inner))
		case field.IsExported() && name != "-":
			own[cmp.Or(name, field.Name)] = field.Type
		}
	}
	maps.Copy(fields, own)
	return fields
}
