package convert

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/yamlfile"
)

// conversion edits a copy of one object. A field is named by its dotted path,
// such as "spec.refs.0.key". What no rule touches is carried over as it is, and
// so is checked against the Sluice kind's schema afterwards.
type conversion struct {
	original synth.Source
	others   []synth.Source
	result   synth.Source
	// companions are further objects that the result refers to.
	companions []synth.Source
	aside      *yamlfile.Node
	problems   yamlfile.Problems
}

func newConversion(source synth.Source, others []synth.Source) *conversion {
	c := &conversion{original: source, others: others, result: source}
	c.result.Root, c.aside = clone(source.Root), c.object()
	return c
}

func clone(node *yamlfile.Node) *yamlfile.Node {
	copied := *node
	copied.Items, copied.Fields = slices.Clone(node.Items), slices.Clone(node.Fields)
	for i, item := range node.Items {
		copied.Items[i] = clone(item)
	}
	for i, field := range node.Fields {
		copied.Fields[i].Value = clone(field.Value)
	}
	return &copied
}

func steps(field string) []string { return strings.Split(field, ".") }

// isEmpty reports a value that says nothing, as Go programs write for what is not set.
func isEmpty(node *yamlfile.Node) bool {
	if node == nil {
		return true
	}
	return node.Text == "" && len(node.Items) == 0 && !slices.ContainsFunc(node.Fields, func(f yamlfile.Field) bool { return !isEmpty(f.Value) })
}

func (c *conversion) text(value string) *yamlfile.Node {
	return &yamlfile.Node{Position: c.original.Root.Position, Kind: yamlfile.String, Style: yamlfile.Quoted, Text: value}
}

func (c *conversion) object() *yamlfile.Node {
	return &yamlfile.Node{Position: c.original.Root.Position, Kind: yamlfile.Map}
}

func (c *conversion) get(field string) *yamlfile.Node { return c.result.Root.Get(steps(field)...) }

func (c *conversion) textAt(field string) string { return c.result.Root.StringAt(steps(field)...) }

func (c *conversion) is(field string, kind yamlfile.Kind) bool {
	node := c.get(field)
	return node != nil && node.Kind == kind
}

// items returns the names of a list's items, and reports a value that is no list.
func (c *conversion) items(field string) []string {
	list := c.get(field)
	if list == nil || list.Kind == yamlfile.Null {
		return nil
	}
	if list.Kind != yamlfile.List {
		c.problems = append(c.problems, c.result.WrongKind(steps(field), yamlfile.List))
	}
	names := make([]string, len(list.Items))
	for i := range names {
		names[i] = field + "." + strconv.Itoa(i)
	}
	return names
}

// take removes a field and returns its value, or nil.
func (c *conversion) take(field string) *yamlfile.Node { return c.remove(steps(field)...) }

func (c *conversion) remove(path ...string) *yamlfile.Node {
	value, parent := c.result.Root.Get(path...), c.result.Root.Get(path[:len(path)-1]...)
	if value != nil {
		parent.Fields = slices.DeleteFunc(parent.Fields, func(f yamlfile.Field) bool { return f.Key == path[len(path)-1] })
	}
	return value
}

func (c *conversion) set(field string, value *yamlfile.Node) { c.put(value, steps(field)...) }

// put sets a value, making the maps on the way to it.
func (c *conversion) put(value *yamlfile.Node, path ...string) {
	parent := c.result.Root
	for i, key := range path {
		child := parent.Get(key)
		if parent.Kind != yamlfile.Map && (child == nil || i == len(path)-1) {
			c.problems = append(c.problems, c.result.WrongKind(path[:i], yamlfile.Map))
			return
		}
		if i == len(path)-1 {
			setField(parent, key, value)
		} else if child == nil || child.Kind == yamlfile.Null {
			child = c.object()
			setField(parent, key, child)
		}
		parent = child
	}
}

func setField(parent *yamlfile.Node, key string, value *yamlfile.Node) {
	if i := slices.IndexFunc(parent.Fields, func(f yamlfile.Field) bool { return f.Key == key }); i >= 0 {
		parent.Fields[i].Value = value
		return
	}
	parent.Fields = append(parent.Fields, yamlfile.Field{Position: value.Position, Key: key, Value: value})
}

// move renames a field, unless it is absent or empty.
func (c *conversion) move(from, to string) {
	if isEmpty(c.get(from)) {
		c.take(from)
		return
	}
	if existing := c.get(to); !isEmpty(existing) && string(existing.JSON()) != string(c.get(from).JSON()) {
		c.refuse(from, "it disagrees with "+c.original.FieldName(steps(to)...), "keep one of the two")
		return
	}
	c.set(to, c.take(from))
}

// refuse fails the conversion if the field says anything.
func (c *conversion) refuse(field, reason, remedy string) {
	if !isEmpty(c.take(field)) {
		c.fail(field, fmt.Sprintf("%s cannot be converted: %s", c.original.FieldName(steps(field)...), reason), remedy)
	}
}

// setAside moves a setting to the annotation. It is only for one whose absence changes nothing that the object does.
func (c *conversion) setAside(field, reason string) {
	if value := c.take(field); !isEmpty(value) {
		name := c.original.FieldName(steps(field)...)
		setField(c.aside, name, value)
		c.warn(field, fmt.Sprintf("%s has no effect: %s", name, reason), "it is kept in the annotation "+SetAsideAnnotation)
	}
}

// finish removes a map whose known fields have all been dealt with, and names any other that is left in it.
func (c *conversion) finish(field string) {
	rest := c.get(field)
	if rest == nil {
		return
	}
	if rest.Kind != yamlfile.Map && rest.Kind != yamlfile.Null {
		c.problems = append(c.problems, c.result.WrongKind(steps(field), yamlfile.Map))
	}
	for _, left := range rest.Fields {
		c.problems = append(c.problems, c.original.UnknownField(append(steps(field), left.Key), nil))
	}
	c.take(field)
}

func (c *conversion) fail(field, message, remedy string) {
	c.problems = append(c.problems, c.original.Problem(steps(field), message, remedy))
}

func (c *conversion) warn(field, message, remedy string) {
	c.problems = append(c.problems, c.original.Problem(steps(field), message, remedy).AsWarning())
}

// addCompanion adds a core object in the namespace of the converted one, and returns it for editing.
func (c *conversion) addCompanion(kind, name string) *yamlfile.Node {
	metadata, root := c.object(), c.object()
	setField(metadata, "name", c.text(name))
	if namespace := c.textAt("metadata.namespace"); namespace != "" {
		setField(metadata, "namespace", c.text(namespace))
	}
	setField(root, "apiVersion", c.text("v1"))
	setField(root, "kind", c.text(kind))
	setField(root, "metadata", metadata)
	companion := c.original
	companion.Root = root
	c.companions = append(c.companions, companion)
	return root
}
