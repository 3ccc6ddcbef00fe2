package expr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const maxArgs = 255

type function struct {
	name, usage      string
	minArgs, maxArgs int
	oddArgs          bool
	status, files    bool
	call             func(*evaluator, []*Node) (Value, error)
}

func (f function) offeredIn(scope Scope) bool {
	return (!f.status || scope.Status) && (!f.files || scope.HashFiles)
}

// functions is keyed by lower-case name. It is filled in init because the
// functions evaluate their arguments, which refers back to it.
var functions = map[string]function{}

func init() {
	for _, fn := range []function{
		{name: "case", usage: "condition, value, ..., default", minArgs: 3, maxArgs: maxArgs, oddArgs: true, call: choose},
		{name: "contains", usage: "search, item", minArgs: 2, maxArgs: 2, call: eager(contains)},
		{name: "startsWith", usage: "text, prefix", minArgs: 2, maxArgs: 2, call: eager(textTest(strings.HasPrefix))},
		{name: "endsWith", usage: "text, suffix", minArgs: 2, maxArgs: 2, call: eager(textTest(strings.HasSuffix))},
		{name: "format", usage: "text, value, ...", minArgs: 1, maxArgs: maxArgs, call: format},
		{name: "join", usage: "array, optional separator", minArgs: 1, maxArgs: 2, call: eager(join)},
		{name: "toJSON", usage: "value", minArgs: 1, maxArgs: 1, call: eager(toJSON)},
		{name: "fromJSON", usage: "text", minArgs: 1, maxArgs: 1, call: eager(fromJSON)},
		{name: "hashFiles", usage: "pattern, ...", minArgs: 1, maxArgs: maxArgs, files: true, call: eager(hashFiles)},
		{name: "always", status: true, call: statusIn(Success, Failure, Cancelled, Skipped)},
		{name: "success", status: true, call: statusIn(Success)},
		{name: "failure", status: true, call: statusIn(Failure)},
		{name: "cancelled", status: true, call: statusIn(Cancelled)},
	} {
		functions[strings.ToLower(fn.name)] = fn
	}
}

func eager(call func(*evaluator, []Value) (Value, error)) func(*evaluator, []*Node) (Value, error) {
	return func(ev *evaluator, nodes []*Node) (Value, error) {
		args, err := ev.evalAll(nodes)
		if err != nil {
			return Value{}, err
		}
		return call(ev, args)
	}
}

func statusIn(wanted ...Status) func(*evaluator, []*Node) (Value, error) {
	return func(ev *evaluator, _ []*Node) (Value, error) {
		return Bool(slices.Contains(wanted, ev.env.Status)), nil
	}
}

func choose(ev *evaluator, args []*Node) (Value, error) {
	for ; len(args) > 1; args = args[2:] {
		condition, err := ev.eval(args[0])
		if err != nil {
			return Value{}, err
		}
		if condition.kind != KindBoolean {
			return Value{}, fmt.Errorf("a condition must be a Boolean, but this one is of kind %s; compare it with something", condition.kind)
		}
		if condition.Truthy() {
			return ev.eval(args[1])
		}
	}
	return ev.eval(args[0])
}

func textTest(test func(text, part string) bool) func(*evaluator, []Value) (Value, error) {
	return func(_ *evaluator, args []Value) (Value, error) {
		text, part := args[0], args[1]
		return Bool(text.isPrimitive() && part.isPrimitive() && test(fold(text.String()), fold(part.String()))), nil
	}
}

func contains(ev *evaluator, args []Value) (Value, error) {
	if args[0].kind == KindArray {
		return Bool(slices.ContainsFunc(args[0].Items(), args[1].LooselyEquals)), nil
	}
	return textTest(strings.Contains)(ev, args)
}

func join(ev *evaluator, args []Value) (Value, error) {
	if args[0].isPrimitive() {
		return String(args[0].String()), nil
	}
	separator := ","
	if len(args) > 1 && args[1].isPrimitive() {
		separator = args[1].String()
	}
	var joined strings.Builder
	for i, item := range args[0].Items() {
		if i > 0 {
			joined.WriteString(separator)
		}
		if joined.WriteString(item.String()); joined.Len() > ev.room() {
			return Value{}, errTooLarge
		}
	}
	return String(joined.String()), nil
}

func toJSON(ev *evaluator, args []Value) (Value, error) {
	w := jsonWriter{number: formatNumber, indent: true, limit: ev.room()}
	err := w.write(args[0], 0)
	return String(w.String()), err
}

// fromJSON does not quote its argument in an error, since it may be a secret.
func fromJSON(ev *evaluator, args []Value) (Value, error) {
	text := args[0].String()
	if strings.TrimSpace(text) == "" {
		return Value{}, errors.New("the argument is empty, which is not JSON; give a default, as in fromJSON(value || '{}')")
	}
	if len(text) > ev.room() {
		return Value{}, errTooLarge
	}
	value, err := ParseJSON([]byte(text))
	if err != nil {
		return Value{}, fmt.Errorf("the argument is not JSON: %w", err)
	}
	return value, nil
}

// format evaluates an argument only when the text refers to it, and only once.
func format(ev *evaluator, args []*Node) (Value, error) {
	layout, err := ev.eval(args[0])
	if err != nil {
		return Value{}, err
	}
	var out strings.Builder
	texts := map[int]string{}
	for rest := layout.String(); rest != ""; {
		var piece formatPiece
		if piece, rest, err = readFormatPiece(rest); err != nil {
			return Value{}, err
		}
		if piece.text == "" {
			if piece.argument+1 >= len(args) {
				return Value{}, fmt.Errorf("the text refers to {%d}, but only %d values follow it", piece.argument, len(args)-1)
			}
			if _, found := texts[piece.argument]; !found {
				value, err := ev.eval(args[piece.argument+1])
				if err != nil {
					return Value{}, err
				}
				texts[piece.argument] = value.String()
			}
			piece.text = texts[piece.argument]
		}
		if out.WriteString(piece.text); out.Len() > ev.room() {
			return Value{}, errTooLarge
		}
	}
	return String(out.String()), nil
}

// formatPiece is plain text or, when that is empty, the number of an argument.
type formatPiece struct {
	text     string
	argument int
}

func readFormatPiece(layout string) (piece formatPiece, rest string, err error) {
	switch brace := strings.IndexAny(layout, "{}"); {
	case brace < 0:
		return formatPiece{text: layout}, "", nil
	case brace > 0:
		return formatPiece{text: layout[:brace]}, layout[brace:], nil
	case strings.HasPrefix(layout, "{{") || strings.HasPrefix(layout, "}}"):
		return formatPiece{text: layout[:1]}, layout[2:], nil
	}
	digits, rest, closed := strings.Cut(layout[1:], "}")
	argument, err := strconv.ParseUint(digits, 10, 8)
	if layout[0] != '{' || !closed || err != nil {
		return formatPiece{}, "", errors.New("a brace in the text is not part of a placeholder such as {0}; write {{ or }} for a plain one")
	}
	return formatPiece{argument: int(argument)}, rest, nil
}
