package expr

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// GitHub's limits on one expression.
const (
	MaxDepth  = 50
	MaxLength = 21_000
)

// Scope says what an expression may name. Names match without case.
type Scope struct {
	Contexts []string
	// AnyContext accepts every context, whatever Contexts lists.
	AnyContext bool
	// Status offers always, success, failure and cancelled.
	Status bool
	// HashFiles offers hashFiles.
	HashFiles bool
}

// Anything is the scope for text whose names were checked before.
var Anything = Scope{AnyContext: true, Status: true, HashFiles: true}

// Parse reads an expression that has no ${{ }} around it. The empty expression is null.
func Parse(source string, scope Scope) (*Expression, error) {
	return parseRange(source, 0, len(source), scope)
}

func parseRange(source string, start, end int, scope Scope) (*Expression, error) {
	if utf8.RuneCountInString(source[start:end]) > MaxLength {
		return nil, errorAt(Lexing, source, start, "the expression is longer than the limit of %d characters; split it", MaxLength)
	}
	tokens, err := lex(source, start, end)
	if err != nil {
		return nil, err
	}
	if len(tokens) == 1 {
		return &Expression{Root: &Node{Op: OpLiteral, Offset: start}, source: source}, nil
	}
	p := parser{source: source, tokens: tokens, scope: scope}
	root, err := p.binary(0)
	if err != nil {
		return nil, err
	}
	if p.peek().kind != tokenEnd {
		return nil, p.unexpected("an operator")
	}
	if deep := deeperThan(root, MaxDepth); deep != nil {
		return nil, p.errorAt(deep.Offset, "the expression is nested deeper than the limit of %d; split it", MaxDepth)
	}
	return &Expression{Root: root, source: source}, nil
}

func deeperThan(n *Node, depth int) *Node {
	if depth == 0 {
		return n
	}
	for _, arg := range n.Args {
		if deep := deeperThan(arg, depth-1); deep != nil {
			return deep
		}
	}
	return nil
}

// precedence lists the binary operators, loosest first.
var precedence = [][]Op{
	{OpOr},
	{OpAnd},
	{OpEqual, OpNotEqual},
	{OpLess, OpLessOrEqual, OpGreater, OpGreaterOrEqual},
}

type parser struct {
	source string
	tokens []token
	scope  Scope
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) take() token {
	next := p.tokens[0]
	p.tokens = p.tokens[1:]
	return next
}

func (p *parser) accept(symbol string) bool {
	found := p.peek().is(symbol)
	if found {
		p.take()
	}
	return found
}

func (p *parser) expect(symbol string) error {
	if p.accept(symbol) {
		return nil
	}
	return p.unexpected(`"` + symbol + `"`)
}

func (p *parser) unexpected(wanted string) error {
	next := p.peek()
	if next.kind == tokenEnd {
		return p.errorAt(next.offset, "the expression ends where %s is needed", wanted)
	}
	return p.errorAt(next.offset, "unexpected %q where %s is needed", next.text, wanted)
}

func (p *parser) errorAt(offset int, format string, args ...any) error {
	return errorAt(Parsing, p.source, offset, format, args...)
}

func (p *parser) binary(level int) (*Node, error) {
	if level == len(precedence) {
		return p.unary()
	}
	left, err := p.binary(level + 1)
	for err == nil && p.peek().kind == tokenSymbol && slices.Contains(precedence[level], Op(p.peek().text)) {
		operator := p.take()
		var right *Node
		if right, err = p.binary(level + 1); err == nil {
			left = combine(operator, left, right)
		}
	}
	return left, err
}

// combine keeps a chain of && or || flat, so that its length does not count as depth.
func combine(operator token, left, right *Node) *Node {
	op := Op(operator.text)
	if op != OpAnd && op != OpOr {
		return &Node{Op: op, Args: []*Node{left, right}, Offset: operator.offset}
	}
	operands := func(n *Node) []*Node {
		if n.Op == op {
			return n.Args
		}
		return []*Node{n}
	}
	return &Node{Op: op, Args: append(operands(left), operands(right)...), Offset: operator.offset}
}

