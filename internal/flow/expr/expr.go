// Package expr compiles and evaluates the jq and JSONPath expressions of workflows.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/flow/value"
	"sluice.dev/sluice/internal/limits"
)

// Language is a value of a definition's expressionLang.
type Language string

// The languages.
const (
	JQ       Language = "jq"
	JSONPath Language = "jsonpath"
)

// Compiler compiles the expressions of one definition.
type Compiler struct {
	Language Language
	// Functions holds the source of each expression function, for fn:name.
	Functions map[string]string
	// Declared reports whether a foreach state gives a variable, named without its "$".
	Declared func(name string) bool
}

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	source  string
	program program
	reads   reads
}

type program interface {
	eval(input any, variable func(name string) any, guard *guard) (any, error)
	path(input any, variable func(name string) any, guard *guard) (any, error)
}

// Unwrap removes ${ } or {{ }} from around a text, and reports whether there was one.
func Unwrap(text string) (string, bool) {
	text = strings.TrimSpace(text)
	for _, marks := range [][2]string{{"${", "}"}, {"{{", "}}"}} {
		if len(text) > 2 && strings.HasPrefix(text, marks[0]) && strings.HasSuffix(text[2:], marks[1]) {
			return strings.TrimSpace(text[2 : len(text)-len(marks[1])]), true
		}
	}
	return text, false
}

// Compile reads an expression that is bare, in ${ } or {{ }}, or fn:name.
func (c Compiler) Compile(text string) (*Expr, error) {
	source, err := c.resolve(text)
	if err != nil {
		return nil, err
	}
	compiled := &Expr{source: source, reads: findReads(source)}
	if c.Language == JSONPath {
		compiled.program, err = compileJSONPath(source, c.known)
	} else {
		compiled.program, err = compileJQ(source, c.known)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not valid %s: %w", quote(source), c.Language, err)
	}
	return compiled, nil
}

func (c Compiler) known(name string) bool {
	return slices.Contains(builtinVariables, name) || c.Declared != nil && c.Declared(name)
}

func (c Compiler) resolve(text string) (string, error) {
	for range len(c.Functions) + 1 {
		source, _ := Unwrap(text)
		name, isReference := strings.CutPrefix(source, "fn:")
		if !isReference {
			if source == "" {
				return "", errors.New("the expression is empty")
			}
			return source, nil
		}
		var found bool
		if text, found = c.Functions[strings.TrimSpace(name)]; !found {
			return "", fmt.Errorf("no function of type expression is named %q", name)
		}
	}
	return "", errors.New("expression functions refer to each other in a circle")
}

// Eval applies the expression to data. Several results come as an array, and none as null.
func (e *Expr) Eval(data any, scope *Scope) (any, error) { return e.run(e.program.eval, data, scope) }

// Collect returns the elements to iterate over. As in Kogito, each result of jq
// gives its elements if it is an array, and otherwise itself. A null gives none.
func (e *Expr) Collect(data any, scope *Scope) ([]any, error) {
	step := e.program.eval
	if jq, isJQ := e.program.(*jqProgram); isJQ {
		step = jq.collect
	}
	result, err := e.run(step, data, scope)
	if items, isList := result.([]any); isList || result == nil {
		return items, err
	}
	return []any{result}, nil
}

// Updates reports whether the expression changes a field by its old value, as `.n += 1` does.
func (e *Expr) Updates() bool {
	jq, isJQ := e.program.(*jqProgram)
	return isJQ && jq.updates
}

// Test evaluates a condition. In JSONPath it holds when something is selected.
func (e *Expr) Test(data any, scope *Scope) (bool, error) {
	result, err := e.Eval(data, scope)
	switch result := result.(type) {
	case bool:
		return result, nil
	case string:
		return result != "false", nil
	case []any:
		_, isJQ := e.program.(*jqProgram)
		return isJQ || len(result) > 0, nil
	}
	return result != nil, err
}

// Path returns the keys and indexes of the place in data that the expression selects.
func (e *Expr) Path(data any, scope *Scope) ([]any, error) {
	result, err := e.run(e.program.path, data, scope)
	path, _ := result.([]any)
	return path, err
}

// CheckPath reports an expression that cannot select a place to write to.
func (e *Expr) CheckPath() error {
	if selector, ok := e.program.(*pathProgram); ok && (!selector.singular || selector.tail != nil || selector.picked != nil) {
		return fmt.Errorf("%s does not select a single place", quote(e.source))
	}
	return nil
}

func (e *Expr) run(step func(any, func(string) any, *guard) (any, error), data any, scope *Scope) (any, error) {
	variable := func(name string) any { return scope.variable(name, &e.reads) }
	result, err := step(data, variable, newGuard(scope.Limits))
	if err == nil && !value.Fits(result, DataLimit(scope.Limits)) {
		err = TooLarge("its result", scope.Limits)
	}
	if err == nil {
		return result, nil
	}
	if _, atLimit := errors.AsType[*limits.ExceededError](err); !atLimit && len(e.reads.secrets) > 0 {
		// jq quotes the values that it could not work with.
		cause, _, _ := strings.Cut(strings.NewReplacer(`"`, "(", ":", "(").Replace(err.Error()), "(")
		err = fmt.Errorf("%s (values withheld, since it reads a secret)", strings.TrimSpace(cause))
	}
	return nil, fmt.Errorf("evaluating %s: %w", quote(e.source), err)
}

// dataPerRequest is how many of the largest requests an instance's data may hold.
const dataPerRequest = 4

// DataLimit is the largest size of an instance's data, and of an expression's result.
func DataLimit(lim limits.Limits) int64 { return dataPerRequest * int64(lim.RequestSize) }

// TooLarge is the error for data past DataLimit.
func TooLarge(what string, lim limits.Limits) error {
	return &limits.ExceededError{
		What:  what,
		Limit: fmt.Sprintf("%v (%d times the largest request) or %d levels", limits.Size(DataLimit(lim)), dataPerRequest, value.MaxDepth),
		Flag:  limits.RequestSizeFlag,
	}
}

func quote(source string) string {
	if runes := []rune(strings.Join(strings.Fields(source), " ")); len(runes) > 80 {
		return "`" + string(runes[:77]) + "...`"
	}
	return "`" + strings.Join(strings.Fields(source), " ") + "`"
}
