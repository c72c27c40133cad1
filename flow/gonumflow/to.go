package gonumflow

import (
	"fmt"
	"math"
	"strconv"

	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/encoding"
	"gonum.org/v1/gonum/graph/encoding/dot"
	"gonum.org/v1/gonum/graph/multi"

	"github.com/flowsched/flowsched/flow"
)

// Node is a node of the graph that [ToMultigraph] returns.
type Node struct {
	Node   flow.Node
	Supply int64
}

// ID returns the node's number.
func (n Node) ID() int64 { return int64(n.Node) }

// Attributes labels a node that has a supply or demand, for DOT.
func (n Node) Attributes() []encoding.Attribute {
	if n.Supply == 0 {
		return nil
	}
	return []encoding.Attribute{{Key: "label", Value: fmt.Sprintf("%d: %+d", n.Node, n.Supply)}}
}

// Line is an arc of the graph that [ToMultigraph] returns.
type Line struct {
	Arc        flow.Arc
	Tail, Head Node
	Terms
	Flow int64
}

// ID returns the arc's number.
func (l Line) ID() int64 { return int64(l.Arc) }

// From returns l.Tail.
func (l Line) From() graph.Node { return l.Tail }

// To returns l.Head.
func (l Line) To() graph.Node { return l.Head }

// Weight returns the unit cost, rounded if it is beyond 2^53.
func (l Line) Weight() float64 { return float64(l.Cost) }

// ReversedLine returns l with its ends swapped.
func (l Line) ReversedLine() graph.Line {
	l.Tail, l.Head = l.Head, l.Tail
	return l
}

// Attributes labels the line "FLOW/CAPACITY at COST" for DOT, with "LOWER.." before
// the capacity if that is not 0, and makes it bold if it has flow.
func (l Line) Attributes() []encoding.Attribute {
	bounds := "∞"
	if l.Capacity != flow.Unlimited {
		bounds = strconv.FormatInt(l.Capacity, 10)
	}
	if l.Lower != 0 {
		bounds = fmt.Sprintf("%d..%s", l.Lower, bounds)
	}
	attributes := []encoding.Attribute{{Key: "label", Value: fmt.Sprintf("%d/%s at %d", l.Flow, bounds, l.Cost)}}
	if l.Flow != 0 {
		attributes = append(attributes, encoding.Attribute{Key: "style", Value: "bold"})
	}
	return attributes
}

// ToMultigraph copies g into a gonum graph of [Node] and [Line] values, with the
// flows of sol, which may be the zero Solution. The weight of an edge, which
// gonum's shortest-path functions read, is the cost of its cheapest line.
func ToMultigraph(g *flow.Graph, sol flow.Solution) *multi.WeightedDirectedGraph {
	out := multi.NewWeightedDirectedGraph()
	out.EdgeWeightFunc = cheapest
	for u, supply := range g.Nodes() {
		out.AddNode(Node{u, supply})
	}
	for a, e := range g.Arcs() {
		out.SetWeightedLine(Line{
			Arc: a, Tail: Node{e.From, g.Supply(e.From)}, Head: Node{e.To, g.Supply(e.To)},
			Terms: Terms{e.Lower, e.Capacity, e.Cost}, Flow: sol.Flow(a),
		})
	}
	return out
}

func cheapest(lines graph.WeightedLines) float64 {
	least := math.Inf(1)
	if lines != nil {
		for lines.Next() {
			least = min(least, lines.WeightedLine().Weight())
		}
		lines.Reset()
	}
	return least
}

// DOT draws g with the flows of sol, which may be the zero Solution.
func DOT(g *flow.Graph, sol flow.Solution) ([]byte, error) {
	return dot.MarshalMulti(ToMultigraph(g, sol), "flow", "", "\t")
}
