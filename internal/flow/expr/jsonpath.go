package expr

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/theory/jsonpath/spec"

	"sluice.dev/sluice/internal/flow/value"
)

// pathProgram is RFC 9535 JSONPath with the habits of Jayway, the library that Kogito uses.
type pathProgram struct {
	segments  []*spec.Segment
	variables []string
	singular  bool
	// picked lists the names of a final ['a','b'], of which Jayway makes one object.
	picked []string
	// tail is the function that ends the path, such as .sum(), or nil.
	tail *jqProgram
}

var (
	// pathToken finds what Jayway spells otherwise. Quoted strings match first, so that they stay as they are.
	pathToken   = regexp.MustCompile(quotedPattern + `|\$[A-Za-z_]\w*|\.\.?\[|\.\.?[A-Za-z_]\w*(?:-\w+)+`)
	regexpMatch = regexp.MustCompile(`(` + placePattern + `)\s*=~\s*/((?:[^/\\]|\\.)*)/(i?)`)
	lengthCall  = regexp.MustCompile(`(@[\w.]*)\.(?:length|size)\(\)`)
)

func compileJSONPath(source string, known func(string) bool) (*pathProgram, error) {
	source, tail, err := cutTail(source)
	if err != nil {
		return nil, err
	}
	p := &pathProgram{tail: tail}
	parsed, err := pathParser.Parse(p.standardize(source))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "jsonpath: "))
	}
	for _, name := range p.variables {
		if !known(name) {
			return nil, fmt.Errorf("variable not defined: $%s", name)
		}
	}
	p.segments, p.singular = parsed.Query().Segments(), parsed.Query().Singular() != nil
	if last := len(p.segments) - 1; last >= 0 {
		if p.picked = severalNames(p.segments[last]); p.picked != nil {
			p.segments = p.segments[:last]
			p.singular = spec.Query(true, p.segments...).Singular() != nil
		}
	}
	return p, nil
}

func severalNames(segment *spec.Segment) (names []string) {
	if segment.IsDescendant() || len(segment.Selectors()) < 2 {
		return nil
	}
	for _, selector := range segment.Selectors() {
		name, isName := selector.(spec.Name)
		if !isName {
			return nil
		}
		names = append(names, string(name))
	}
	return names
}

func pick(nodes []any, names []string) []any {
	objects := []any{}
	for _, node := range nodes {
		if object, isObject := node.(value.Object); isObject {
			kept := value.Object{}
			for _, name := range names {
				if member, found := object[name]; found {
					kept[name] = member
				}
			}
			objects = append(objects, kept)
		}
	}
	return objects
}

func (p *pathProgram) standardize(source string) string {
	source = lengthCall.ReplaceAllString(source, "length($1)")
	switch {
	case source == "." || source == "$.":
		return "$"
	case strings.HasPrefix(source, "@"):
		source = "$" + source[1:]
	case strings.HasPrefix(source, ".") || strings.HasPrefix(source, "["):
		source = "$" + source
	case !strings.HasPrefix(source, "$"):
		source = "$." + source
	}
	source = regexpMatch.ReplaceAllStringFunc(source, func(written string) string {
		groups := regexpMatch.FindStringSubmatch(written)
		if groups[3] != "" {
			groups[2] = "(?i)" + groups[2]
		}
		return "match(" + groups[1] + "," + strconv.Quote(groups[2]) + ")"
	})
	return pathToken.ReplaceAllStringFunc(operatorsAsCalls(source), func(token string) string {
		switch {
		case token[0] == '$':
			p.variables = append(p.variables, token[1:])
			return `$["` + token + `"]`
		case token == ".[":
			return "["
		case token[0] != '.' || token == "..[":
			return token
		case token[1] == '.':
			return `..["` + token[2:] + `"]`
		}
		return `["` + token[1:] + `"]`
	})
}

func (p *pathProgram) eval(input any, variable func(string) any, guard *guard) (any, error) {
	root := input
	for _, name := range p.variables {
		object, _ := root.(value.Object)
		root = value.With(object, "$"+name, variable(name))
	}
	nodes := []any{input}
	if len(p.variables) > 0 && len(p.segments) > 0 && strings.HasPrefix(p.segments[0].String(), `["$`) {
		nodes[0] = root
	}
	for _, segment := range p.segments {
		selected := []any{}
		for _, node := range nodes {
			if guard.Done() != nil {
				return nil, guard.Err()
			}
			selected = append(selected, selectFrom(segment, node, root)...)
		}
		nodes = selected
	}
	if p.picked != nil {
		nodes = pick(nodes, p.picked)
	}
	if p.tail != nil {
		return p.tail.eval(p.result(nodes), variable, guard)
	}
	return p.result(nodes), nil
}

func selectFrom(segment *spec.Segment, node, root any) []any {
	object, isObject := node.(value.Object)
	if !isObject || segment.IsDescendant() {
		return segment.Select(node, root)
	}
	switch segment.Selectors()[0].(type) {
	case *spec.FilterSelector:
		// Jayway tests the object itself, where the RFC tests its members.
		return segment.Select([]any{object}, root)
	case spec.WildcardSelector:
		return membersInOrder(object)
	}
	return segment.Select(node, root)
}

func membersInOrder(object value.Object) []any {
	members := make([]any, 0, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		members = append(members, object[key])
	}
	return members
}

func (p *pathProgram) result(nodes []any) any {
	switch {
	case !p.singular:
		return nodes
	case len(nodes) == 0:
		return nil
	}
	return nodes[0]
}

func (p *pathProgram) path(any, func(string) any, *guard) (any, error) {
	var path []any
	for _, segment := range p.segments {
		switch selector := segment.Selectors()[0].(type) {
		case spec.Name:
			path = append(path, string(selector))
		case spec.Index:
			path = append(path, int(selector))
		}
	}
	return path, nil
}
