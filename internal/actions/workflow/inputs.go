package workflow

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/actions/expr"
	"sluice.dev/sluice/internal/yamlfile"
)

// FindInput returns the input with a name, in any case.
func FindInput(inputs []Input, name string) (Input, bool) {
	index := slices.IndexFunc(inputs, func(input Input) bool { return strings.EqualFold(input.Name, name) })
	if index < 0 {
		return Input{}, false
	}
	return inputs[index], true
}

// UnknownInput is the error for a name that is not among the inputs.
func UnknownInput(owner, name string, inputs []Input) error {
	names := make([]string, len(inputs))
	for index, input := range inputs {
		names[index] = input.Name
	}
	if remedy := yamlfile.DidYouMean(name, names); remedy != "" {
		return fmt.Errorf("%s has no input %q; %s", owner, name, remedy)
	}
	return fmt.Errorf("%s has no input %q; remove it", owner, name)
}

// ResolveInputs returns the `inputs` context: each declared input with its
// type and default, and the other given values as they are.
func ResolveInputs(declared []Input, given *expr.Object, defaults *Evaluator) (*expr.Object, error) {
	inputs := expr.NewObject()
	var errs []error
	for _, input := range declared {
		value, found := given.Get(input.Name)
		if !found {
			if input.Required && input.Default.Kind() == expr.KindNull {
				errs = append(errs, fmt.Errorf("input %q is required; give it a value", input.Name))
			}
			value = defaults.Value("default of input "+input.Name, input.Default)
		}
		typed, err := input.convert(value)
		inputs.Set(input.Name, typed)
		errs = append(errs, err)
	}
	for name, value := range given.All() {
		if _, found := inputs.Get(name); !found {
			inputs.Set(name, value)
		}
	}
	return inputs, errors.Join(append(errs, defaults.Err())...)
}

func (i Input) convert(value expr.Value) (expr.Value, error) {
	text := value.String()
	switch {
	case isCollection(value):
		return value, fmt.Errorf("input %q is of type %s; wrap it in toJSON()", i.Name, value.Kind())
	case i.Type == "boolean":
		if !slices.Contains([]string{"true", "false", ""}, strings.ToLower(text)) {
			return value, fmt.Errorf("input %q is %q, but its type is boolean; use true or false", i.Name, text)
		}
		return expr.Bool(strings.EqualFold(text, "true")), nil
	case i.Type == "number":
		number := expr.String(text).Number()
		if math.IsNaN(number) {
			return value, fmt.Errorf("input %q is %q, but its type is number; give it one", i.Name, text)
		}
		return expr.Number(number), nil
	case i.Type == "choice" && text == "" && len(i.Options) > 0:
		return expr.String(i.Options[0]), nil
	case i.Type == "choice" && !slices.Contains(i.Options, text):
		return value, fmt.Errorf("input %q is %q; use one of: %s", i.Name, text, strings.Join(i.Options, ", "))
	}
	return expr.String(text), nil
}
