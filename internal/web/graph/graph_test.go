package graph

import (
	"image"
	"testing"

	"pgregory.net/rapid"
)

func TestBoxesStayApartAndInsideTheDrawing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := Graph{Nodes: make([]Node, rapid.IntRange(1, 12).Draw(t, "nodes"))}
		node := rapid.IntRange(0, len(g.Nodes)-1)
		for range rapid.IntRange(0, 20).Draw(t, "edges") {
			g.Edges = append(g.Edges, Edge{From: node.Draw(t, "from"), To: node.Draw(t, "to"), Label: rapid.String().Draw(t, "label")})
		}
		drawing := g.Draw(Direction(rapid.Bool().Draw(t, "across")))
		var placed []image.Rectangle
		for _, box := range drawing.Boxes {
			area := image.Rect(box.X, box.Y, box.X+box.Width, box.Y+box.Height)
			if !area.In(image.Rect(0, 0, drawing.Width, drawing.Height)) {
				t.Fatalf("%v is outside the drawing", area)
			}
			for _, other := range placed {
				if area.Overlaps(other) {
					t.Fatalf("%v covers %v", area, other)
				}
			}
			placed = append(placed, area)
		}
	})
}
