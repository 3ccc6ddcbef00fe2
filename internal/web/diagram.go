package web

import (
	"cmp"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/flow/model"
	"sluice.dev/sluice/internal/flow/value"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/web/graph"
	"sluice.dev/sluice/internal/yamlfile"
)

// The first two nodes of a workflow's diagram.
const (
	startNode = iota
	endNode
)

type diagram struct {
	graph.Graph
	states map[string]int
}

// drawWorkflow draws as much as can be read of a definition, with the path of an instance if one is given.
func drawWorkflow(definition []byte, traced *instance) *graph.Drawing {
	document, err := yamlfile.ParseOne("spec.flow", definition, limits.Default())
	if err != nil {
		return nil
	}
	// States cannot be kept in other files.
	workflow := model.Decode(document, func(model.Place, string, string) (yamlfile.Document, bool) { return yamlfile.Document{}, false }).Workflow
	states := slices.DeleteFunc(workflow.States, func(state *model.State) bool { return state == nil })
	if len(states) == 0 {
		return nil
	}
	d := diagram{states: map[string]int{}}
	d.Nodes = []graph.Node{startNode: {Title: "Start", Round: true}, endNode: {Title: "End", Round: true}}
	for _, state := range states {
		d.states[state.Name] = len(d.Nodes)
		d.Nodes = append(d.Nodes, graph.Node{Title: state.Name, Detail: string(state.Type)})
	}
	d.connect(startNode, cmp.Or(cmp.Or(workflow.Start, &model.Start{}).StateName, states[0].Name), "", "")
	for _, state := range states {
		d.addExits(state)
	}
	if traced != nil {
		d.trace(traced)
	}
	return d.Draw(graph.Down)
}

func (d *diagram) connect(from int, state, label, class string) {
	if to, known := d.states[state]; known {
		d.Edges = append(d.Edges, graph.Edge{From: from, To: to, Label: label, Class: class})
	}
}

func (d *diagram) addExits(state *model.State) {
	from := d.states[state.Name]
	add := func(exit model.Exit, label, class string) {
		if exit.Transition != nil {
			d.connect(from, exit.Transition.NextState, label, class)
		} else if exit.End != nil {
			d.Edges = append(d.Edges, graph.Edge{From: from, To: endNode, Label: label, Class: class})
		}
	}
	add(state.Exit, "", "")
	for _, c := range state.DataConditions {
		if c != nil && c.Condition != nil {
			add(c.Exit, cmp.Or(c.Name, strings.Trim(value.Text(c.Condition.Source), "${} ")), "")
		}
	}
	for _, c := range state.EventConditions {
		if c != nil {
			add(c.Exit, cmp.Or(c.Name, c.EventRef), "")
		}
	}
	if state.DefaultCondition != nil {
		add(state.DefaultCondition.Exit, "otherwise", "")
	}
	for _, handler := range state.OnErrors {
		if handler != nil {
			add(handler.Exit, "on "+cmp.Or(handler.ErrorRef, strings.Join(handler.ErrorRefs, ", ")), "exception")
		}
	}
	d.connect(from, state.CompensatedBy, "compensation", "exception")
}

// trace marks the states that an instance has been in, and the ways between them.
func (d *diagram) trace(traced *instance) {
	at, failed := startNode, false
	d.Nodes[startNode].Class = string(good)
	moveTo := func(next int) {
		between := func(edge graph.Edge) bool { return edge.From == at && edge.To == next }
		// Two states may be joined both by a transition and by a handler of errors.
		i := slices.IndexFunc(d.Edges, func(edge graph.Edge) bool { return between(edge) && (edge.Class != "") == failed })
		if i < 0 {
			i = slices.IndexFunc(d.Edges, between)
		}
		if i >= 0 {
			d.Edges[i].Taken = true
		}
		at, d.Nodes[next].Class = next, string(good)
	}
	for _, visited := range traced.States {
		if next, known := d.states[visited.Name]; known && visited.Subflow == "" {
			moveTo(next)
			failed = visited.Error != ""
		}
	}
	if toneOf(traced.Status) == good {
		moveTo(endNode)
	} else {
		d.Nodes[at].Class = string(toneOf(traced.Status))
	}
}
