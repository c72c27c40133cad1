package dimacs

import (
	"bufio"
	"fmt"
	"io"

	"github.com/flowsched/flowsched/flow"
)

// Write prints g as a problem. A removed node becomes one without supply or arcs;
// a removed arc is left out.
func Write(w io.Writer, g *flow.Graph) error {
	if err := g.Err(); err != nil {
		return err
	}
	arcs := 0
	for range g.Arcs() {
		arcs++
	}
	out := bufio.NewWriter(w) // keeps the first error for Flush
	_, _ = fmt.Fprintln(out, "p min", g.NumNodes(), arcs)
	for u, supply := range g.Nodes() {
		if supply != 0 {
			_, _ = fmt.Fprintln(out, "n", u+1, supply)
		}
	}
	for _, e := range g.Arcs() {
		_, _ = fmt.Fprintln(out, "a", e.From+1, e.To+1, e.Lower, e.Capacity, e.Cost)
	}
	return out.Flush()
}

// WriteSolution prints "s COST", then "f FROM TO FLOW" for each arc with flow.
func WriteSolution(w io.Writer, g *flow.Graph, sol flow.Solution) error {
	if sol == (flow.Solution{}) {
		return fmt.Errorf("%w: the solve failed, so there is no solution to write", flow.ErrInvalid)
	}
	out := bufio.NewWriter(w)
	_, _ = fmt.Fprintln(out, "s", sol.Cost())
	for a, e := range g.Arcs() {
		if x := sol.Flow(a); x != 0 {
			_, _ = fmt.Fprintln(out, "f", e.From+1, e.To+1, x)
		}
	}
	return out.Flush()
}
