package expr

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unicode/utf8"
)

// Limits on the memory that one evaluation may hold. They are GitHub's, and
// so is the way of counting: two bytes for a character.
const (
	// DefaultMemory is the limit for an expression on its own.
	DefaultMemory = 1 << 20
	// WorkflowMemory is the limit for an expression in a workflow.
	WorkflowMemory = 10 << 20

	valueSize = 24
)

// Status is what the status functions answer. Its zero value is success.
type Status int

// The states of a job, or of the jobs that it needs.
const (
	Success Status = iota
	Failure
	Cancelled
	// Skipped makes success(), failure() and cancelled() all false.
	Skipped
)

// Env is what an expression is evaluated against.
type Env struct {
	// Contexts holds the named values. One that is absent is null.
	Contexts *Object
	// LateContexts, if set, takes their place, for a caller that need not gather them unless one is named.
	LateContexts func() *Object
	Status       Status
	// OpenWorkspace opens the folder that hashFiles reads, under its absolute name. It is nil where there is none.
	OpenWorkspace func() (*os.Root, error)
	// MaxMemory is DefaultMemory when zero.
	MaxMemory int
}

func (env Env) contexts() *Object {
	if env.LateContexts != nil {
		return env.LateContexts()
	}
	return env.Contexts
}

// Eval computes the expression's value.
func (e *Expression) Eval(env Env) (Value, error) {
	if env.MaxMemory == 0 {
		env.MaxMemory = DefaultMemory
	}
	value, err := (&evaluator{env: env, source: e.source}).eval(e.Root)
	if value.isFiltered() {
		// Stored in a context, it must be indexed like any other array.
		value = Array(value.Items()...)
	}
	return value, err
}

type evaluator struct {
	env    Env
	source string
	// held counts the results of functions that are still in use.
	held int
}

func (ev *evaluator) eval(n *Node) (Value, error) {
	switch n.Op {
	case OpLiteral:
		return n.Value, nil
	case OpContext:
		value, _ := ev.env.contexts().Get(n.Name)
		return value, nil
	case OpCall:
		return ev.call(n)
	case OpAnd, OpOr:
		return ev.logical(n)
	}
	before := ev.held
	args, err := ev.evalAll(n.Args)
	if err != nil {
		return Value{}, err
	}
	switch n.Op {
	case OpIndex:
		return index(args[0], args[1]), nil
	case OpFilter:
		return filter(args[0]), nil
	case OpNot:
		ev.held = before
		return Bool(!args[0].Truthy()), nil
	default:
		ev.held = before
		return Bool(compare(n.Op, args[0], args[1])), nil
	}
}

func (ev *evaluator) evalAll(nodes []*Node) ([]Value, error) {
	values := make([]Value, len(nodes))
	for i, node := range nodes {
		var err error
		if values[i], err = ev.eval(node); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (ev *evaluator) logical(n *Node) (value Value, err error) {
	before := ev.held
	for _, operand := range n.Args {
		ev.held = before
		if value, err = ev.eval(operand); err != nil || value.Truthy() == (n.Op == OpOr) {
			break
		}
	}
	return value, err
}

func (ev *evaluator) call(n *Node) (Value, error) {
	before := ev.held
	fn := functions[n.Name]
	value, err := fn.call(ev, n.Args)
	if ev.held = before + sizeOf(value); err == nil && ev.held > ev.env.MaxMemory {
		err = errTooLarge
	}
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return value, err
	}
	if errors.Is(err, errTooLarge) {
		err = fmt.Errorf("the expression needs more memory than the limit of %d KiB; pass large values in files", ev.env.MaxMemory>>10)
	}
	return Value{}, errorAt(Evaluation, ev.source, n.Offset, "%s: %v", fn.name, err)
}

// room is the most bytes of text that could still fit, if each character took four.
func (ev *evaluator) room() int { return 2 * (ev.env.MaxMemory - ev.held) }

func sizeOf(v Value) int {
	size := valueSize + 2*utf8.RuneCountInString(v.text)
	for _, member := range members(v) {
		size += sizeOf(member)
	}
	return size
}

func compare(op Op, left, right Value) bool {
	switch op {
	case OpEqual:
		return left.LooselyEquals(right)
	case OpNotEqual:
		return !left.LooselyEquals(right)
	case OpLess:
		return left.less(right)
	case OpLessOrEqual:
		return left.less(right) || left.LooselyEquals(right)
	case OpGreater:
		return right.less(left)
	default:
		return right.less(left) || left.LooselyEquals(right)
	}
}

func index(of, key Value) Value {
	if !of.isFiltered() {
		value, _ := member(of, key)
		return value
	}
	var found []Value
	for _, item := range of.Items() {
		if value, ok := member(item, key); ok {
			found = append(found, value)
		}
	}
	return filtered(found)
}

func member(of, key Value) (Value, bool) {
	if of.kind == KindObject && key.isPrimitive() {
		return of.object.Get(key.String())
	}
	if position := key.Number(); position >= 0 && position < float64(len(of.Items())) {
		return of.Items()[int(math.Floor(position))], true
	}
	return Value{}, false
}

func filter(of Value) Value {
	if !of.isFiltered() {
		return filtered(members(of))
	}
	var found []Value
	for _, item := range of.Items() {
		found = append(found, members(item)...)
	}
	return filtered(found)
}

func members(of Value) []Value {
	values := of.Items()
	for _, value := range of.object.All() {
		values = append(values, value)
	}
	return values
}

func filtered(items []Value) Value {
	return Value{kind: KindArray, array: &array{items: items, filtered: true}}
}

func (v Value) isFiltered() bool { return v.array != nil && v.array.filtered }
