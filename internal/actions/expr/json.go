package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ParseJSON reads one JSON value and keeps the order of its keys.
func ParseJSON(text []byte) (Value, error) {
	// This first pass gives the better errors, and bounds the nesting.
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return Value{}, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decodeValue(decoder)
}

func decodeValue(decoder *json.Decoder) (Value, error) {
	token, err := decoder.Token()
	if err != nil {
		return Value{}, err
	}
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case json.Number:
		return Number(parseNumber(string(token))), nil
	case string:
		return String(token), nil
	case json.Delim:
		return decodeCollection(decoder, token == '{')
	default:
		return Value{}, nil
	}
}

func decodeCollection(decoder *json.Decoder, isObject bool) (Value, error) {
	var items []Value
	for decoder.More() {
		item, err := decodeValue(decoder)
		if err != nil {
			return Value{}, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil {
		return Value{}, err
	}
	if !isObject {
		return Array(items...), nil
	}
	object := NewObject()
	for i := 0; i+1 < len(items); i += 2 {
		object.Set(items[i].text, items[i+1])
	}
	return object.Value(), nil
}

// UnmarshalJSON keeps the order of keys.
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = ParseJSON(text)
	return err
}

// MarshalJSON keeps the order of keys. NaN and the infinities, which JSON lacks, become null.
func (v Value) MarshalJSON() ([]byte, error) {
	w := jsonWriter{number: exactNumber, limit: math.MaxInt}
	err := w.write(v, 0)
	return []byte(w.String()), err
}

func exactNumber(n float64) string {
	switch size := math.Abs(n); {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return "null"
	case n == 0:
		return "0"
	case size < 1e-6 || size >= 1e21:
		return strconv.FormatFloat(n, 'g', -1, 64)
	default:
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
}

var errTooLarge = errors.New("too large")

// jsonWriter stops at a limit, since indentation can make deep input grow quadratically.
type jsonWriter struct {
	strings.Builder
	number func(float64) string
	indent bool
	limit  int
}

func (w *jsonWriter) write(v Value, depth int) error {
	switch v.kind {
	case KindNull:
		w.WriteString("null")
	case KindBoolean:
		w.WriteString(v.String())
	case KindNumber:
		w.WriteString(w.number(v.number))
	case KindString:
		w.quote(v.text)
	case KindArray:
		return w.collection("[]", nil, v.Items(), depth)
	case KindObject:
		return w.collection("{}", v.object.keys, members(v), depth)
	}
	return nil
}

func (w *jsonWriter) collection(brackets string, keys []string, items []Value, depth int) error {
	w.WriteByte(brackets[0])
	for i, item := range items {
		if w.Len() > w.limit {
			return errTooLarge
		}
		if i > 0 {
			w.WriteByte(',')
		}
		w.newline(depth + 1)
		if keys != nil {
			w.quote(keys[i])
			w.WriteByte(':')
			if w.indent {
				w.WriteByte(' ')
			}
		}
		if err := w.write(item, depth+1); err != nil {
			return err
		}
	}
	if len(items) > 0 {
		w.newline(depth)
	}
	w.WriteByte(brackets[1])
	return nil
}

func (w *jsonWriter) newline(depth int) {
	if w.indent {
		w.WriteString("\n" + strings.Repeat("  ", depth))
	}
}

var escapes = map[rune]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`}

func (w *jsonWriter) quote(text string) {
	w.WriteByte('"')
	for _, r := range text {
		switch {
		case r >= ' ' && r != '"' && r != '\\':
			w.WriteRune(r)
		case escapes[r] != "":
			w.WriteString(escapes[r])
		default:
			fmt.Fprintf(w, `\u%04x`, r)
		}
	}
	w.WriteByte('"')
}
