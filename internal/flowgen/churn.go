package flowgen

import "github.com/flowsched/flowsched/flow"

// Churn edits a graph of a quincy family as a running cluster would.
type Churn struct {
	g      *flow.Graph
	random graph
	tasks  []task
	isRack map[flow.Node]bool
	// The heads of all preference arcs, so that a draw favours the popular ones.
	machines, racks []flow.Node
}

type task struct {
	node flow.Node
	arcs []flow.ArcSpec // preferences, then the cluster, then staying unscheduled
}

// NewChurn prepares to edit g, which must not have been edited yet.
func NewChurn(g *flow.Graph, seed uint64) *Churn {
	const cluster = 1
	c := &Churn{g: g, random: graph{state: seed}, isRack: map[flow.Node]bool{}}
	for _, e := range g.Arcs() {
		if e.From == cluster {
			c.isRack[e.To] = true
		}
		if g.Supply(e.From) != 1 {
			continue
		}
		if len(c.tasks) == 0 || c.tasks[len(c.tasks)-1].node != e.From {
			c.tasks = append(c.tasks, task{node: e.From})
		}
		t := &c.tasks[len(c.tasks)-1]
		t.arcs = append(t.arcs, e)
	}
	for _, t := range c.tasks {
		for _, e := range t.arcs[:len(t.arcs)-2] {
			if c.isRack[e.To] {
				c.racks = append(c.racks, e.To)
			} else {
				c.machines = append(c.machines, e.To)
			}
		}
	}
	return c
}

// Replace removes percent of the tasks, and adds as many new ones to the same jobs
// with other preferred machines and racks.
func (c *Churn) Replace(percent int) {
	for _, i := range c.random.perm(len(c.tasks))[:len(c.tasks)*percent/100] {
		t := &c.tasks[i]
		c.g.RemoveNode(t.node)
		t.node = c.g.AddNode(1)
		for k, e := range t.arcs {
			if k < len(t.arcs)-2 {
				heads := c.machines
				if c.isRack[e.To] {
					heads = c.racks
				}
				e.To = heads[c.random.rand(0, len(heads)-1)]
			}
			c.g.AddArc(t.node, e.To, e.Capacity, e.Cost)
		}
	}
}
