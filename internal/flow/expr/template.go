package expr

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sluice.dev/sluice/internal/flow/value"
)

// Template is a JSON value whose strings may be expressions, such as a call's arguments.
type Template struct {
	// root is the value with an *Expr or a text in place of each such string.
	root  any
	exprs []*Expr
}

// text is a string with expressions inside: its parts are strings and *Expr.
type text []any

// Fault is a string of a template that is, or looks like, a bad expression.
type Fault struct {
	Path []string
	Err  error
	// Literal is set when the string has no ${ } and is passed on as text.
	Literal bool
}

// Template compiles the expressions inside a value. A string in ${ } must be
// one. A bare string is one if it reads as one and is more than words and numbers.
func (c Compiler) Template(v any) (*Template, []Fault) {
	builder := templateBuilder{compiler: c}
	root := builder.build(v, nil)
	return &Template{root: root, exprs: builder.exprs}, builder.faults
}

type templateBuilder struct {
	compiler Compiler
	exprs    []*Expr
	faults   []Fault
}

func (b *templateBuilder) build(v any, path []string) any {
	switch v := v.(type) {
	case value.Object:
		built := make(value.Object, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			built[key] = b.build(v[key], append(slices.Clip(path), key))
		}
		return built
	case []any:
		built := make([]any, len(v))
		for i, item := range v {
			built[i] = b.build(item, append(slices.Clip(path), strconv.Itoa(i)))
		}
		return built
	case string:
		return b.buildString(v, path)
	}
	return v
}

var (
	bareJQ       = regexp.MustCompile(`(?:^|[^\w.])\.|["${(|]|^\s*\[|^fn:`)
	bareJSONPath = regexp.MustCompile(`^\s*(?:\$|fn:|\.\w)`)
	meantAsCode  = regexp.MustCompile(`^\s*(?:\.[A-Za-z_]|\$[A-Za-z_.\[]|fn:)`)
	embedded     = regexp.MustCompile(`\$\{(?:[^{}]|\{[^{}]*\})*\}`)
	embeddedPath = regexp.MustCompile(embedded.String() + `|\$(?:CONST|SECRETS?|WORKFLOW)?(?:\.\w+(?:\(\d*\))?|\[[^\]]*\])+`)
)

func (b *templateBuilder) buildString(written string, path []string) any {
	bare, inner := bareJQ, embedded
	if b.compiler.Language == JSONPath {
		bare, inner = bareJSONPath, embeddedPath
	}
	_, wrapped := Unwrap(written)
	if !wrapped && !bare.MatchString(written) && !inner.MatchString(written) {
		return written
	}
	whole, err := b.compile(written)
	if err == nil {
		return whole
	}
	if parts := b.interpolate(written, inner); parts != nil {
		return parts
	}
	if wrapped || embedded.MatchString(written) || meantAsCode.MatchString(written) {
		b.faults = append(b.faults, Fault{Path: path, Err: err, Literal: !wrapped})
	}
	return written
}

func (b *templateBuilder) compile(source string) (*Expr, error) {
	compiled, err := b.compiler.Compile(source)
	if err == nil {
		b.exprs = append(b.exprs, compiled)
	}
	return compiled, err
}

// interpolate returns nil unless there are expressions inside and all of them compile.
func (b *templateBuilder) interpolate(written string, inner *regexp.Regexp) text {
	var parts text
	end := 0
	for _, span := range inner.FindAllStringIndex(written, -1) {
		compiled, err := b.compile(written[span[0]:span[1]])
		if err != nil {
			return nil
		}
		parts, end = append(parts, written[end:span[0]], compiled), span[1]
	}
	if parts == nil {
		return nil
	}
	return append(parts, written[end:])
}

// Constant reports whether the template holds no expression.
func (t *Template) Constant() bool { return len(t.exprs) == 0 }

// Eval fills the template in from data. Results are never read as expressions again.
func (t *Template) Eval(data any, scope *Scope) (any, error) { return fill(t.root, data, scope) }

func fill(node, data any, scope *Scope) (result any, err error) {
	switch node := node.(type) {
	case *Expr:
		return node.Eval(data, scope)
	case text:
		var joined strings.Builder
		for _, part := range node {
			if result, err = fill(part, data, scope); err != nil {
				return nil, err
			}
			joined.WriteString(value.Text(result))
		}
		return joined.String(), nil
	case value.Object:
		filled := make(value.Object, len(node))
		for key, item := range node {
			if filled[key], err = fill(item, data, scope); err != nil {
				return nil, err
			}
		}
		return filled, nil
	case []any:
		filled := make([]any, len(node))
		for i, item := range node {
			if filled[i], err = fill(item, data, scope); err != nil {
				return nil, err
			}
		}
		return filled, nil
	}
	return node, nil
}

// Mask hides, in a text that is about to be shown, the secrets that the template reads.
func (t *Template) Mask(shown string, scope *Scope) string {
	for _, e := range t.exprs {
		scope.eachSecret(&e.reads, func(_ []string, secret string) {
			if secret != "" {
				quoted := value.Encode(secret)
				shown = strings.NewReplacer(secret, "***", string(quoted[1:len(quoted)-1]), "***").Replace(shown)
			}
		})
	}
	return shown
}
