// Package share divides a cluster among a tree of queues by weighted dominant-resource fairness
// (Ghodsi et al., NSDI 2011), with demand taken as a fluid.
//
// Siblings grow together by progressive filling: first towards their guarantees, and then so that
// their weighted dominant shares stay level. It departs from the paper in two ways, both from
// hierarchical DRF (Bhattacharya et al., SoCC 2013). When a resource runs out, only the demand
// that asks for it stops growing. And from then on that resource is not counted as dominant, so
// that a queue's backlog of GPU pods does not cost it its share of CPU.
//
// One division takes O(n log n) time in its n siblings, for each resource that runs out.
package share

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"
)

// Node is a queue. Every slice of numbers is by resource.
type Node struct {
	Children []*Node
	// Demand is what a leaf's pods request, running or not.
	Demand []Bundle
	Weight []float64
	// Guarantee is Unstated for a resource that comes along with those that are guaranteed.
	Guarantee []float64
	// Inclusive counts the guarantee as part of the weighted share, rather than beneath it.
	Inclusive bool
	Priority  int32
	// Ceiling is the most that it can use. It must be finite at the root.
	Ceiling []float64

	// Share is set by [Divide]. It is never more than the demand.
	Share []float64
	// Scarce is set where the share is what is left by others that want more too.
	Scarce []bool

	wanted []Bundle // the demand of its subtree, within the ceilings
	total  []float64
}

// Unstated stands for no guarantee at all, as opposed to one of zero.
const Unstated = -1

// Bundle is the demand of pods that ask for the same resources.
type Bundle struct {
	Kind    int // equal for those that do
	Amounts []float64
}

// Divide sets the shares. The capacity is what dominant shares are measured against.
func Divide(root *Node, capacity []float64) {
	root.gather()
	root.Scarce = make([]bool, len(capacity))
	root.handDown(root.Ceiling, capacity)
}

