package policy

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	celref "github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"sluice.dev/sluice/internal/limits"
)

// maxBuilt bounds the values that one evaluation builds.
const maxBuilt = 64 * limits.MiB

// cellSize is what any value costs, besides its text.
const cellSize = 16

// meter stops an evaluation before it builds too much. Rules run inside the
// control plane, and CEL's own cost limit counts an operation on dynamic
// values as one step, whatever their size.
type meter struct{ spent limits.Size }

// decorate meters the operations whose result can be larger than their operands.
func (m *meter) decorate(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	switch node := node.(type) {
	case interpreter.InterpretableConstructor:
		return &meteredLiteral{node, m}, nil
	case interpreter.InterpretableCall:
		metered := map[string]func(...celref.Val) celref.Val{operators.Add: m.add, "replace": m.replace, "join": m.join}
		if operation := metered[node.Function()]; operation != nil {
			return interpreter.NewCall(node.ID(), node.Function(), node.OverloadID(), node.Args(), operation), nil
		}
	}
	return node, nil
}

func (m *meter) spend(bytes int) {
	if m.spent += limits.Size(bytes); m.spent > maxBuilt {
		// This is how CEL ends an evaluation: an error value could be absorbed by || or &&.
		panic(interpreter.EvalCancelledError{
			Cause:   interpreter.CostLimitExceeded,
			Message: fmt.Sprintf("the values that it builds are over the limit of %v; judge less at once", maxBuilt),
		})
	}
}

// charge spends the full size of a value, but takes an object from JSON as a reference.
func (m *meter) charge(value celref.Val) {
	m.spend(cellSize)
	switch value := value.(type) {
	case types.String:
		m.spend(len(value))
	case types.Bytes:
		m.spend(len(value))
	case *types.Optional:
		if value.HasValue() {
			m.charge(value.GetValue())
		}
	case traits.Lister:
		for items := value.Iterator(); items.HasNext() == types.True; {
			m.charge(items.Next())
		}
	case traits.Mapper:
		if _, fromJSON := value.Value().(map[string]any); fromJSON {
			return
		}
		for keys := value.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			m.charge(key)
			m.charge(value.Get(key))
		}
	}
}

type meteredLiteral struct {
	interpreter.InterpretableV2
	meter *meter
}

func (l *meteredLiteral) Exec(frame *interpreter.ExecutionFrame) celref.Val {
	value := l.InterpretableV2.Exec(frame)
	l.meter.charge(value)
	return value
}

func (l *meteredLiteral) Eval(activation interpreter.Activation) celref.Val {
	return l.Exec(interpreter.AsFrame(activation))
}

func (m *meter) add(operands ...celref.Val) celref.Val {
	adder, ok := operands[0].(traits.Adder)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	// A list on the left is not copied, and map and filter add to theirs once for each item.
	if _, isList := adder.(traits.Lister); !isList {
		m.charge(operands[0])
	}
	m.charge(operands[1])
	return adder.Add(operands[1])
}

func (m *meter) replace(operands ...celref.Val) celref.Val {
	var texts [3]string
	for i := range texts {
		text, ok := operands[i].(types.String)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		texts[i] = string(text)
	}
	count := strings.Count(texts[0], texts[1])
	if len(operands) > len(texts) {
		most, ok := operands[len(texts)].(types.Int)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		if most >= 0 {
			count = min(count, int(most))
		}
	}
	m.spend(len(texts[0]) + count*len(texts[2]))
	return types.String(strings.Replace(texts[0], texts[1], texts[2], count))
}

func (m *meter) join(operands ...celref.Val) celref.Val {
	list, ok := operands[0].(traits.Lister)
	var separator types.String
	if ok && len(operands) > 1 {
		separator, ok = operands[1].(types.String)
	}
	if !ok {
		return types.NoSuchOverloadErr()
	}
	var parts []string
	for items := list.Iterator(); items.HasNext() == types.True; {
		part, ok := items.Next().(types.String)
		if !ok {
			return types.NewErr("join needs a list of strings")
		}
		m.spend(cellSize + len(part) + len(separator))
		parts = append(parts, string(part))
	}
	return types.String(strings.Join(parts, string(separator)))
}
