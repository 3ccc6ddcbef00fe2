package rules

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/internal/limits"
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		ext.Encoders(), ext.Lists(), ext.Strings(), cel.OptionalTypes(),
		cel.Variable("self", cel.DynType),
		cel.Variable("composition", cel.DynType),
		cel.Variable("pathManagedByEno", cel.BoolType),
		cel.Function("compareResourceQuantities", cel.Overload(
			"compare_quantities", []*cel.Type{cel.StringType, cel.StringType}, cel.IntType, cel.BinaryBinding(compareQuantities))),
	)
})

func compareQuantities(left, right ref.Val) ref.Val {
	var sides [2]resource.Quantity
	for i, side := range []ref.Val{left, right} {
		var err error
		if sides[i], err = resource.ParseQuantity(fmt.Sprint(side.Value())); err != nil {
			return types.WrapErr(err)
		}
	}
	return types.Int(sides[0].Cmp(sides[1]))
}

// Compiler parses the rules of one plan. Objects tend to repeat an expression,
// so each is compiled once. It is not safe for concurrent use; Rules are.
type Compiler struct {
	limit    time.Duration
	compiled map[string]*expression
}

// NewCompiler returns a Compiler whose expressions may each run for limit.
func NewCompiler(limit time.Duration) *Compiler {
	return &Compiler{limit: limit, compiled: map[string]*expression{}}
}

type expression struct {
	program cel.Program
	limit   time.Duration
}

func (c *Compiler) compile(source string) (*expression, error) {
	if known := c.compiled[source]; known != nil {
		return known, nil
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("not valid CEL at column %d: %s", first.Location.Column()+1, first.Message)
	}
	program, err := env.Program(tree, cel.InterruptCheckFrequency(100))
	if err != nil {
		return nil, err
	}
	c.compiled[source] = &expression{program: program, limit: c.limit}
	return c.compiled[source], nil
}

func (e *expression) eval(ctx context.Context, variables map[string]any) (any, error) {
	bounded, cancel := context.WithTimeout(ctx, e.limit)
	defer cancel()
	value, _, err := e.program.ContextEval(bounded, variables)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return nil, limits.Exceeded("the CEL expression", e.limit, limits.EvaluationTimeFlag)
	}
	if err != nil {
		return nil, err
	}
	return plain(value), nil
}

// plain turns a CEL value into what decoded JSON is made of.
func plain(value ref.Val) any {
	switch typed := value.(type) {
	case types.Null:
		return nil
	case types.Uint:
		return int64(typed)
	case traits.Mapper:
		fields := map[string]any{}
		for keys := typed.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			fields[fmt.Sprint(key.Value())] = plain(typed.Get(key))
		}
		return fields
	case traits.Lister:
		items := []any{}
		for each := typed.Iterator(); each.HasNext() == types.True; {
			items = append(items, plain(each.Next()))
		}
		return items
	case types.Bool, types.Int, types.Double, types.String:
		return value.Value()
	default:
		return fmt.Sprint(value.ConvertToType(types.StringType).Value())
	}
}
