package workflow

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"sluice.dev/sluice/internal/actions/expr"
)

// insertKey merges the map that is its value into the map around it.
const insertKey = "${{insert}}"

func isInsert(key string) bool { return strings.ReplaceAll(key, " ", "") == insertKey }

func hasExpression(text string) bool { return strings.Contains(text, "${{") }

// Evaluator fills in the expressions of the model. It keeps the first error,
// so that a caller can evaluate several fields and check once.
type Evaluator struct {
	env expr.Env
	err error
}

// NewEvaluator returns an Evaluator with the memory limit of workflows.
func NewEvaluator(env expr.Env) *Evaluator {
	env.MaxMemory = expr.WorkflowMemory
	return &Evaluator{env: env}
}

// Err returns the first error, which names its field.
func (e *Evaluator) Err() error { return e.err }

func (e *Evaluator) fail(field string, err error) {
	if e.err == nil && err != nil {
		e.err = fmt.Errorf("%s: %w", field, err)
	}
}

// Value evaluates all text in a tree, keys included.
func (e *Evaluator) Value(field string, tree expr.Value) expr.Value {
	switch tree.Kind() {
	case expr.KindString:
		return e.template(field, tree.String())
	case expr.KindArray:
		var items []expr.Value
		for _, item := range tree.Items() {
			if value := e.Value(field, item); item.Kind() == expr.KindString && value.Kind() == expr.KindArray {
				items = append(items, value.Items()...) // GitHub splices a list that an item evaluates to
			} else {
				items = append(items, value)
			}
		}
		return expr.Array(items...)
	case expr.KindObject:
		object := expr.NewObject()
		for key, member := range tree.Object().All() {
			value := e.Value(field+"."+key, member)
			if !isInsert(key) {
				object.Set(e.Text(field, key), value)
				continue
			}
			for name, inserted := range value.Object().All() {
				object.Set(name, inserted)
			}
		}
		return object.Value()
	default:
		return tree
	}
}

func (e *Evaluator) template(field, text string) expr.Value {
	if !hasExpression(text) {
		return expr.String(text)
	}
	template, err := expr.ParseTemplate(text, expr.Anything)
	if err == nil && len(template.Expressions) == 1 && template.Whole() == nil {
		// A block scalar ends in a line break, which must not turn a collection into the word "Object".
		if trimmed, _ := expr.ParseTemplate(strings.TrimSpace(text), expr.Anything); trimmed.Whole() != nil {
			if value, err := trimmed.Eval(e.env); err == nil && isCollection(value) {
				return value
			}
		}
	}
	var value expr.Value
	if err == nil {
		value, err = template.Eval(e.env)
	}
	e.fail(field, err)
	return value
}

func isCollection(value expr.Value) bool {
	return value.Kind() == expr.KindArray || value.Kind() == expr.KindObject
}

// Text evaluates a field that is a string.
func (e *Evaluator) Text(field, text string) string { return e.scalar(field, e.template(field, text)) }

func (e *Evaluator) scalar(field string, value expr.Value) string {
	if isCollection(value) {
		e.fail(field, fmt.Errorf("the value is of type %s where text is needed; wrap it in toJSON()", value.Kind()))
	}
	return value.String()
}

// Strings evaluates a map whose values become strings, such as env or with.
func (e *Evaluator) Strings(field string, tree expr.Value) *expr.Object {
	value := e.Value(field, tree)
	if value.Kind() != expr.KindObject && value.Kind() != expr.KindNull {
		e.fail(field, fmt.Errorf("the value is of type %s where a map is needed; use fromJSON() for JSON text", value.Kind()))
	}
	texts := expr.NewObject()
	for key, member := range value.Object().All() {
		texts.Set(key, expr.String(e.scalar(field+"."+key, member)))
	}
	return texts
}

// Bool evaluates a switch, which is fallback when it is absent.
func (e *Evaluator) Bool(field string, tree expr.Value, fallback bool) bool {
	if tree.Kind() == expr.KindNull {
		return fallback
	}
	text := strings.TrimSpace(e.Value(field, tree).String())
	if text != "true" && text != "false" && text != "" {
		e.fail(field, fmt.Errorf("the value is %q; use true or false", text))
	}
	return text == "true"
}

// Positive evaluates a number that is above zero, or is zero when absent.
func (e *Evaluator) Positive(field string, tree expr.Value) float64 {
	value := e.Value(field, tree)
	if value.String() == "" {
		return 0
	}
	if number := value.Number(); number > 0 && value.Kind() != expr.KindBoolean {
		return min(number, math.MaxInt32)
	}
	e.fail(field, fmt.Errorf("the value is %q; use a number above zero", value.String()))
	return 0
}

// Timeout evaluates timeout-minutes, which is zero when absent.
func (e *Evaluator) Timeout(tree expr.Value) time.Duration {
	const year = 365 * 24 * 60
	return time.Duration(math.Ceil(min(e.Positive("timeout-minutes", tree), year) * float64(time.Minute))).Round(time.Microsecond)
}

// Outcome is what a condition decides.
type Outcome struct {
	Runs bool
	// Survives says that the work goes on if its job or run is cancelled.
	Survives bool
	// Misleading says that the work runs only because the text "false" counts as true.
	Misleading bool
}

// MisleadingCondition explains Outcome.Misleading.
const MisleadingCondition = "the condition gave the text 'false', which counts as true; compare it with == 'true'"

// Decide evaluates an `if`. A gate refuses one that is Misleading.
func (e *Evaluator) Decide(source string, mode Mode) Outcome {
	if source == "" {
		return Outcome{Runs: e.env.Status == expr.Success}
	}
	condition, err := expr.ParseCondition(source, expr.Anything)
	if err != nil || (e.env.Status != expr.Success && !condition.UsesStatus()) {
		e.fail("if", err)
		return Outcome{}
	}
	value, err := condition.Eval(e.env)
	e.fail("if", err)
	outcome := Outcome{Runs: value.Truthy(), Misleading: value.Kind() == expr.KindString && strings.EqualFold(value.String(), "false")}
	if outcome.Misleading && mode == Gate {
		e.fail("if", errors.New(MisleadingCondition))
	}
	if outcome.Runs && condition.UsesStatus() {
		cancelled := e.env
		cancelled.Status = expr.Cancelled
		outcome.Survives, _ = condition.Holds(cancelled) // an error counts as false
	}
	return outcome
}

// TextMap turns an object of strings into a map.
func TextMap(object *expr.Object) map[string]string {
	texts := map[string]string{}
	for key, value := range object.All() {
		texts[key] = value.String()
	}
	return texts
}
