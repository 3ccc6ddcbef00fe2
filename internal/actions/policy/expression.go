package policy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // so that a rule's time zone works on a host with no zone files

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"

	"sluice.dev/sluice/internal/actions/builtin"
	"sluice.dev/sluice/internal/limits"
)

// environment leaves out the extensions whose allocations the meter cannot bound.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("object", cel.DynType), cel.Variable("plan", cel.DynType),
		cel.Variable("params", cel.DynType), cel.Variable("now", cel.TimestampType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(ext.StringsVersion(0)),
	)
})

// check parses an input and checks its types.
func check(input, source string) (*cel.Ast, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s is not valid CEL: %s (at %d:%d of the expression); it may use object, plan, params and now",
			input, strings.TrimSuffix(first.Message, " (in container '')"), max(first.Location.Line(), 1), max(first.Location.Column(), 0)+1)
	}
	want := cel.BoolType
	if input == messageExpressionInput {
		want = cel.StringType
	}
	if got := tree.OutputType(); !got.IsExactType(want) && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("%s gives a value of type %s; it must give a %s", input, got, want)
	}
	return tree, nil
}

// expression is a compiled input. It serves one evaluation at a time.
type expression struct {
	input   string
	program cel.Program
	meter   *meter
	allowed time.Duration
}

func compile(input string, call *builtin.Call) (*expression, error) {
	tree, err := check(input, call.With[input])
	if err != nil {
		return nil, err
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	compiled := &expression{input: input, meter: &meter{}, allowed: call.Limits.EvaluationTime}
	compiled.program, err = env.Program(tree, cel.InterruptCheckFrequency(16), cel.CustomDecoratorV2(compiled.meter.decorate))
	return compiled, err
}

// evaluationError is a mistake that shows with certain data, such as a missing key.
type evaluationError struct {
	input string
	cause error
}

func (e *evaluationError) Error() string {
	text := fmt.Sprintf("%s could not be evaluated: %v", e.input, e.cause)
	if strings.HasPrefix(e.cause.Error(), "no such key") {
		text += "; guard a field that may be absent with has()"
	}
	if strings.HasPrefix(e.cause.Error(), "no such attribute") {
		text += "; plan needs a run that has one, and object needs scope: object"
	}
	return text
}

func evaluate[T bool | string](ctx context.Context, e *expression, variables map[string]any) (result T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, e.allowed, limits.Exceeded("evaluating "+e.input, e.allowed, limits.EvaluationTimeFlag))
	defer cancel()
	e.meter.spent = 0
	value, _, err := e.program.ContextEval(ctx, variables)
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	if stopped, ok := errors.AsType[interpreter.EvalCancelledError](err); ok {
		return result, fmt.Errorf("evaluating %s: %w", e.input, stopped)
	}
	if err != nil {
		return result, &evaluationError{e.input, err}
	}
	result, ok := value.Value().(T)
	if !ok {
		return result, &evaluationError{e.input, fmt.Errorf("it gave a value of type %s, not a %T", value.Type().TypeName(), result)}
	}
	return result, nil
}
