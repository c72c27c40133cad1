// Package flow solves min-cost-flow problems.
package flow

import (
	"context"
	"errors"
	"fmt"
)

var errStuck = errors.New("stuck")

// Solver solves graphs. The zero value is ready to use.
type Solver struct {
	state   state
	simplex simplex
	serial  uint64
}

// Solve returns a flow of least cost. The solution is valid until s is used again.
func (s *Solver) Solve(ctx context.Context, g *Graph) (Solution, error) {
	s.serial++
	if g.err != nil {
		return Solution{}, g.err
	}
	s.state.ctx, s.simplex.state = ctx, &s.state
	if err := s.state.load(g); err != nil {
		return Solution{}, err
	}
	if err := s.simplex.solve(g); err == errStuck {
		return Solution{}, ErrInfeasible
	} else if err != nil {
		return Solution{}, err
	}
	s.state.sumCost(g)
	cost, ok := s.state.total.int64()
	if !ok {
		return Solution{}, fmt.Errorf("%w: the least cost does not fit in 64 bits", ErrOverflow)
	}
	return Solution{solver: s, serial: s.serial, cost: cost}, nil
}

// Solution is an optimal flow. It is a small value that reads the solver's buffers.
type Solution struct {
	solver *Solver
	serial uint64
	cost   int64
}

// Cost returns the total cost.
func (s Solution) Cost() int64 { return s.cost }

// Flow returns the flow on a.
func (s Solution) Flow(a Arc) int64 { return s.solver.state.flow(int(a)) }

// Potential returns the price of u.
func (s Solution) Potential(u Node) int64 { return s.solver.state.price[u] }
