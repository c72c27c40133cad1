package flowsched_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/flow"
)

const crowdNodes, crowdRacks = 800, 32

// crowd is pods of one size that each prefer a node of their own, and that all prefer the same racks. Each node takes one.
type crowd struct {
	likedRacks, freeNodes int
	pods                  []picky // in queue order
}

type picky struct{ node, firstRack, racks int }

// merit is what the Optimal promise is about.
type merit struct{ Placed, RankSum, Missed int64 }

func (c crowd) isFree(node int) bool { return node*7%crowdNodes < c.freeNodes }

func (p picky) allows(node int) bool {
	return (node%crowdRacks-p.firstRack+crowdRacks)%crowdRacks < p.racks
}

func (c crowd) missed(p picky, node int) (weight int64) {
	if node != p.node {
		weight += 3
	}
	if node%crowdRacks >= c.likedRacks {
		weight++
	}
	return weight
}

func (c crowd) snapshot() *flowsched.Snapshot {
	racks := func(first, count int) (names []string) {
		for i := range count {
			names = append(names, fmt.Sprint((first+i)%crowdRacks))
		}
		return names
	}
	var cluster fixtures
	for i := range crowdNodes {
		cluster = append(cluster, node(fmt.Sprint(i), 1).label(rack, fmt.Sprint(i%crowdRacks)))
		if !c.isFree(i) {
			cluster = append(cluster, pod(fmt.Sprint("old-", i), 1).on(fmt.Sprint(i)))
		}
	}
	for i, p := range c.pods {
		cluster = append(cluster, pod(fmt.Sprint(i), 1).created(i).requires(rack, racks(p.firstRack, p.racks)...).
			prefers(3, host, fmt.Sprint(p.node)).prefers(1, rack, racks(0, c.likedRacks)...))
	}
	return snapshotOf(cluster)
}

// best solves a network with an arc for each pod and node. To wait costs more than all preferences, and less along the queue.
func (c crowd) best(ctx context.Context) (best merit) {
	var g flow.Graph
	sink, first := g.AddNode(-int64(len(c.pods))), flow.Node(g.NumNodes())
	for i := range crowdNodes {
		if n := g.AddNode(0); c.isFree(i) {
			g.AddArc(n, sink, 1, 0)
		}
	}
	toWait := func(rank int) int64 { return int64(len(c.pods)-rank) * 5 * crowdNodes }
	var waits []flow.Arc
	for rank, p := range c.pods {
		from := g.AddNode(1)
		waits = append(waits, g.AddArc(from, sink, 1, toWait(rank)))
		for n := range crowdNodes {
			if p.allows(n) {
				g.AddArc(from, first+flow.Node(n), 1, c.missed(p, n))
			}
		}
	}
	solution := must(new(flow.Solver).Solve(ctx, &g))
	best.Missed = solution.Cost()
	for rank, arc := range waits {
		if solution.Flow(arc) == 0 {
			best.Placed, best.RankSum = best.Placed+1, best.RankSum+int64(rank)
		} else {
			best.Missed -= toWait(rank)
		}
	}
	return best
}

// With so many node sets and groups, the network starts with only some of its arcs.
func TestManyNodeSetsOfOneSizeAreOptimal(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]struct{ pods, freeNodes, likedRacks int }{
		"room for all":       {700, crowdNodes, 14},
		"just enough":        {crowdNodes, crowdNodes, 20},
		"too many":           {1000, crowdNodes, 16},
		"few nodes are free": {700, 400, 20},
	} {
		c, random := crowd{likedRacks: size.likedRacks, freeNodes: size.freeNodes}, rand.New(rand.NewPCG(1, 1))
		for range size.pods {
			c.pods = append(c.pods, picky{random.IntN(crowdNodes), random.IntN(crowdRacks), crowdRacks - random.IntN(crowdRacks/2)})
		}
		best := c.best(t.Context())
		eachPolicy(t, name, func(t *testing.T, config flowsched.Config) {
			var got merit
			plan := checkedPlan(t, c.snapshot(), config)
			for _, p := range plan.Placements {
				rank := must(strconv.Atoi(p.Name))
				got = merit{got.Placed + 1, got.RankSum + int64(rank), got.Missed + c.missed(c.pods[rank], must(strconv.Atoi(p.Node)))}
			}
			want(t, "merit", best, got)
		})
	}
}
