package value

import (
	"fmt"
	"maps"
	"slices"
)

// ArrayRule says what happens when an array is merged into an array.
type ArrayRule string

const (
	// ReplaceArrays keeps only the new array, as Kogito does.
	ReplaceArrays ArrayRule = "replace"
	// UniteArrays appends the elements that are new, as the standard says.
	UniteArrays ArrayRule = "union"
)

// Merge puts a result or an event's payload into data. Objects merge key by
// key. Any other result goes into an object under "response", and into an
// array as one more element.
func Merge(data, result any, arrays ArrayRule) any {
	if result == nil {
		return data
	}
	switch data := data.(type) {
	case Object:
		if _, isObject := result.(Object); !isObject {
			return With(data, "response", result)
		}
	case []any:
		if _, isArray := result.([]any); !isArray {
			return unite(data, []any{result})
		}
	}
	return Overlay(data, result, arrays)
}

// Overlay merges objects key by key, at every depth. Elsewhere top wins.
func Overlay(base, top any, arrays ArrayRule) any {
	switch base := base.(type) {
	case Object:
		if top, ok := top.(Object); ok {
			merged := make(Object, len(base)+len(top))
			maps.Copy(merged, base)
			for key, item := range top {
				merged[key] = Overlay(base[key], item, arrays)
			}
			return merged
		}
	case []any:
		if top, ok := top.([]any); ok && arrays == UniteArrays {
			return unite(base, top)
		}
	}
	return top
}

func unite(base, more []any) []any {
	seen := make(map[string]bool, len(base))
	for _, item := range base {
		seen[string(Encode(item))] = true
	}
	united := slices.Clip(base)
	for _, item := range more {
		if key := string(Encode(item)); !seen[key] {
			seen[key] = true
			united = append(united, item)
		}
	}
	return united
}

// With returns a copy of an object with one key set.
func With(object Object, key string, item any) Object {
	changed := make(Object, len(object)+1)
	maps.Copy(changed, object)
	changed[key] = item
	return changed
}

// Update replaces the part of data at a path of keys and indexes by what
// change makes of it, creating the parts that are missing.
func Update(data any, path []any, change func(old any) any) (any, error) {
	if len(path) == 0 {
		return change(data), nil
	}
	if key, isKey := path[0].(string); isKey {
		object, ok := data.(Object)
		if !ok && data != nil {
			return nil, fmt.Errorf("cannot set the key %q in a value of type %s", key, Kind(data))
		}
		item, err := Update(object[key], path[1:], change)
		return With(object, key, item), err
	}
	list, isList := data.([]any)
	index, isIndex := Int(path[0])
	if index < 0 {
		index += len(list)
	}
	if !isIndex || !isList && data != nil || index < 0 || index > len(list) {
		return nil, fmt.Errorf("cannot set element %s in a value of type %s and length %d", Text(path[0]), Kind(data), len(list))
	}
	changed := make([]any, max(len(list), index+1))
	copy(changed, list)
	var err error
	changed[index], err = Update(changed[index], path[1:], change)
	return changed, err
}

// Diff returns the patch for which Overlay(base, patch) is changed, and whether
// they differ. Merging never removes a key, so a patch need not either.
func Diff(base, changed any) (patch any, differs bool) {
	before, wasObject := base.(Object)
	after, isObject := changed.(Object)
	if !wasObject || !isObject {
		return changed, !Equal(base, changed)
	}
	changes := Object{}
	for key, item := range after {
		old, existed := before[key]
		if part, differs := Diff(old, item); differs || !existed {
			changes[key] = part
		}
	}
	return changes, len(changes) > 0
}

// Rebase applies a patch that was made against base to current, which holds
// the changes of other branches. What several branches append to one array is all kept.
func Rebase(base, current, patch any) any {
	switch patch := patch.(type) {
	case Object:
		if current, ok := current.(Object); ok {
			before, _ := base.(Object)
			merged := make(Object, len(current)+len(patch))
			maps.Copy(merged, current)
			for key, item := range patch {
				merged[key] = Rebase(before[key], current[key], item)
			}
			return merged
		}
	case []any:
		before, wasList := base.([]any)
		now, isList := current.([]any)
		if wasList && isList && len(patch) > len(before) && Equal(before, patch[:len(before)]) {
			return slices.Concat(now, patch[len(before):])
		}
	}
	return patch
}

// Collides reports whether current differs from base at a place that a patch writes.
func Collides(base, current, patch any) bool {
	changes, isPatch := patch.(Object)
	now, isObject := current.(Object)
	if !isPatch || !isObject {
		return !Equal(base, current)
	}
	before, _ := base.(Object)
	for key, item := range changes {
		if Collides(before[key], now[key], item) {
			return true
		}
	}
	return false
}