// gather adds up the demand of the subtree.
func (n *Node) gather() {
	n.wanted, n.total = clone(n.Demand), sum(n.Demand, len(n.Ceiling))
	byKind := map[int][]float64{}
	for _, child := range n.Children {
		child.gather()
		addTo(n.total, child.total, 1)
		for _, b := range child.wanted {
			if byKind[b.Kind] == nil {
				byKind[b.Kind] = make([]float64, len(b.Amounts))
			}
			addTo(byKind[b.Kind], b.Amounts, 1)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		n.wanted = append(n.wanted, Bundle{kind, byKind[kind]})
	}
	trim(n.wanted, n.Ceiling)
}

// handDown gives the node its room, and divides that among its children.
func (n *Node) handDown(room, capacity []float64) {
	n.Share = make([]float64, len(room))
	for r := range room {
		n.Share[r] = min(room[r], n.total[r])
	}
	if len(n.Children) == 0 {
		return
	}
	d := newDivision(n.Children, room, capacity)
	d.meetGuarantees()
	d.shareTheRest()
	for _, c := range d.claims {
		own := make([]float64, len(room))
		c.Scarce = make([]bool, len(room))
		for r := range room {
			own[r], c.Scarce[r] = min(room[r], c.Ceiling[r]), n.Scarce[r] || d.spent[r]
			if d.spent[r] && d.promised[r] <= room[r] {
				own[r] = min(own[r], max(c.granted[r], c.Guarantee[r]))
			} else if d.spent[r] {
				own[r] = min(own[r], c.granted[r])
			}
		}
		c.handDown(own, capacity)
	}
}

// division is the sharing of one node's room.
type division struct {
	claims         []*claim
	room, capacity []float64
	left           []float64
	promised       []float64 // by the guarantees, as far as they are wanted
	spent          []bool
}

// claim is a child's part in a division.
type claim struct {
	*Node
	granted []float64
	base    []float64 // above which its dominant share is measured
	growing []Bundle  // what the present phase may still grant it
	beyond  []Bundle  // what it wants beyond its guarantee
	// While the level goes from start to end, it is granted step, the sum of the growing bundles.
	start, end float64
	step       []float64
}

func newDivision(children []*Node, room, capacity []float64) *division {
	width := len(room)
	d := &division{room: room, capacity: capacity, left: slices.Clone(room), promised: make([]float64, width), spent: make([]bool, width)}
	for _, child := range children {
		d.claims = append(d.claims, &claim{Node: child, granted: make([]float64, width), base: make([]float64, width)})
	}
	return d
}

// meetGuarantees grows each claim towards its guarantee, all by the same fraction.
func (d *division) meetGuarantees() {
	for _, c := range d.claims {
		limit := slices.Clone(c.Guarantee)
		for r, amount := range limit {
			limit[r] = min(amount, d.room[r])
			d.promised[r] += min(max(amount, 0), c.total[r])
			if amount == Unstated {
				limit[r] = math.Inf(1)
			}
		}
		c.growing, c.beyond = clone(c.wanted), clone(c.wanted)
		for _, b := range c.growing {
			if !b.asks(func(r int) bool { return c.Guarantee[r] != Unstated }) {
				clear(b.Amounts)
			}
		}
		trim(c.growing, limit)
		for i, b := range c.growing {
			addTo(c.beyond[i].Amounts, b.Amounts, -1)
		}
	}
	d.grow(d.claims, func(c *claim) { c.start, c.end = 0, 1 })
}

// shareTheRest grows the claims of each priority in turn, by their weights.
func (d *division) shareTheRest() {
	for _, c := range d.claims {
		wanted := sum(c.wanted, len(d.room))
		weightless := func(r int) bool { return c.Weight[r] == 0 && wanted[r] > c.Guarantee[r]*(1+noise) }
		c.growing = slices.DeleteFunc(c.beyond, func(b Bundle) bool { return b.asks(weightless) })
		for r := range c.base {
			if !c.Inclusive {
				c.base[r] = max(c.granted[r], c.Guarantee[r])
			}
		}
	}
	claims := slices.SortedStableFunc(slices.Values(d.claims), func(a, b *claim) int { return cmp.Compare(b.Priority, a.Priority) })
	for len(claims) > 0 {
		peers := 1
		for peers < len(claims) && claims[peers].Priority == claims[0].Priority {
			peers++
		}
		d.grow(claims[:peers], d.paceByWeight)
		claims = claims[peers:]
	}
}

// paceByWeight makes the level the claim's weighted dominant share.
func (d *division) paceByWeight(c *claim) {
	c.start, c.end = 0, 0
	for r, weight := range c.Weight {
		if weight > 0 && !d.spent[r] && d.capacity[r] > 0 {
			c.start = max(c.start, (c.granted[r]-c.base[r])/d.capacity[r]/weight)
			c.end = max(c.end, (c.granted[r]+c.step[r]-c.base[r])/d.capacity[r]/weight)
		}
	}
	c.end = max(c.end, c.start*(1+noise), math.SmallestNonzeroFloat32)
}

// noise is the relative error that sums of floats are allowed.
const noise = 1e-9

// maxShortages bounds how many resources may run out in one phase, one after another. Those that
// would be next are taken to be ample. No real cluster has so many that are short.
const maxShortages = 32

// grow grants the growing bundles, each until one of its resources runs out.
func (d *division) grow(claims []*claim, pace func(*claim)) {
	for range maxShortages {
		levels := make([]float64, 1, 1+2*len(claims))
		for _, c := range claims {
			c.growing = slices.DeleteFunc(c.growing, func(b Bundle) bool { return b.asks(func(r int) bool { return d.spent[r] }) })
			c.step = sum(c.growing, len(d.room))
			pace(c)
			levels = append(levels, c.start, c.end)
		}
		level, short := d.shortage(claims, levels)
		for _, c := range claims {
			fraction := c.fraction(level)
			addTo(c.granted, c.step, fraction)
			addTo(d.left, c.step, -fraction)
			for _, b := range c.growing {
				addTo(b.Amounts, b.Amounts, -fraction)
			}
		}
		if len(short) == 0 {
			return
		}
		for _, r := range short {
			d.spent[r] = true
		}
	}
}

// shortage returns the level at which the first resources run out, and those, if any do.
// Between two of the given levels, what is taken grows linearly.
func (d *division) shortage(claims []*claim, levels []float64) (level float64, short []int) {
	taken := func(level float64) []float64 {
		amounts := make([]float64, len(d.left))
		for _, c := range claims {
			addTo(amounts, c.step, c.fraction(level))
		}
		return amounts
	}
	exceeds := func(amounts []float64, r int) bool { return amounts[r] > max(d.left[r], 0)+d.room[r]*noise }
	slices.Sort(levels)
	i := sort.Search(len(levels), func(i int) bool {
		amounts := taken(levels[i])
		for r := range amounts {
			if exceeds(amounts, r) {
				return true
			}
		}
		return false
	})
	if i == len(levels) {
		return math.Inf(1), nil
	}
	below, above := taken(levels[i-1]), taken(levels[i]) // nothing is taken at level 0
	way := 1.0                                           // from the one level to the other
	for r := range above {
		if exceeds(above, r) {
			way = min(way, max(d.left[r]-below[r], 0)/(above[r]-below[r]))
		}
	}
	for r := range above {
		if exceeds(above, r) && below[r]+way*(above[r]-below[r]) >= d.left[r]-d.room[r]*noise {
			short = append(short, r)
		}
	}
	return levels[i-1] + way*(levels[i]-levels[i-1]), short
}

func (c *claim) fraction(level float64) float64 {
	return min(max((level-c.start)/(c.end-c.start), 0), 1)
}

// asks reports whether the bundle has any of a resource that passes a test.
func (b Bundle) asks(test func(r int) bool) bool {
	for r, amount := range b.Amounts {
		if amount > 0 && test(r) {
			return true
		}
	}
	return false
}

// trim shrinks bundles until they are within a limit together, by the tightest resource first.
func trim(bundles []Bundle, limit []float64) {
	for range maxShortages {
		tightest, factor := -1, 1-noise
		for r, total := range sum(bundles, len(limit)) {
			if total > 0 && limit[r]/total < factor {
				tightest, factor = r, limit[r]/total
			}
		}
		if tightest < 0 {
			return
		}
		for _, b := range bundles {
			if b.Amounts[tightest] > 0 {
				for r := range b.Amounts {
					b.Amounts[r] *= factor
				}
			}
		}
	}
}

func clone(bundles []Bundle) []Bundle {
	bundles = slices.Clone(bundles)
	for i := range bundles {
		bundles[i].Amounts = slices.Clone(bundles[i].Amounts)
	}
	return bundles
}

func sum(bundles []Bundle, width int) []float64 {
	total := make([]float64, width)
	for _, b := range bundles {
		addTo(total, b.Amounts, 1)
	}
	return total
}

func addTo(total, amounts []float64, times float64) {
	for r, amount := range amounts {
		total[r] += times * amount
	}
}
