// Package matrix expands a job's matrix into its legs.
package matrix

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/actions/expr"
)

// MaxLegs is GitHub's limit on the jobs of one matrix.
const MaxLegs = 256

// maxProduct bounds the combinations that are tried against exclude.
const maxProduct = 65536

// Expand returns the legs in GitHub's order: the first variable changes slowest.
func Expand(matrix expr.Value) ([]*expr.Object, error) {
	if matrix.Kind() != expr.KindObject {
		return nil, fmt.Errorf("the matrix is of type %s; give it a map of lists, using fromJSON() for one that a job wrote", matrix.Kind())
	}
	variables := expr.NewObject()
	for name, values := range matrix.Object().All() {
		if !strings.EqualFold(name, "include") && !strings.EqualFold(name, "exclude") {
			variables.Set(name, values)
		}
	}
	include, includeErr := entries(matrix, "include")
	exclude, excludeErr := entries(matrix, "exclude")
	legs, err := product(variables)
	if err = errors.Join(err, includeErr, excludeErr); err != nil {
		return nil, err
	}
	for _, entry := range exclude {
		for name := range entry.Object().All() {
			if _, found := variables.Get(name); !found {
				return nil, fmt.Errorf("exclude names %q, which is not a variable of the matrix; use one of %q", name, variables.Keys())
			}
		}
		legs = slices.DeleteFunc(legs, func(leg *expr.Object) bool { return covers(leg.Value(), entry) })
	}
	original := legs
	for _, entry := range include {
		if len(legs) <= MaxLegs && !extend(original, variables, entry.Object()) {
			legs = append(legs, entry.Object())
		}
	}
	switch {
	case len(legs) == 0:
		return nil, errors.New("the matrix has no combinations; give it one, or skip the job with an if")
	case len(legs) > MaxLegs:
		return nil, errTooMany
	}
	return legs, nil
}

var errTooMany = fmt.Errorf("the matrix is over the limit of %d combinations; split the job", MaxLegs)

func entries(matrix expr.Value, key string) ([]expr.Value, error) {
	list, _ := matrix.Object().Get(key)
	notMap := func(entry expr.Value) bool { return entry.Kind() != expr.KindObject }
	if list.Kind() != expr.KindNull && (list.Kind() != expr.KindArray || slices.ContainsFunc(list.Items(), notMap)) {
		return nil, fmt.Errorf("the matrix's %s must be a list of maps", key)
	}
	return list.Items(), nil
}

func product(variables *expr.Object) ([]*expr.Object, error) {
	if len(variables.Keys()) == 0 {
		return nil, nil
	}
	legs := []*expr.Object{expr.NewObject()}
	for name, values := range variables.All() {
		if len(values.Items()) == 0 {
			return nil, fmt.Errorf("matrix variable %q has no values; give it a list with at least one", name)
		}
		if len(legs)*len(values.Items()) > maxProduct {
			return nil, errTooMany
		}
		var longer []*expr.Object
		for _, leg := range legs {
			for _, value := range values.Items() {
				longer = append(longer, leg.Clone().Set(name, value))
			}
		}
		legs = longer
	}
	return legs, nil
}

// extend adds an include entry to each leg whose own variables it agrees with, and reports whether there was one.
func extend(legs []*expr.Object, variables, entry *expr.Object) bool {
	shared, extra := expr.NewObject(), expr.NewObject()
	for name, value := range entry.All() {
		if _, found := variables.Get(name); found {
			shared.Set(name, value)
		} else {
			extra.Set(name, value)
		}
	}
	extended := false
	for _, leg := range legs {
		if covers(leg.Value(), shared.Value()) {
			extended = true
			for name, value := range extra.All() {
				leg.Set(name, value)
			}
		}
	}
	return extended
}

// covers reports whether value has all that filter has. It may have more.
func covers(value, filter expr.Value) bool {
	switch filter.Kind() {
	case expr.KindObject:
		for name, wanted := range filter.Object().All() {
			if member, _ := value.Object().Get(name); !covers(member, wanted) {
				return false
			}
		}
		return value.Kind() == expr.KindObject
	case expr.KindArray:
		return value.Kind() == expr.KindArray && slices.EqualFunc(value.Items(), filter.Items(), covers)
	default:
		return value.LooselyEquals(filter)
	}
}

// Describe lists a leg's values, as in the name "test (linux, 20)".
func Describe(leg expr.Value) string {
	parts := leg.Items()
	for _, member := range leg.Object().All() {
		parts = append(parts, member)
	}
	if leg.Kind() != expr.KindObject && leg.Kind() != expr.KindArray {
		return leg.String()
	}
	var texts []string
	for _, part := range parts {
		if text := Describe(part); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, ", ")
}
