package model

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"sluice.dev/sluice/internal/flow/expr"
	"sluice.dev/sluice/internal/flow/timing"
	"sluice.dev/sluice/internal/flow/value"
	"sluice.dev/sluice/internal/yamlfile"
)

// Place is where a part of a definition is written.
type Place struct {
	doc  *yamlfile.Document
	path []string
}

func (p *Place) locate(at Place) { *p = at }

// Below returns the place of a field or element.
func (p Place) Below(path ...string) Place {
	return Place{doc: p.doc, path: slices.Concat(p.path, path)}
}

// Problem returns an error at the place.
func (p Place) Problem(message, remedy string) yamlfile.Problem {
	return p.doc.Problem(p.path, message, remedy)
}

// FieldName spells the place as people do, such as states[0].name.
func (p Place) FieldName() string { return p.doc.FieldName(p.path...) }

func (p Place) node() *yamlfile.Node { return p.doc.Root.Get(p.path...) }

// Code is a value that must be compiled before it can be evaluated.
type Code interface {
	Compile(expr.Compiler) yamlfile.Problems
	read(at Place, node *yamlfile.Node)
}

// written is the source of a Code.
type written struct {
	at     Place
	Source any
}

func (w *written) read(at Place, node *yamlfile.Node) { w.at, w.Source = at, node.Value() }

// MarshalJSON writes the source.
func (w *written) MarshalJSON() ([]byte, error) { return json.Marshal(w.Source) }

func (w *written) problem(err error) yamlfile.Problems {
	if err == nil {
		return nil
	}
	return yamlfile.Problems{w.at.Problem(fmt.Sprintf("%s: %v", w.at.FieldName(), err), "")}
}

// Expression is a field that always holds an expression.
type Expression struct {
	written
	*expr.Expr
}

// Compile makes the expression ready.
func (e *Expression) Compile(compiler expr.Compiler) yamlfile.Problems {
	var err error
	e.Expr, err = compiler.Compile(value.Text(e.Source))
	return e.problem(err)
}

// Target is an expression that selects a place to write to.
type Target struct{ Expression }

// Compile makes the target ready.
func (t *Target) Compile(compiler expr.Compiler) yamlfile.Problems {
	if problems := t.Expression.Compile(compiler); problems != nil {
		return problems
	}
	return t.problem(t.CheckPath())
}

// Template is a value whose strings may be expressions.
type Template struct {
	written
	*expr.Template
}

// NewTemplate makes a template of a value, such as an entry of metadata.
func NewTemplate(at Place, source any) *Template {
	return &Template{written: written{at: at, Source: source}}
}

// Compile makes the template ready.
func (t *Template) Compile(compiler expr.Compiler) (problems yamlfile.Problems) {
	var faults []expr.Fault
	t.Template, faults = compiler.Template(t.Source)
	for _, fault := range faults {
		at := t.at.Below(fault.Path...)
		if fault.Literal {
			message := fmt.Sprintf("%s is passed on as text, since %v", at.FieldName(), fault.Err)
			problems = append(problems, at.Problem(message, "correct it if it is meant as an expression").AsWarning())
		} else {
			problems = append(problems, at.Problem(fmt.Sprintf("%s: %v", at.FieldName(), fault.Err), ""))
		}
	}
	return problems
}

// Duration is a duration, or an expression that gives one.
type Duration struct {
	Template
	fixed time.Duration
}

// Compile makes the duration ready.
func (d *Duration) Compile(compiler expr.Compiler) yamlfile.Problems {
	if problems := d.Template.Compile(compiler).Errors(); len(problems) > 0 || !d.Constant() {
		return problems
	}
	var err error
	d.fixed, err = timing.ParseDuration(value.Text(d.Source))
	return d.problem(err)
}

// Length evaluates the duration. A nil Duration is 0.
func (d *Duration) Length(data any, scope *expr.Scope) (time.Duration, error) {
	if d == nil {
		return 0, nil
	}
	if d.Constant() {
		return d.fixed, nil
	}
	result, err := d.Eval(data, scope)
	if err != nil {
		return 0, err
	}
	length, err := timing.ParseDuration(value.Text(result))
	if err != nil {
		return 0, fmt.Errorf("%s: %s", d.at.FieldName(), d.Mask(err.Error(), scope))
	}
	return length, nil
}

// Count is a whole number, or an expression that gives one.
type Count struct{ Template }

// Compile makes the count ready.
func (c *Count) Compile(compiler expr.Compiler) yamlfile.Problems {
	if problems := c.Template.Compile(compiler).Errors(); len(problems) > 0 || !c.Constant() {
		return problems
	}
	if _, err := c.Number(nil, nil); err != nil {
		return yamlfile.Problems{c.at.Problem(err.Error(), "")}
	}
	return nil
}

// Number evaluates the count. A nil Count is 0.
func (c *Count) Number(data any, scope *expr.Scope) (int, error) {
	if c == nil {
		return 0, nil
	}
	result, err := c.Eval(data, scope)
	if err != nil {
		return 0, err
	}
	if number, ok := value.Int(result); ok && number >= 0 {
		return number, nil
	}
	return 0, fmt.Errorf("%s must be a whole number that is not negative", c.at.FieldName())
}
