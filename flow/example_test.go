package flow_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/flowsched/flowsched/flow"
)

// Five units go from a plant to a shop, by a cheap but narrow railway or by road.
func Example() {
	var g flow.Graph
	plant, shop := g.AddNode(5), g.AddNode(-5)
	rail := g.AddArc(plant, shop, 3, 1)
	road := g.AddArc(plant, shop, flow.Unlimited, 4)

	var s flow.Solver
	sol, err := s.Solve(context.Background(), &g)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("rail", sol.Flow(rail), "road", sol.Flow(road), "cost", sol.Cost())
	fmt.Println("one more unit would cost", sol.Potential(shop)-sol.Potential(plant))
	// Output:
	// rail 3 road 2 cost 11
	// one more unit would cost 4
}

func ExampleSolver_Resolve() {
	var g flow.Graph
	plant, shop := g.AddNode(5), g.AddNode(-5)
	rail := g.AddArc(plant, shop, 3, 1)
	g.AddArc(plant, shop, 10, 4)

	var s flow.Solver
	for _, capacity := range []int64{3, 4, 0} {
		g.SetCapacity(rail, capacity)
		sol, err := s.Resolve(context.Background(), &g)
		fmt.Println(sol.Cost(), sol.Stats().Warm, err)
	}
	// Output:
	// 11 false <nil>
	// 8 true <nil>
	// 20 true <nil>
}

func ExampleSolver_SolveMaxFlow() {
	var g flow.Graph
	plant, shop := g.AddNode(flow.Unlimited), g.AddNode(-100)
	g.AddArc(plant, shop, 3, 1)
	g.AddArc(plant, shop, 4, 5)

	var s flow.Solver
	sol, shipped, err := s.SolveMaxFlow(context.Background(), &g)
	fmt.Println(shipped, "units for", sol.Cost(), err)
	// Output: 7 units for 23 <nil>
}

func ExampleInfeasibleError() {
	var g flow.Graph
	plant, depot, shop := g.AddNode(5), g.AddNode(0), g.AddNode(-5)
	g.AddArc(plant, depot, 9, 1)
	g.AddArc(depot, shop, 3, 1)

	var s flow.Solver
	_, err := s.Solve(context.Background(), &g)
	if cut, ok := errors.AsType[*flow.InfeasibleError](err); ok {
		fmt.Println(cut.Excess, "units are stuck in nodes", cut.Nodes)
	}
	// Output: 2 units are stuck in nodes [0 1]
}

func ExampleDecompose() {
	var g flow.Graph
	plant, depot, shop := g.AddNode(5), g.AddNode(0), g.AddNode(-5)
	g.AddArc(plant, depot, 3, 1)
	g.AddArc(depot, shop, 9, 1)
	g.AddArc(plant, shop, 9, 7)

	var s flow.Solver
	sol, _ := s.Solve(context.Background(), &g)
	paths, _ := flow.Decompose(&g, sol.Flows())
	for _, p := range paths {
		fmt.Println(p.Amount, "units through", p.Nodes)
	}
	// Output:
	// 3 units through [0 1 2]
	// 2 units through [0 2]
}
