// Package expr reads and evaluates the expression language of GitHub Actions.
package expr

import (
	"iter"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Kind is the type of a Value.
type Kind int

// The kinds of value, which are those of JSON.
const (
	KindNull Kind = iota
	KindBoolean
	KindNumber
	KindString
	KindArray
	KindObject
)

func (k Kind) String() string {
	return [...]string{"Null", "Boolean", "Number", "String", "Array", "Object"}[k]
}

// Value is the result of an expression. Its zero value is null.
type Value struct {
	kind   Kind
	number float64
	text   string
	array  *array
	object *Object
}

type array struct {
	items []Value
	// filtered marks the result of `.*`, whose properties are those of its items.
	filtered bool
}

// Bool returns a boolean.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBoolean, number: 1}
	}
	return Value{kind: KindBoolean}
}

// Number returns a number.
func Number(n float64) Value { return Value{kind: KindNumber, number: n} }

// String returns a string.
func String(s string) Value { return Value{kind: KindString, text: s} }

// Array returns an array.
func Array(items ...Value) Value { return Value{kind: KindArray, array: &array{items: items}} }

// Strings returns an object of strings, with its keys sorted.
func Strings(entries map[string]string) Value {
	object := NewObject()
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		object.Set(key, String(entries[key]))
	}
	return object.Value()
}

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.kind }

// Items returns an array's items, and nil for any other kind.
func (v Value) Items() []Value {
	if v.array == nil {
		return nil
	}
	return v.array.items
}

// Object returns an object's members, and nil, which reads as empty, for any other kind.
func (v Value) Object() *Object { return v.object }

// Truthy is false for null, false, 0, NaN and the empty string.
func (v Value) Truthy() bool {
	switch v.kind {
	case KindNull:
		return false
	case KindBoolean, KindNumber:
		return v.number != 0 && !math.IsNaN(v.number)
	case KindString:
		return v.text != ""
	default:
		return true
	}
}

// Number converts the value as a comparison does. What is not a number gives NaN.
func (v Value) Number() float64 {
	switch v.kind {
	case KindString:
		return parseNumber(v.text)
	case KindArray, KindObject:
		return math.NaN()
	default:
		return v.number
	}
}

// String converts the value as a template does: null is empty, and a collection is "Array" or "Object".
func (v Value) String() string {
	switch v.kind {
	case KindNull:
		return ""
	case KindBoolean:
		return strconv.FormatBool(v.Truthy())
	case KindNumber:
		return formatNumber(v.number)
	case KindString:
		return v.text
	default:
		return v.kind.String()
	}
}

func (v Value) isPrimitive() bool { return v.kind != KindArray && v.kind != KindObject }

// LooselyEquals is the == operator: strings ignore case, unlike kinds compare
// as numbers, and a collection equals only itself.
func (v Value) LooselyEquals(other Value) bool {
	switch {
	case !v.isPrimitive() || !other.isPrimitive():
		return v.array == other.array && v.object == other.object
	case v.kind == KindString && other.kind == KindString:
		return fold(v.text) == fold(other.text)
	default:
		return v.Number() == other.Number()
	}
}

func (v Value) less(other Value) bool {
	if v.kind == KindString && other.kind == KindString {
		return fold(v.text) < fold(other.text)
	}
	return v.Number() < other.Number()
}

// fold removes case. GitHub keeps the dotless ı apart from I.
func fold(text string) string {
	if !strings.Contains(text, "ı") {
		return strings.ToUpper(text)
	}
	return strings.Map(func(r rune) rune {
		if r == 'ı' {
			return r
		}
		return unicode.ToUpper(r)
	}, text)
}

var decimal = regexp.MustCompile(`^[+-]?(Infinity|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)$`)

func parseNumber(text string) float64 {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return 0
	case decimal.MatchString(text):
		// Out of range gives an infinity, which is the value wanted.
		n, _ := strconv.ParseFloat(text, 64)
		return n
	case strings.HasPrefix(text, "0x"):
		return parseInteger(text[2:], 16)
	case strings.HasPrefix(text, "0o"):
		return parseInteger(text[2:], 8)
	default:
		return math.NaN()
	}
}

func parseInteger(digits string, base int) float64 {
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		return math.NaN()
	}
	return float64(n)
}

func formatNumber(n float64) string {
	switch {
	case n == 0:
		return "0"
	case math.IsInf(n, 1):
		return "Infinity"
	case math.IsInf(n, -1):
		return "-Infinity"
	default:
		return strconv.FormatFloat(n, 'G', 15, 64)
	}
}

// Object keeps members in the order in which they were set. Reading ignores
// case, but prefers the exact key. A nil Object reads as empty.
type Object struct {
	keys   []string
	values map[string]Value
}

// NewObject returns an empty object.
func NewObject() *Object { return &Object{values: map[string]Value{}} }

// Set adds or replaces the member with exactly this key, and returns the object.
func (o *Object) Set(key string, value Value) *Object {
	if _, found := o.values[key]; !found {
		o.keys = append(o.keys, key)
	}
	o.values[key] = value
	return o
}

// Get returns a member and whether it exists.
func (o *Object) Get(key string) (Value, bool) {
	if o == nil {
		return Value{}, false
	}
	if value, found := o.values[key]; found {
		return value, true
	}
	folded := fold(key)
	for _, candidate := range o.keys {
		if fold(candidate) == folded {
			return o.values[candidate], true
		}
	}
	return Value{}, false
}

// Keys returns the keys in order.
func (o *Object) Keys() []string {
	if o == nil {
		return nil
	}
	return slices.Clone(o.keys)
}

// All yields the members in order.
func (o *Object) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if o == nil {
			return
		}
		for _, key := range o.keys {
			if !yield(key, o.values[key]) {
				return
			}
		}
	}
}

// Clone returns a shallow copy.
func (o *Object) Clone() *Object {
	if o == nil {
		return NewObject()
	}
	return &Object{keys: slices.Clone(o.keys), values: maps.Clone(o.values)}
}

// Value returns the object as a Value, which sees later changes.
func (o *Object) Value() Value {
	if o == nil {
		o = NewObject()
	}
	return Value{kind: KindObject, object: o}
}
