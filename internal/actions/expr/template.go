package expr

import (
	"slices"
	"strings"
)

const opening, closing = "${{", "}}"

// Template is text with expressions in ${{ }}. It is safe for concurrent use.
type Template struct {
	// Expressions are in the order in which they appear.
	Expressions []*Expression
	// texts has what lies before each expression, and then what follows the last.
	texts []string
}

// ParseTemplate reads text that may hold expressions.
func ParseTemplate(source string, scope Scope) (*Template, error) {
	template := &Template{}
	for offset := 0; ; {
		text, _, found := strings.Cut(source[offset:], opening)
		template.texts = append(template.texts, text)
		if !found {
			return template, nil
		}
		start := offset + len(text) + len(opening)
		end := findClosing(source, start)
		if end < 0 {
			return nil, errorAt(Lexing, source, start-len(opening), "${{ is never closed; add }}, and check the quotes before it")
		}
		if strings.TrimSpace(source[start:end]) == "" {
			return nil, errorAt(Parsing, source, start, "${{ }} is empty; put an expression in it, or remove it")
		}
		expression, err := parseRange(source, start, end, scope)
		if err != nil {
			return nil, err
		}
		template.Expressions = append(template.Expressions, expression)
		offset = end + len(closing)
	}
}

func findClosing(source string, start int) int {
	quoted := false
	for i := start; i < len(source); i++ {
		if source[i] == '\'' {
			quoted = !quoted
		} else if !quoted && strings.HasPrefix(source[i:], closing) {
			return i
		}
	}
	return -1
}

// Whole returns the expression when the template is one and nothing else, not even a space.
func (t *Template) Whole() *Expression {
	if len(t.Expressions) == 1 && t.texts[0] == "" && t.texts[1] == "" {
		return t.Expressions[0]
	}
	return nil
}

// Eval gives the value of a template that is one expression, and a string for any other.
func (t *Template) Eval(env Env) (Value, error) {
	if whole := t.Whole(); whole != nil {
		return whole.Eval(env)
	}
	var out strings.Builder
	out.WriteString(t.texts[0])
	for i, expression := range t.Expressions {
		value, err := expression.Eval(env)
		if err != nil {
			return Value{}, err
		}
		out.WriteString(value.String())
		if out.Len() > WorkflowMemory {
			return Value{}, errorAt(Evaluation, expression.source, expression.Root.Offset,
				"the text grows past the limit of %d MiB; pass large values in files", WorkflowMemory>>20)
		}
		out.WriteString(t.texts[i+1])
	}
	return String(out.String()), nil
}

// Condition is the `if` of a job or step.
type Condition struct{ Template }

// ParseCondition reads a condition, with or without ${{ }}. An empty one is success().
func ParseCondition(source string, scope Scope) (*Condition, error) {
	if strings.TrimSpace(source) == "" {
		source = "true"
	}
	if !strings.Contains(source, opening) {
		expression, err := Parse(source, scope)
		if err != nil {
			return nil, err
		}
		return &Condition{Template{Expressions: []*Expression{expression}, texts: []string{"", ""}}}, nil
	}
	template, err := ParseTemplate(source, scope)
	if err != nil {
		return nil, err
	}
	return &Condition{*template}, nil
}

// Mixed reports text outside the braces, or several expressions. The result is
// then a string, which is true whatever the expressions give.
func (c *Condition) Mixed() bool { return c.Whole() == nil }

// UsesStatus reports whether it calls always, success, failure or cancelled.
func (c *Condition) UsesStatus() bool {
	return slices.ContainsFunc(c.Expressions, (*Expression).UsesStatus)
}

// Holds decides the condition. Without a status function it also needs success().
func (c *Condition) Holds(env Env) (bool, error) {
	if env.Status != Success && !c.UsesStatus() {
		return false, nil
	}
	value, err := c.Eval(env)
	return value.Truthy(), err
}
