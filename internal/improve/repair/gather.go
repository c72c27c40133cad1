package repair

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// These were chosen with BenchmarkStages, also on a GPU trace. Halving or
// doubling any of them changes the pods placed by about one in two thousand.
const (
	pairsPerNode = 2  // tried for a cohort in each round
	minPairs     = 64 // however few its nodes
	patience     = 4  // rounds in a row that seat no pod
	// offWeight is what room counts for on a node that the cohort may not use. It is not
	// zero, as pods that leave the cohort's nodes need holes there.
	offWeight = 0.1
	// A pair is the roomiest of some random nodes of the cohort, and that of some others.
	targetDraws, partnerDraws = 3, 2
	// Gathering has levelled off when it has seated no pod in so many steps for each placed pod, or in minIdleSteps.
	idleSteps, minIdleSteps = 24, 20_000
	// What it costs to draw and measure a pair, and to ask a rule with state about a move, in moves considered.
	pairSteps, grantSteps = 20, 200
)

// vec is an amount of the three resources that a cohort is shortest of, each in units
// of the cohort's mean request. Its least entry is a number of pods.
//
// It is no array, since the compiler would keep that in memory.
type vec struct{ a, b, c float32 }

func (v vec) plus(w vec) vec  { return vec{v.a + w.a, v.b + w.b, v.c + w.c} }
func (v vec) minus(w vec) vec { return vec{v.a - w.a, v.b - w.b, v.c - w.c} }
func (v vec) least() float32  { return min(v.a, v.b, v.c) }

// gatherer collects scattered room into holes that waiting pods fit. For a pair of
// nodes it applies the move or swap that most raises the sum of the squares of their
// usable room, and then tries the waiting pods on both.
type gatherer struct {
	*Draft
	random  *rand.Rand
	waiting []*problem.Class // in queue order
	steps   int
	giveUp  int // when only so many are left

	// These describe the cohort that room is gathered for.
	nodes *problem.NodeSet
	// scraps is nil, or the nodes whose room is in parts of things that are all too small for it.
	scraps    labels.Bitset
	lead      int // its scarce resource
	resources [3]int
	scale     [3]float32

	left, right []mover
	scrap       []int64
}

// movable is what gathering reads of a class. The classes themselves lie too far apart in memory.
type movable struct {
	size     vec
	mobility problem.Mobility
	allowed  labels.Bitset
}

// mover is a pod that may go to the other node of a pair; rank -1 is no pod.
type mover struct {
	rank int32
	size vec
}

// Gather seats waiting pods by rearranging placed ones, in at most about so many steps. A step
// is one move or swap considered.
func (d *Draft) Gather(classes []*problem.Class, steps int) {
	g := &gatherer{Draft: d, random: rand.New(rand.NewPCG(1, 1)), waiting: d.Waiting(classes), steps: steps}
	if d.classOf == nil {
		d.movables, d.classOf = make([]movable, len(d.Classes)), make([]int32, len(d.Pods))
		for _, c := range d.Classes {
			d.splits = d.splits || splits(c)
			d.movables[c.ID] = movable{mobility: c.Mobility, allowed: c.Nodes.Allowed}
			for _, rank := range c.Pods {
				d.classOf[rank] = c.ID
			}
		}
	}
	slices.SortFunc(g.waiting, d.QueueOrder)
	g.hope()
	for idle := 0; idle < patience && g.going(); idle++ {
		for _, cohort := range g.cohorts() {
			cohort = d.Waiting(cohort)
			if len(cohort) > 0 && g.going() && g.serve(cohort) {
				idle = -1
			}
		}
	}
}

func (g *gatherer) hope() { g.giveUp = max(g.steps-max(idleSteps*g.Size(), minIdleSteps), 0) }

func (g *gatherer) going() bool {
	return len(g.waiting) > 0 && g.steps > g.giveUp && g.Ctx.Err() == nil
}

// serve gathers room for a cohort for one round, and reports whether any pod was seated.
func (g *gatherer) serve(cohort []*problem.Class) (seated bool) {
	g.steps -= len(g.Classes)
	if !g.going() { // to aim would use up the steps
		return false
	}
	g.aim(cohort)
	for pair := 0; len(g.targets) > 0 && pair < max(pairsPerNode*len(g.targets), minPairs) && g.going(); pair++ {
		x, y := g.pick(targetDraws, true), g.pick(partnerDraws, false)
		if x != y && g.improve(x, y) && g.seat(x)+g.seat(y) > 0 {
			seated = true
		}
	}
	return seated
}

// cohorts sorts the waiting classes by their nodes and scarce resource.
func (g *gatherer) cohorts() (cohorts [][]*problem.Class) {
	type key struct {
		nodes *problem.NodeSet
		layer int
	}
	index := map[key]int{}
	for _, c := range g.waiting {
		k := key{c.Nodes, g.Mix.LayerOf(c)}
		if _, ok := index[k]; !ok {
			index[k], cohorts = len(cohorts), append(cohorts, nil)
		}
		cohorts[index[k]] = append(cohorts[index[k]], c)
	}
	return cohorts
}

