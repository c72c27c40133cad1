package flow

import "math"

// The simplex and cost scaling take turns. The simplex always has the last, since it
// finds exact prices and is quick to finish a flow that is nearly optimal. It gives way
// when the work that it forecasts for itself is more than a phase of cost scaling is
// likely to take. Each phase that ends gives it a new tree, and one that overruns the
// forecast is put aside. Turns grow geometrically, so cost scaling's bound holds for the
// whole, up to the last turn.
//
// The constants are in steps, and were chosen with BenchmarkSolve.
const (
	// The simplex first looks at its progress after this much for each arc, and again
	// each time its work has doubled. Later looks waste more on quincy.
	firstLook = 2
	// A look comes no sooner than this, about a millisecond, so a small network pays for none.
	leastLook = 1 << 19

	// What it costs to build a network and run a first phase, at best: see tracking.
	phaseArcSteps, phaseNodeSteps = 30, 100
	// What it costs to make a tree of a flow, for each arc.
	crossoverSteps = 8
	// After a phase, the simplex first looks at its progress when it has done one part in
	// this many of the next phase's work.
	trialShare = 16
	// After this much for each arc, cost scaling gets a turn whatever the forecast.
	patience = 1024
	// A phase is put aside when it has taken this many times the simplex's forecast, which
	// falls far short on line.
	overrun = 16
)

// takeTurns works on a planted tree until it is optimal. It returns errStuck if cost
// scaling finds the problem infeasible first.
func (s *Solver) takeTurns(g *Graph) error {
	m, n := int64(len(g.arcs)), int64(len(g.supply))
	allowance := int64(math.MaxInt64 / 2)
	switch s.Algorithm {
	case NetworkSimplex:
		return s.simplex.optimize(math.MaxInt64)
	case Auto:
		// The first window shows only how the simplex starts. The longer it has run, the
		// more is lost with its tree.
		first := max(firstLook*m, leastLook)
		last, err := s.simplex.pursue(first, func(f forecast) bool {
			return f.spent > 2*first && (f.stalled > phaseArcSteps*m+phaseNodeSteps*n+f.spent/2 || f.spent > patience*m)
		})
		if err != errBudget {
			return err
		}
		allowance = overrun * last.left
	}

	err := s.scaling.start(g)
	for err == nil {
		err = s.scaling.phase(s.state.steps + allowance)
		if err == nil {
			err = s.scaling.crossover(&s.simplex)
		}
		if err != nil && err != errBudget || s.scaling.exact() {
			break
		}
		// A phase tends to take longer than the one before. The simplex's own work counts
		// against it, since on assign it forecasts the same remainder look after look.
		next := s.scaling.spent*3/2 + crossoverSteps*m
		var last forecast
		last, err = s.simplex.pursue(next/trialShare+1, func(f forecast) bool { return f.left+f.spent/2 > next })
		if err != errBudget {
			return err
		}
		allowance, err = overrun*last.left, nil
	}
	if err != nil && err != errRange {
		return err
	}
	return s.simplex.optimize(math.MaxInt64)
}

// forecast is what the simplex expects from its latest pivots, in steps.
type forecast struct {
	spent   int64 // in this turn
	left    int64
	stalled int64 // the part of left that goes to ties, which cost scaling does not mind
}

// pursue pivots until the tree is optimal, or until a forecast is bad enough to stop
// with errBudget. It makes one after first steps, and each time its work has doubled.
func (s *simplex) pursue(first int64, bad func(forecast) bool) (forecast, error) {
	start, before := s.steps, s.progress()
	for window := first; ; window = s.steps - start {
		if err := s.optimize(s.steps + window); err != errBudget {
			return forecast{}, err
		}
		now := s.progress()
		f := now.extrapolate(before, s.steps-start)
		if bad(f) {
			return f, errBudget
		}
		before = now
	}
}

// progress is how far the simplex has come.
type progress struct {
	steps, pivots, ties int64
	unsent              int64 // supply that is still on artificial arcs
	eligible            int64 // leaders with a negative reduced cost
	young               bool  // most nodes still hang from the root
}

func (s *simplex) progress() progress {
	p, hanging := progress{steps: s.steps, pivots: s.pivots, ties: s.ties}, 0
	for u := range s.root() {
		if s.halves[u] < 0 {
			p.unsent, hanging = p.unsent+max(0, s.unsent(u)), hanging+1
		}
	}
	for _, o := range s.leaders {
		if o.reduced(s.prices) < 0 {
			p.eligible++
		}
	}
	p.young = hanging > len(s.halves)/2
	return p
}

// Measured on the families of BenchmarkSolve. Each holds to within a factor of about 2.
const (
	// The pivots that it takes to be rid of an eligible leader, since each makes others so.
	pivotsPerLeader = 3
	// The first pivots are the cheapest and the most useful, so they promise too much.
	earlyOptimism = 4
	// Progress that is too slow to measure counts as this many times the work so far.
	horizon = 32
	// Even without ties, one part in this many of the work counts as stalled.
	leastStalled = 32
)

// extrapolate forecasts from the pivots since before, of which there is at least one. As
// long as supply is unsent it goes by the rate at which that falls, and then by the
// number of eligible leaders.
func (p progress) extrapolate(before progress, spent int64) forecast {
	steps, pivots := p.steps-before.steps, p.pivots-before.pivots
	left := pivotsPerLeader * p.eligible * (steps / pivots)
	if p.unsent > 0 {
		left = min(share(steps, p.unsent, before.unsent-p.unsent), horizon*spent)
	}
	if p.unsent > 0 || p.young {
		left *= earlyOptimism
	}
	left = max(left, spent/4) // forecasts that keep falling short must not hold for ever
	return forecast{spent, left, left/leastStalled + share(left, p.ties-before.ties, pivots)}
}
