package route

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/pack"
)

// With at most maxUnits units and one more for each pod, on paths of three arcs of at
// most maxCost each, a total cost stays far below 2^63.
const (
	maxUnits = 1 << 27
	maxCost  = 1 << 32
)

// Where the model is not exact anyway, a coarser one is as good and solves faster: see
// BenchmarkStages and BenchmarkSchedule/unique.
const (
	roughLoadStep  = 64  // of ledger.MaxLoad
	roughRankSteps = 256 // places in the queue that selection tells apart
)

// network is the model of one layer.
type network struct {
	*Router
	ctx   context.Context
	lead  int
	exact bool    // the pods are of one size, and a unit is a pod
	unit  int64   // of the lead resource
	mean  []int64 // request
	asked []int   // the resources of any request
	pods  int64

	bundles []*bundle
	waiting []model.Keyed[waiting] // by rank
	curves  [][]step               // by group; nil for those that nothing links to
	rooms   [][]float64            // by group and resource, for those with a curve
	founded map[int32]int32        // by counter: the domain chosen for its first pod
	nodes   []flow.Node            // by group, in the last solve; zero for those that nothing links to
	pledged []int64                // by group: units expected from such choices
	costs   []int64                // by group: scratch of cheapestFirst
}

// step is an arc of a convex cost.
type step struct{ units, cost int64 }

