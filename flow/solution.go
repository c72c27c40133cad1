package flow

// Solution is an optimal flow with the potentials that prove it so. A failed solve
// returns the zero Solution, which has no flows.
//
// It is a view of its solver's buffers. Once that solver is called again, reading
// a flow or a potential panics rather than return a number from another solve;
// [Solution.Flows] and [Solution.Potentials] make copies to keep. Editing the
// graph does not affect it. It is safe for concurrent reads.
type Solution struct {
	solver      *Solver
	serial      uint64
	nodes, arcs int
	cost        int64
	stats       Stats
}

// Stats says how a solution was found.
type Stats struct {
	// Warm reports that the previous solution was repaired by shortest paths.
	Warm bool
	// Algorithm is CostScaling if a phase of that contributed to a cold solve, and
	// NetworkSimplex if none did. It is Auto if Warm is set.
	Algorithm Algorithm
	// Steps counts the arcs and nodes visited: a measure of work that does not
	// depend on the machine.
	Steps int64
}

// Cost returns the sum over the arcs of flow times cost.
func (s Solution) Cost() int64 { return s.cost }

// Stats says how the solution was found.
func (s Solution) Stats() Stats { return s.stats }

// Flow returns the flow on a, or 0 if the solved graph had no such arc.
func (s Solution) Flow(a Arc) int64 {
	if uint(a) >= uint(s.arcs) {
		return 0
	}
	return s.state().flow(int(a))
}

// Potential returns the dual price of u, or 0 if u is beyond the solved graph.
// Only differences have meaning. An arc's reduced cost is
//
//	cost + Potential(from) - Potential(to)
//
// Where that is positive the arc is at its lower bound, and where it is negative
// the arc is full.
func (s Solution) Potential(u Node) int64 {
	if uint(u) >= uint(s.nodes) {
		return 0
	}
	return s.state().price[u]
}

// Flows returns a copy of the flows, indexed by arc.
func (s Solution) Flows() []int64 {
	flows := make([]int64, s.arcs)
	for a := range flows {
		flows[a] = s.Flow(Arc(a))
	}
	return flows
}

// Potentials returns a copy of the potentials, indexed by node.
func (s Solution) Potentials() []int64 {
	potentials := make([]int64, s.nodes)
	for u := range potentials {
		potentials[u] = s.Potential(Node(u))
	}
	return potentials
}

func (s Solution) state() *state {
	if s.serial != s.solver.serial {
		panic("flow: Solution read after its Solver was called again")
	}
	return &s.solver.state
}
