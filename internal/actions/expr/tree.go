package expr

import "strings"

// Op says what a Node does.
type Op string

// The operations. The comment says what Args holds.
const (
	OpLiteral        Op = "literal" // nothing; see Value
	OpContext        Op = "context" // nothing; see Name
	OpCall           Op = "call"    // the arguments of the function Name
	OpIndex          Op = "index"   // the collection and the key; a.b is a['b']
	OpFilter         Op = "filter"  // the collection of a.* or a[*]
	OpNot            Op = "!"       // the operand
	OpAnd            Op = "&&"      // two or more operands
	OpOr             Op = "||"      // two or more operands
	OpEqual          Op = "=="      // both sides, as for each comparison
	OpNotEqual       Op = "!="
	OpLess           Op = "<"
	OpLessOrEqual    Op = "<="
	OpGreater        Op = ">"
	OpGreaterOrEqual Op = ">="
)

// Node is one part of a parsed expression.
type Node struct {
	Op Op
	// Name is the context or function, in lower case.
	Name  string
	Value Value
	Args  []*Node
	// Offset counts bytes into the source.
	Offset int
}

// Walk visits the node and all below it, parents first, until visit returns false for a branch.
func (n *Node) Walk(visit func(*Node) bool) {
	if visit(n) {
		for _, arg := range n.Args {
			arg.Walk(visit)
		}
	}
}

// Path returns the lower-case names in a plain lookup such as inputs.flag or
// inputs['flag'], and nil for any other node.
func (n *Node) Path() []string {
	switch {
	case n.Op == OpContext:
		return []string{n.Name}
	case n.Op == OpIndex && n.Args[1].Op == OpLiteral:
		if path := n.Args[0].Path(); path != nil {
			return append(path, strings.ToLower(n.Args[1].Value.String()))
		}
	}
	return nil
}

// Expression is a parsed expression. It is safe for concurrent use.
type Expression struct {
	Root   *Node
	source string
}

// UsesStatus reports whether it calls always, success, failure or cancelled.
func (e *Expression) UsesStatus() bool {
	uses := false
	e.Root.Walk(func(n *Node) bool {
		uses = uses || n.Op == OpCall && functions[n.Name].status
		return !uses
	})
	return uses
}

// References returns each lookup in a context, as far as its keys are literal.
func (e *Expression) References() [][]string {
	var paths [][]string
	e.Root.Walk(func(n *Node) bool {
		path := n.Path()
		if path != nil {
			paths = append(paths, path)
		}
		return path == nil
	})
	return paths
}
