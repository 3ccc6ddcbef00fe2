package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/itchyny/gojq"

	"sluice.dev/sluice/internal/flow/value"
)

// jqProgram is compiled with no environment, module loader or input stream, so it can read none.
type jqProgram struct {
	variables []string
	code      *gojq.Code
	pathCode  func() (*gojq.Code, error)
	updates   bool
}

// olderBuiltins defines what jq 1.6, which Kogito follows, has and gojq lacks.
var olderBuiltins = map[string]string{
	"keys_unsorted": "keys", "leaf_paths": "paths(scalars)", "recurse_down": "recurse", "debug": ".",
}

func defineOlderBuiltins(query *gojq.Query, source string) error {
	for name, body := range olderBuiltins {
		if strings.Contains(source, name) {
			parsed, err := gojq.Parse(body)
			if err != nil {
				return err
			}
			query.FuncDefs = slices.Insert(query.FuncDefs, 0, &gojq.FuncDef{Name: name, Body: parsed})
		}
	}
	return nil
}

var updateOperators = []gojq.Operator{gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateMul, gojq.OpUpdateDiv, gojq.OpUpdateMod}

func compileJQ(source string, known func(string) bool) (*jqProgram, error) {
	query, err := gojq.Parse(source)
	if err != nil && strings.Contains(source, `\(`) {
		// Kogito reads `Hello \(.name)` as if it stood in quotes.
		if quoted, quotedErr := gojq.Parse(`"` + source + `"`); quotedErr == nil {
			query, err = quoted, nil
		}
	}
	if err == nil {
		err = defineOlderBuiltins(query, source)
	}
	if err != nil {
		return nil, err
	}
	p := &jqProgram{updates: slices.Contains(updateOperators, query.Op)}
	// Only the compiler can tell a free variable from one that the expression binds.
	for {
		if p.code, err = gojq.Compile(query, gojq.WithVariables(p.variables)); err == nil {
			break
		}
		name, isFree := strings.CutPrefix(err.Error(), "variable not defined: ")
		if !isFree || slices.Contains(p.variables, name) || !known(name[1:]) {
			return nil, err
		}
		p.variables = append(p.variables, name)
	}
	p.pathCode = sync.OnceValues(func() (*gojq.Code, error) {
		call := &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: "path", Args: []*gojq.Query{query}}}
		return gojq.Compile(&gojq.Query{Term: call}, gojq.WithVariables(p.variables))
	})
	return p, nil
}

func (p *jqProgram) eval(input any, variable func(string) any, guard *guard) (any, error) {
	results, err := p.run(p.code, input, variable, guard)
	switch len(results) {
	case 0:
		return nil, err
	case 1:
		return results[0], nil
	}
	return results, nil
}

func (p *jqProgram) collect(input any, variable func(string) any, guard *guard) (any, error) {
	results, err := p.run(p.code, input, variable, guard)
	if len(results) == 1 {
		return results[0], nil
	}
	if !value.Fits(results, DataLimit(guard.limits)) {
		return nil, TooLarge("its result", guard.limits)
	}
	var items []any
	for _, result := range results {
		if list, isList := result.([]any); isList {
			items = append(items, list...)
		} else {
			items = append(items, result)
		}
	}
	return items, err
}

func (p *jqProgram) path(input any, variable func(string) any, guard *guard) (any, error) {
	code, err := p.pathCode()
	if err != nil {
		return nil, err
	}
	paths, err := p.run(code, input, variable, guard)
	if err != nil {
		return nil, err
	}
	if len(paths) != 1 {
		return nil, fmt.Errorf("it selects %d places, not one", len(paths))
	}
	return paths[0], nil
}

func (p *jqProgram) run(code *gojq.Code, input any, variable func(string) any, guard *guard) ([]any, error) {
	arguments := make([]any, len(p.variables))
	for i, name := range p.variables {
		arguments[i] = variable(name[1:])
	}
	var results []any
	for iterator := code.RunWithContext(guard, input, arguments...); ; {
		result, more := iterator.Next()
		if !more {
			return results, nil
		}
		if err, failed := result.(error); failed {
			return nil, bounded(err, guard)
		}
		results = append(results, result)
	}
}

// bounded keeps error(VALUE) from turning a vast value into a message.
func bounded(err error, guard *guard) error {
	if raised, ok := errors.AsType[gojq.ValueError](err); ok && !value.Fits(raised.Value(), DataLimit(guard.limits)) {
		return TooLarge("its error", guard.limits)
	}
	return err
}
