package flow

import (
	"context"
	"fmt"
	"math"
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
// or one plain pass over the graph.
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

// cold solves g from scratch and returns the algorithm that finished.
func (s *Solver) cold(g *Graph) (Algorithm, error) {
	s.warm.id = nil
	if err := s.state.load(g); err != nil {
		return Auto, err
	}
	algorithm, budget := s.Algorithm, int64(math.MaxInt64)
	if algorithm == Auto {
		algorithm = CostScaling
		if s.state.favoursSimplex(g) {
			algorithm, budget = NetworkSimplex, s.state.steps+simplexSteps*int64(len(g.arcs))
		}
	}
	for {
		var err error
		if algorithm == CostScaling {
			err = s.scaling.solve(g)
		} else {
			err = s.simplex.solve(g, budget)
		}
		switch err {
		case nil:
			s.state.sumCost(g)
			if algorithm == CostScaling {
				s.warm.follow(g)
				s.warm.chooseHub()
			}
			return algorithm, nil
		case errStuck:
			if err := s.network.build(g); err != nil {
				return algorithm, err
			}
			return algorithm, s.network.cut()
		case errBudget:
			algorithm = CostScaling
		case errRange:
			algorithm, budget = NetworkSimplex, math.MaxInt64
		default:
			return algorithm, err
		}
		if err := s.state.load(g); err != nil {
			return algorithm, err
		}
	}
}
