// Package value handles the JSON data of workflows. A value is nil, a bool, a
// number, a string, a []any or a map[string]any. Values are never changed in
// place, so branches and instances can share them without copying.
package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"strconv"

	"github.com/itchyny/gojq"
)

// Object is a JSON object.
type Object = map[string]any

// MaxDepth keeps values well inside what the JSON decoder can read back from a store.
const MaxDepth = 1000

// Decode parses JSON, keeping every digit of a number.
func Decode(raw []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var v any
	if err := decoder.Decode(&v); err != nil {
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		}
		return nil, err
	}
	if len(bytes.TrimSpace(raw[decoder.InputOffset():])) > 0 {
		return nil, errors.New("more text follows the JSON value")
	}
	return v, nil
}

// Encode returns compact JSON with sorted keys.
func Encode(v any) []byte {
	raw, _ := gojq.Marshal(v) // it has no failing path
	return raw
}

// Text returns a string as it is, and any other value as JSON.
func Text(v any) string {
	if text, ok := v.(string); ok {
		return text
	}
	return string(Encode(v))
}

// Int reads a whole number, also from a string.
func Int(v any) (int, bool) {
	number, err := strconv.ParseFloat(Text(v), 64)
	if err != nil || number != float64(int32(number)) {
		return 0, false
	}
	return int(number), true
}

// Equal compares values as jq does, so that 1 equals 1.0.
func Equal(a, b any) bool { return gojq.Compare(a, b) == 0 }

// Kind names a value's JSON type.
func Kind(v any) string { return gojq.TypeOf(v) }

// Box carries a value in a struct that is stored as JSON.
type Box struct{ V any }

// IsZero lets omitzero leave out a null.
func (b Box) IsZero() bool { return b.V == nil }

// MarshalJSON writes the value.
func (b Box) MarshalJSON() ([]byte, error) { return Encode(b.V), nil }

// UnmarshalJSON reads the value, keeping every digit of a number.
func (b *Box) UnmarshalJSON(raw []byte) (err error) {
	b.V, err = Decode(raw)
	return err
}

// Fits reports whether a value is within MaxDepth and about size bytes as JSON.
// It stops at the limit, since shared parts let a small value stand for a vast one.
func Fits(v any, size int64) bool { return remaining(v, size, MaxDepth) >= 0 }

// Size returns about how many bytes a value takes as JSON, counting no further than limit.
func Size(v any, limit int64) int64 { return limit - remaining(v, limit, MaxDepth) }

func remaining(v any, budget int64, depth int) int64 {
	if depth < 0 {
		return -1
	}
	budget -= 2
	switch v := v.(type) {
	case string:
		budget -= int64(len(v))
	case json.Number:
		budget -= int64(len(v) - 1)
	case *big.Int:
		budget -= int64(v.BitLen() / 3)
	case []any:
		for _, item := range v {
			if budget = remaining(item, budget, depth-1); budget < 0 {
				break
			}
		}
	case Object:
		for key, item := range v {
			if budget = remaining(item, budget-int64(len(key))-2, depth-1); budget < 0 {
				break
			}
		}
	}
	return budget
}
