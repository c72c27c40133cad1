package flow

import (
	"context"
	"fmt"
)

// Solver finds flows of least cost. The zero value is ready to use. It keeps its
// buffers, so solving a graph again allocates nothing.
//
// A Solver is not safe for concurrent use, and must not be copied after first
// use. It starts no goroutines and never modifies a graph.
type Solver struct {
	// Algorithm is used for cold solves.
	Algorithm Algorithm

	state   state
	network network
	scaling scaling
	simplex simplex
	warm    warm
	relaxed Graph // scratch of SolveMaxFlow

	serial  uint64 // counts calls, to expose a stale Solution
	optimal bool   // state holds the last call's solution
}

// Solve returns a flow of least cost that meets every supply and demand. The same
// graph and algorithm always give the same flow, though another release may break
// ties differently.
//
// The error wraps [ErrInvalid], [ErrUnbalanced], [ErrInfeasible] or [ErrOverflow],
// or is that of ctx. Between two looks at ctx the solver does about 16,000 steps,
// makes one pivot, or reads through an array of the nodes.
func (s *Solver) Solve(ctx context.Context, g *Graph) (Solution, error) {
	return s.run(ctx, g, false)
}

// Resolve is [Solver.Solve], starting from the flow and potentials that s found
// last. If that was for g, it reads only what has been edited since, and its time
// depends on how far the effects spread. It solves from scratch when there is
// nothing to start from, or when the repair turns out to be long.
//
// The cost is that of Solve; among flows of that cost, the choice depends on the
// earlier calls.
func (s *Solver) Resolve(ctx context.Context, g *Graph) (Solution, error) {
	return s.run(ctx, g, s.optimal)
}

func (s *Solver) run(ctx context.Context, g *Graph, tryWarm bool) (Solution, error) {
	s.serial++
	s.optimal = false
	switch {
	case g == nil:
		return Solution{}, fmt.Errorf("%w: nil graph", ErrInvalid)
	case g.err != nil:
		return Solution{}, g.err
	case s.Algorithm > NetworkSimplex:
		return Solution{}, fmt.Errorf("%w: unknown %v", ErrInvalid, s.Algorithm)
	case ctx.Err() != nil:
		return Solution{}, ctx.Err()
	}
	s.network.state, s.simplex.state = &s.state, &s.state
	s.scaling.network, s.warm.network = &s.network, &s.network
	s.state.ctx, s.state.steps, s.state.poll = ctx, 0, pollSteps
	defer func() { s.state.ctx = nil }()

	stats := Stats{Warm: tryWarm && s.warm.solve(g) == nil}
	if stats.Warm {
		s.warm.follow(g)
	} else {
		var err error
		stats.Algorithm, err = s.cold(g)
		if err != nil {
			return Solution{}, err
		}
	}
	cost, ok := s.state.total.int64()
	if !ok {
		return Solution{}, fmt.Errorf("%w: the least cost does not fit in 64 bits", ErrOverflow)
	}
	s.optimal, stats.Steps = true, s.state.steps
	return Solution{solver: s, serial: s.serial, nodes: len(g.supply), arcs: len(g.arcs), cost: cost, stats: stats}, nil
}

// cold solves g from scratch and returns the algorithm that found the flow.
func (s *Solver) cold(g *Graph) (Algorithm, error) {
	s.warm.id, s.state.paired, s.scaling.phases = nil, false, 0
	defer func() { s.simplex.arcs = nil }() // so that s does not keep the graph alive
	if err := s.state.load(g); err != nil {
		return Auto, err
	}
	if err := s.state.tighten(g); err != nil {
		return Auto, err
	}
	if err := s.simplex.plant(g); err != nil {
		return Auto, err
	}
	err := s.takeTurns(g)
	if err == nil {
		err = s.harvest(g)
	}
	switch {
	case err == errStuck:
		return Auto, s.network.cut(g)
	case s.scaling.phases > 0:
		return CostScaling, err
	}
	return NetworkSimplex, err
}

// harvest writes the simplex's optimal tree into the state. If the problem is infeasible it
// returns errStuck, and leaves a network in which to find the cut.
func (s *Solver) harvest(g *Graph) error {
	set := func(a int32, x int64) { s.network.setFlow(g, a, x) }
	if s.state.paired {
		if err := s.scaling.widen(g); err != nil {
			return err
		}
	} else {
		flows := resize(s.state.flows, len(g.arcs))
		s.state.flows, set = flows, func(a int32, x int64) { flows[a] = x }
	}
	feasible, err := s.simplex.harvest(set)
	switch {
	case err != nil:
		return err
	case !feasible:
		return s.rebuild(g)
	case s.state.paired && !s.network.mirrored: // Resolve can go on in cost scaling's network
		s.warm.follow(g)
		s.warm.chooseHub()
	}
	return s.state.sumCost(g)
}

// rebuild makes a network, not mirrored, of the harvest of an infeasible problem. It returns
// errStuck once it has.
func (s *Solver) rebuild(g *Graph) error {
	if flows := s.state.flows; !s.state.paired {
		err := s.state.pairUp(g, func(a int, _ *arc, width int64) [2]int64 { return [2]int64{width - flows[a], flows[a]} })
		if err != nil {
			return err
		}
	}
	if err := s.network.build(g, false); err != nil {
		return err
	}
	return errStuck
}
