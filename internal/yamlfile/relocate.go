package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Relocate moves problems that were found in the string at path, read as a file
// of its own, to their place in this document's file. Only a literal block (|)
// keeps its lines; for other styles the message gives the inner line.
func (d Document) Relocate(path []string, inner Problems) Problems {
	node, moved := d.Root.Get(path...), make(Problems, len(inner))
	for i, p := range inner {
		at := d.Position(path...)
		switch {
		case node == nil || p.Line == 0:
		case node.Style == Literal:
			at = Position{Line: node.Line + p.Line, Column: d.blockIndent(node) + max(p.Column, 1)}
		default:
			p.Message = fmt.Sprintf("line %d of %s: %s", p.Line, d.FieldName(path...), p.Message)
		}
		p.File, p.Line, p.Column = d.File, at.Line, at.Column
		moved[i] = p
	}
	return moved
}

func (d Document) blockIndent(block *Node) int {
	for i, inner := range strings.Split(block.Text, "\n") {
		if strings.TrimSpace(inner) != "" {
			return max(0, len(d.Line(block.Line+1+i))-len(inner))
		}
	}
	return 0
}

// RelocateCopy moves problems that were found in written, which is the value at
// path written out anew as JSON, to the same fields of this document.
func (d Document) RelocateCopy(path []string, written Document, inner Problems) Problems {
	moved := make(Problems, len(inner))
	for i, p := range inner {
		at := d.Position(slices.Concat(path, written.Root.pathAt(Position{Line: p.Line, Column: p.Column}))...)
		p.File, p.Line, p.Column = d.File, at.Line, at.Column
		moved[i] = p
	}
	return moved
}

// pathAt returns the path of the innermost field or item that starts at or before a position.
func (n *Node) pathAt(at Position) []string {
	reached := func(start Position) bool {
		return cmp.Or(cmp.Compare(start.Line, at.Line), cmp.Compare(start.Column, at.Column)) <= 0
	}
	for _, field := range slices.Backward(n.Fields) {
		if reached(field.Position) {
			return append([]string{field.Key}, field.Value.pathAt(at)...)
		}
	}
	for i, item := range slices.Backward(n.Items) {
		if reached(item.Position) {
			return append([]string{strconv.Itoa(i)}, item.pathAt(at)...)
		}
	}
	return nil
}
