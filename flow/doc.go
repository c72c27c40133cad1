// Package flow solves min-cost-flow problems exactly, in 64-bit integers.
//
// A [Graph] has nodes, each with a supply, and directed arcs, each with a lower
// bound, a capacity and a cost for a unit of flow. A negative supply is a demand.
// A flow gives every arc an amount within its bounds, such that every node sends
// out its supply more than it takes in. A [Solver] finds the flow of least cost:
//
//	var g flow.Graph
//	plant, shop := g.AddNode(5), g.AddNode(-5)
//	rail := g.AddArc(plant, shop, 3, 1) // 3 units at 1 each
//	g.AddArc(plant, shop, flow.Unlimited, 4)
//
//	var s flow.Solver
//	sol, err := s.Solve(ctx, &g) // sol.Cost() is 11 and sol.Flow(rail) is 3
//
// Costs and lower bounds may be negative, and negative cycles, parallel arcs and
// self-loops are allowed. After an edit, [Solver.Resolve] repairs the last
// solution. [Solver.SolveMaxFlow] ships as much as it can when not all supply can
// be routed, and [Decompose] splits a flow into paths.
//
// Every answer comes with a proof: potentials that [Check] verifies, or the cut of
// an [InfeasibleError].
//
// # Limits
//
// A solve returns [ErrOverflow], never a wrong number, if the least cost does not
// fit in an int64; if the largest |cost| times the number of nodes and the sum of
// |cost| over the arcs both exceed 2^60; if the bounds of an arc are 2^63 or more
// apart; or if supplies and lower bounds force more than 2^62 units to move.
//
// The sub-packages dimacs and gonumflow convert to and from other formats.
package flow
