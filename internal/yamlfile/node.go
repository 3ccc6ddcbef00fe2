package yamlfile

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// Kind is the JSON type of a value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// String names the kind for a message, such as "a list".
func (k Kind) String() string {
	return [...]string{"empty", "true or false", "a number", "text", "a list", "a map"}[k]
}

// Style is how a scalar was written.
type Style uint8

// The styles. A JSON string is Quoted.
const (
	Plain Style = iota
	Quoted
	Literal
	Folded
)

// Node is a value and its position, with aliases and merges resolved. Aliases
// share nodes, so never change one. Its methods take a nil Node as null.
type Node struct {
	Position
	Kind  Kind
	Style Style
	// Text is a String's value, a Number in JSON's notation, or "true" or "false".
	Text string
	// Written is a Plain YAML scalar as it stands in the file, such as 0x10 or True.
	Written string
	// Items are the elements of a List.
	Items []*Node
	// Fields are the entries of a Map, in the order written.
	Fields []Field
}

// Field is an entry of a map. Its position is that of the key.
type Field struct {
	Position
	Key   string
	Value *Node
}

// Get follows map keys and decimal list indexes. It returns nil when there is no such value.
func (n *Node) Get(path ...string) *Node {
	for _, step := range path {
		n, _ = n.child(step)
	}
	return n
}

// StringAt returns the text at a path, or "" when there is none.
func (n *Node) StringAt(path ...string) string {
	if found := n.Get(path...); found != nil && found.Kind == String {
		return found.Text
	}
	return ""
}

func (n *Node) child(step string) (*Node, Position) {
	if n == nil {
		return nil, Position{}
	}
	for _, field := range n.Fields {
		if field.Key == step {
			return field.Value, field.Position
		}
	}
	if n.Kind == List {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Items) {
			return n.Items[i], n.Items[i].Position
		}
	}
	return nil, Position{}
}

// Value returns nil, a bool, a json.Number, a string, a []any or a map[string]any.
func (n *Node) Value() any {
	if n == nil {
		return nil
	}
	switch n.Kind {
	case Bool:
		return n.Text == "true"
	case Number:
		return json.Number(n.Text)
	case String:
		return n.Text
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Value()
		}
		return items
	case Map:
		fields := make(map[string]any, len(n.Fields))
		for _, field := range n.Fields {
			fields[field.Key] = field.Value.Value()
		}
		return fields
	default:
		return nil
	}
}

// JSON returns compact JSON with the keys in their written order and every digit of a number.
func (n *Node) JSON() []byte { return n.appendJSON(nil) }

func (n *Node) appendJSON(out []byte) []byte {
	if n == nil {
		return append(out, "null"...)
	}
	switch n.Kind {
	case Bool, Number:
		return append(out, n.Text...)
	case String:
		return appendQuoted(out, n.Text)
	case List:
		out = append(out, '[')
		for i, item := range n.Items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out)
		}
		return append(out, ']')
	case Map:
		out = append(out, '{')
		for i, field := range n.Fields {
			if i > 0 {
				out = append(out, ',')
			}
			out = field.Value.appendJSON(append(appendQuoted(out, field.Key), ':'))
		}
		return append(out, '}')
	default:
		return append(out, "null"...)
	}
}

// appendQuoted leaves <, > and & alone, unlike json.Marshal, so that expressions stay readable.
func appendQuoted(out []byte, text string) []byte {
	out = append(out, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, '\\', 'n')
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// EachScalar calls visit for every value that is neither a list nor a map. The path is valid only during the call.
func (n *Node) EachScalar(visit func(path []string, scalar *Node)) {
	n.Rewrite(func(path []string, scalar *Node) *Node {
		visit(path, scalar)
		return scalar
	})
}

// Rewrite returns the tree with each scalar replaced by what change returns for
// it. The original stays as it is, and unchanged parts are shared with it. The
// path is valid only during the call.
func (n *Node) Rewrite(change func(path []string, scalar *Node) *Node) *Node {
	return n.rewrite(make([]string, 0, 16), change)
}

func (n *Node) rewrite(path []string, change func([]string, *Node) *Node) *Node {
	if n == nil {
		return nil
	}
	if n.Kind != List && n.Kind != Map {
		return change(path, n)
	}
	result := n
	own := func() *Node {
		if result == n {
			result = &Node{Position: n.Position, Kind: n.Kind, Items: slices.Clone(n.Items), Fields: slices.Clone(n.Fields)}
		}
		return result
	}
	for i, item := range n.Items {
		if changed := item.rewrite(append(path, strconv.Itoa(i)), change); changed != item {
			own().Items[i] = changed
		}
	}
	for i, field := range n.Fields {
		if changed := field.Value.rewrite(append(path, field.Key), change); changed != field.Value {
			own().Fields[i].Value = changed
		}
	}
	return result
}