func newNetwork(ctx context.Context, r *Router, lead int, demands []Demand, indexes []int) *network {
	n := &network{
		Router: r, ctx: ctx, lead: lead, exact: true, founded: map[int32]int32{},
		curves: make([][]step, len(r.Groups.Nodes)), rooms: make([][]float64, len(r.Groups.Nodes)), pledged: make([]int64, len(r.Groups.Nodes)),
	}
	first, sums := demands[indexes[0]].Class.Request, make([]float64, len(r.Ledger.Resources))
	for _, i := range indexes {
		d := demands[i]
		n.exact, n.pods, n.unit = n.exact && slices.Equal(d.Class.Request, first), n.pods+int64(d.Pods), gcd(n.unit, d.Class.Request[lead])
		for r, amount := range d.Class.Request {
			sums[r] += float64(d.Pods) * float64(amount)
		}
	}
	for r, sum := range sums {
		if sum > 0 {
			n.asked = append(n.asked, r)
		}
	}
	n.mean = slices.Clone(first)
	if !n.exact {
		for r, sum := range sums {
			n.mean[r] = int64(sum / float64(n.pods))
		}
		n.unit = max(n.unit, int64(sums[lead]/maxUnits))
	}
	members := make([]member, len(indexes))
	for j, i := range indexes {
		members[j] = member{demands[i], i, (demands[i].Class.Request[lead]-1)/n.unit + 1}
	}
	n.gather(members)
	for i, b := range n.bundles {
		if ctx.Err() == nil {
			n.link(b, i)
		}
	}
	return n
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// curve returns the cost of filling a group, cheapest units first: what each node's
// slots for a mean pod would cost under the style, and then whatever room is left.
func (n *network) curve(group int32) []step {
	if n.curves[group] != nil {
		return n.curves[group]
	}
	grain := int64(roughLoadStep)
	if n.exact && n.Style != pack.Ahead { // which does not go by load
		grain = 1
	}
	var slotsAt [ledger.MaxLoad + 1]int64
	var units float64
	ceiling, within := ledger.MaxLoad/grain, int64(0) // the dearest level that can be needed, and the slots up to it
	n.rooms[group] = make([]float64, len(n.mean))
	for _, node := range n.Groups.Nodes[group] {
		room, slots := n.Ledger.Room(node), n.pods
		for _, r := range n.asked {
			n.rooms[group][r] += float64(max(room[r], 0))
			if amount := n.mean[r]; amount > 0 {
				slots = min(slots, max(room[r], 0)/amount)
			}
		}
		units += float64(max(room[n.lead], 0) / n.unit)
		if n.Style == pack.Pack {
			slotsAt[(ledger.MaxLoad-n.Ledger.Load(node, n.mean, 0))/grain] += slots
			continue
		}
		stride := 1 + slots/ledger.MaxLoad // past one slot a level, most levels repeat
		var base, slope float64            // of a rough level
		if grain > 1 && slots > 0 {
			base = float64(n.Ledger.Load(node, n.mean, 0)) / roughLoadStep
			slope = (float64(n.Ledger.Load(node, n.mean, slots))/roughLoadStep - base) / float64(slots)
		}
		for pods := int64(1); pods <= slots; pods += stride {
			level, more := int64(base+float64(slope*float64(pods))), min(stride, slots-pods+1)
			if grain == 1 {
				level = n.Ledger.Load(node, n.mean, pods)
			}
			if level > ceiling {
				break
			}
			slotsAt[level], within = slotsAt[level]+more, within+more
		}
		for ; ceiling > 0 && within-slotsAt[ceiling] >= n.pods; ceiling-- {
			within -= slotsAt[ceiling]
		}
	}
	curve, rest, seen := []step{}, int64(min(units, 2*maxUnits)), int64(0)
	for level, slots := range slotsAt[:ledger.MaxLoad/grain+1] {
		if slots > 0 && seen < n.pods {
			s := step{min(slots, n.pods) * max(n.mean[n.lead]/n.unit, 1), int64(level) * grain}
			curve, rest, seen = append(curve, s), rest-s.units, seen+slots
		}
	}
	if rest > 0 && !n.exact {
		curve = append(curve, step{rest, ledger.MaxLoad + grain})
	}
	n.curves[group] = curve
	return curve
}

// solve builds the network and solves it. To route, every unit must reach a group at
// least cost. To select, costs are left out, and a unit may stay pending at a cost that
// falls along the queue: the sets of pods that fit form a matroid, so that selects the
// most pods and, among those, the earliest.
func (n *network) solve(selecting bool) (flow.Solution, error) {
	g := &n.graph
	g.Reset()
	var total int64
	for _, b := range n.bundles { // bundle i is node i
		g.AddNode(b.units)
		total += b.units
	}
	sink := g.AddNode(-total)
	addSteps := func(from, to flow.Node, steps []step) {
		var units int64
		for _, s := range steps {
			units += s.units
			if !selecting {
				g.AddArc(from, to, s.units, min(s.cost, maxCost))
			}
		}
		if selecting {
			g.AddArc(from, to, units, 0)
		}
	}
	groups := make([]flow.Node, len(n.curves))
	n.nodes = groups
	for i, b := range n.bundles {
		if err := n.ctx.Err(); err != nil {
			return flow.Solution{}, err
		}
		firstDomain := flow.Node(g.NumNodes())
		for _, d := range b.domains {
			addSteps(flow.Node(i), g.AddNode(0), d.steps)
		}
		for j := range b.links {
			l, from, cost := &b.links[j], flow.Node(i), int64(0)
			if groups[l.Group] == 0 {
				groups[l.Group] = g.AddNode(0)
				addSteps(groups[l.Group], sink, n.curve(l.Group))
			}
			if l.domain >= 0 {
				from = firstDomain + flow.Node(l.domain)
			}
			if !selecting && n.Style.Serves(b.class) {
				cost = min(l.Cost+l.penalty, maxCost)
			}
			if !selecting && !n.exact && n.Style == pack.Tight {
				cost += n.Mix.Misfit(b.class, n.rooms[l.Group])
			}
			capacity := int64(l.pods) * b.biggest
			if b.open { // the group's own is the limit, and an arc that is never full ties the potentials together
				capacity = total + 1
			}
			l.arc = g.AddArc(from, groups[l.Group], capacity, cost)
		}
	}
	if selecting {
		n.addPendingArcs(sink)
	}
	n.Solves++
	n.Arcs += g.NumArcs()
	return n.solver.Solve(n.ctx, g)
}

// wait is an arc by which pods stay pending.
type wait struct {
	step
	arc flow.Arc
}

// addPendingArcs gives each bundle an arc for each stretch of the queue that it has pods in.
func (n *network) addPendingArcs(sink flow.Node) {
	n.waiting = n.queue()
	for _, b := range n.bundles {
		b.waits = b.waits[:0]
	}
	cost, length := int64(len(n.waiting))+2, 0
	for i, next := range n.waiting {
		pod := next.Item
		if i == 0 || n.exact && pod.bundle != n.waiting[i-1].Item.bundle || !n.exact && length*roughRankSteps >= len(n.waiting) ||
			pod.member.Class.Tier != n.waiting[i-1].Item.member.Class.Tier {
			cost, length = cost-1, 0
		}
		length++
		b := n.bundles[pod.bundle]
		if len(b.waits) == 0 || b.waits[len(b.waits)-1].cost != cost {
			b.waits = append(b.waits, wait{step{0, cost}, n.graph.AddArc(flow.Node(pod.bundle), sink, 0, cost)})
		}
		s := &b.waits[len(b.waits)-1]
		s.units += pod.member.size
		n.graph.SetCapacity(s.arc, s.units)
	}
}