func (p *parser) unary() (*Node, error) {
	offset := p.peek().offset
	if p.accept("!") {
		operand, err := p.unary()
		return &Node{Op: OpNot, Args: []*Node{operand}, Offset: offset}, err
	}
	if p.peek().kind == tokenLiteral {
		return &Node{Op: OpLiteral, Value: p.take().value, Offset: offset}, nil
	}
	node, err := p.primary()
	for err == nil {
		switch {
		case p.accept("."):
			node, err = p.property(node)
		case p.accept("["):
			node, err = p.index(node)
		default:
			return node, nil
		}
	}
	return nil, err
}

func (p *parser) property(of *Node) (*Node, error) {
	if p.accept("*") {
		return &Node{Op: OpFilter, Args: []*Node{of}, Offset: of.Offset}, nil
	}
	if p.peek().kind != tokenName {
		return nil, p.unexpected("a property name")
	}
	name := p.take()
	key := &Node{Op: OpLiteral, Value: String(name.text), Offset: name.offset}
	return &Node{Op: OpIndex, Args: []*Node{of, key}, Offset: of.Offset}, nil
}

func (p *parser) index(of *Node) (*Node, error) {
	if p.accept("*") {
		return &Node{Op: OpFilter, Args: []*Node{of}, Offset: of.Offset}, p.expect("]")
	}
	key, err := p.binary(0)
	if err != nil {
		return nil, err
	}
	return &Node{Op: OpIndex, Args: []*Node{of, key}, Offset: of.Offset}, p.expect("]")
}

func (p *parser) primary() (*Node, error) {
	if p.accept("(") {
		inner, err := p.binary(0)
		if err != nil {
			return nil, err
		}
		return inner, p.expect(")")
	}
	if p.peek().kind != tokenName {
		return nil, p.unexpected("a value")
	}
	name := p.take()
	if p.accept("(") {
		return p.call(name)
	}
	known := slices.ContainsFunc(p.scope.Contexts, func(context string) bool { return strings.EqualFold(context, name.text) })
	if !known && !p.scope.AnyContext {
		remedy := "text needs single quotes"
		if len(p.scope.Contexts) > 0 {
			remedy += ", and the contexts here are " + strings.Join(p.scope.Contexts, ", ")
		}
		return nil, p.errorAt(name.offset, "unknown context %q; %s", name.text, remedy)
	}
	return &Node{Op: OpContext, Name: strings.ToLower(name.text), Offset: name.offset}, nil
}

func (p *parser) call(name token) (*Node, error) {
	node := &Node{Op: OpCall, Name: strings.ToLower(name.text), Offset: name.offset}
	fn, found := functions[node.Name]
	if !found {
		return nil, p.errorAt(name.offset, "unknown function %q; the functions here are %s", name.text, p.functionNames())
	}
	if !fn.offeredIn(p.scope) {
		return nil, p.errorAt(name.offset, "%s cannot be used here; the functions here are %s", fn.name, p.functionNames())
	}
	for !p.accept(")") {
		if len(node.Args) > 0 && !p.accept(",") {
			return nil, p.unexpected(`"," or ")"`)
		}
		arg, err := p.binary(0)
		if err != nil {
			return nil, err
		}
		node.Args = append(node.Args, arg)
	}
	if count := len(node.Args); count < fn.minArgs || count > fn.maxArgs || fn.oddArgs && count%2 == 0 {
		return nil, p.errorAt(name.offset, "wrong number of arguments (%d); write %s(%s)", count, fn.name, fn.usage)
	}
	return node, nil
}

func (p *parser) functionNames() string {
	var names []string
	for _, key := range slices.Sorted(maps.Keys(functions)) {
		if fn := functions[key]; fn.offeredIn(p.scope) {
			names = append(names, fn.name)
		}
	}
	return strings.Join(names, ", ")
}
