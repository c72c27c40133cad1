// Package gonumflow converts between gonum graphs and flow problems, and draws
// problems and flows in Graphviz's DOT language.
package gonumflow

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/graph"

	"github.com/flowsched/flowsched/flow"
)

// Terms are the bounds and unit cost of an arc.
type Terms struct{ Lower, Capacity, Cost int64 }

// Problem is a gonum graph as a flow problem. E is [graph.Edge] or [graph.Line].
// Nodes are numbered in order of ID and arcs in order of their ends' IDs, then of
// line ID, so the numbering does not depend on gonum's order of iteration.
type Problem[E any] struct {
	Graph *flow.Graph
	Nodes []graph.Node // indexed by flow.Node
	Edges []E          // indexed by flow.Arc
}

// FromGraph makes an arc of each edge of g. It asks the caller for the supplies
// and terms, since gonum's single float weight cannot carry them.
func FromGraph(g graph.Directed, supply func(graph.Node) int64, terms func(graph.Edge) Terms) Problem[graph.Edge] {
	return convert(g, supply, terms, func(u, v int64) []graph.Edge { return []graph.Edge{g.Edge(u, v)} })
}

// FromMultigraph is [FromGraph] for a graph with parallel lines.
func FromMultigraph(g graph.DirectedMultigraph, supply func(graph.Node) int64, terms func(graph.Line) Terms) Problem[graph.Line] {
	return convert(g, supply, terms, func(u, v int64) []graph.Line { return byID(graph.LinesOf(g.Lines(u, v))) })
}

type adjacency interface {
	Nodes() graph.Nodes
	From(id int64) graph.Nodes
}

func convert[E any](g adjacency, supply func(graph.Node) int64, terms func(E) Terms, between func(u, v int64) []E) Problem[E] {
	p := Problem[E]{Graph: new(flow.Graph), Nodes: byID(graph.NodesOf(g.Nodes()))}
	number := make(map[int64]flow.Node, len(p.Nodes))
	for _, u := range p.Nodes {
		number[u.ID()] = p.Graph.AddNode(supply(u))
	}
	for _, u := range p.Nodes {
		for _, v := range byID(graph.NodesOf(g.From(u.ID()))) {
			for _, e := range between(u.ID(), v.ID()) {
				t := terms(e)
				p.Graph.SetLower(p.Graph.AddArc(number[u.ID()], number[v.ID()], t.Capacity, t.Cost), t.Lower)
				p.Edges = append(p.Edges, e)
			}
		}
	}
	return p
}

// byID sorts a copy, since an iterator may hand out the graph's own slice.
func byID[T interface{ ID() int64 }](items []T) []T {
	return slices.SortedFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(a.ID(), b.ID()) })
}