func (g *gatherer) aim(cohort []*problem.Class) {
	demand, supply, pods := make([]float64, len(g.Resources)), make([]float64, len(g.Resources)), 0.0
	for _, c := range cohort {
		pods += float64(g.Short(c))
		for _, ask := range c.Asks {
			demand[ask.Resource] += float64(g.Short(c)) * float64(ask.Amount)
		}
	}
	g.nodes, g.targets = cohort[0].Nodes, g.targets[:0]
	g.lead = g.Mix.Layers[g.Mix.LayerOf(cohort[0])].Lead
	g.findScraps(cohort)
	for node := range g.nodes.Allowed.All() {
		if g.Total[g.lead][node] > 0 && (g.scraps == nil || !g.scraps.Has(node)) {
			g.targets = append(g.targets, int32(node))
			for r, free := range g.Room(int32(node)) {
				supply[r] += float64(max(free, 0))
			}
		}
	}
	var asked []int
	for r := range demand {
		if demand[r] > 0 {
			asked = append(asked, r)
		}
	}
	slices.SortStableFunc(asked, func(r, s int) int { return cmp.Compare(supply[r]/demand[r], supply[s]/demand[s]) })
	for i := range g.resources {
		g.resources[i] = asked[min(i, len(asked)-1)]
		g.scale[i] = float32(pods / demand[g.resources[i]])
	}
	for _, c := range g.Classes {
		g.movables[c.ID].size = g.measure(c.Request)
	}
	g.steps -= len(g.targets)
}

// findScraps is for a count that some pods take parts of. To gather more of its sum on a node then makes no
// room, and what helps is to free the other resources where enough of it is in one piece.
func (g *gatherer) findScraps(cohort []*problem.Class) {
	g.scraps = nil
	if !g.splits || !g.Invented(g.lead) {
		return
	}
	var kinds []*problem.Class
	for _, c := range cohort {
		if !slices.ContainsFunc(kinds, func(kind *problem.Class) bool { return slices.Equal(kind.Needs, c.Needs) }) {
			kinds = append(kinds, c)
		}
	}
	g.scraps = labels.FullBitset(len(g.Nodes))
	for node := range g.nodes.Allowed.All() {
		if slices.ContainsFunc(kinds, func(c *problem.Class) bool {
			return g.Room(int32(node))[g.lead] >= c.Request[g.lead] && g.Objection(c, int32(node)).Cause == ""
		}) {
			g.scraps.Remove(node)
		}
	}
	g.steps -= len(kinds) * g.nodes.Size
}

// room returns what the cohort could use of a node's.
func (g *gatherer) room(node int32) vec {
	if g.scraps != nil && g.scraps.Has(int(node)) {
		g.scrap = append(g.scrap[:0], g.Room(node)...)
		g.scrap[g.lead] = 0
		return g.measure(g.scrap)
	}
	return g.measure(g.Room(node))
}

func (g *gatherer) measure(amounts []int64) vec {
	return vec{float32(amounts[g.resources[0]]) * g.scale[0], float32(amounts[g.resources[1]]) * g.scale[1], float32(amounts[g.resources[2]]) * g.scale[2]}
}

// pick returns the roomiest of a few random nodes.
func (g *gatherer) pick(draws int, target bool) (best int32) {
	most := float32(-1)
	for range draws {
		var node int32
		if target || g.random.Uint32()&1 == 0 {
			node = g.targets[g.random.IntN(len(g.targets))]
		} else {
			node = g.random.Int32N(int32(len(g.Nodes)))
		}
		if room := max(g.room(node).least(), 0); room > most {
			best, most = node, room
		}
	}
	return best
}

func (g *gatherer) movers(list []mover, from, to int32) []mover {
	list = append(list[:0], mover{rank: -1})
	for _, rank := range g.On(from) {
		if c := &g.movables[g.classOf[rank]]; c.size != list[len(list)-1].size && g.mayMove(c.mobility, c.allowed, from, to) {
			list = append(list, mover{rank, c.size})
		}
	}
	return list
}

// improve applies the best move or swap between a target node and another, if any gains.
func (g *gatherer) improve(x, y int32) bool {
	g.left, g.right = g.movers(g.left, x, y), g.movers(g.right, y, x)
	g.steps -= len(g.left)*len(g.right) + pairSteps
	roomX, roomY, weight := g.room(x), g.room(y), float32(1)
	if !g.nodes.Allowed.Has(int(y)) {
		weight = offWeight
	}
	const slack = 1e-4 // for rounding; the ledger has the last word
	worth := func(x, y float32) float32 { return x*x + weight*y*y }
	best, out, in := worth(max(roomX.least(), 0), max(roomY.least(), 0))+slack, int32(-1), int32(-1)
	for _, a := range g.left {
		freedX, takenY := roomX.plus(a.size), roomY.minus(a.size)
		for _, b := range g.right {
			// One branch, which is seldom taken, is quicker than one for each condition.
			afterX, afterY := freedX.minus(b.size).least(), takenY.plus(b.size).least()
			if min(afterX+slack, afterY+slack, worth(afterX, afterY)-best) > 0 {
				best, out, in = worth(afterX, afterY), a.rank, b.rank
			}
		}
	}
	if rank := max(out, in); rank >= 0 && g.Pods[rank].Class.Stateful() {
		g.steps -= grantSteps
	}
	switch {
	case out >= 0 && in >= 0:
		return g.Swap(out, in)
	case out >= 0:
		return g.Move(out, y)
	}
	return in >= 0 && g.Move(in, x)
}

// seat places what waiting pods fit the node, and returns how many.
func (g *gatherer) seat(node int32) (seated int) {
	g.steps -= len(g.waiting)
	for _, c := range g.waiting {
		for g.HasRoom(c, node) && g.Short(c) > 0 && g.Fits(c, node) {
			g.Place(c, node)
			seated++
		}
	}
	if seated > 0 {
		g.hope()
		g.waiting = slices.DeleteFunc(g.waiting, func(c *problem.Class) bool { return g.Short(c) == 0 })
	}
	return seated
}
