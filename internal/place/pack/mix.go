package pack

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// These were chosen with BenchmarkStages, where each is worth some pods in ten thousand.
const (
	// scarceShare is the share of the highest pressure from which a resource counts as scarce.
	scarceShare = 0.75
	// sizeExponent weighs a pod's size by a power of each resource's pressure, so that the
	// scarcest resource decides which pods are large.
	sizeExponent = 4
	// dearestRoom is the worth of room for a pod of the dearest layer. It is well below a
	// preference, so that a gang's wish for one domain comes first.
	dearestRoom = problem.Preference / 16
	// offcutLoss is that of a whole device, left over from a pod's part of it.
	offcutLoss = dearestRoom / 4
)

// Mix sums up a batch against the free room: which resources are scarce, and in what
// proportions the pods use them. It only ever guides choices, so it may use floats.
type Mix struct {
	Mean   []int64 // request, by resource
	Layers []Layer // scarcest first
	// Overfull reports that the pods ask for more of some resource than is free.
	Overfull bool
	// Outlook is for the style Ahead, whose user sets it.
	Outlook *problem.Outlook

	classes int
	layerOf []int     // by class
	size    []float64 // by class
	scarce  []bool    // by resource: it is under nearly the highest pressure
	snug    bool
}

// Layer is the pods whose scarcest resource is the same.
type Layer struct {
	Lead int
	// perPod is, by resource, one over the mean request, or zero if none is asked.
	perPod []float64
	worth  float64 // of room for one mean pod
}

// NewMix measures the classes against an empty ledger. Snug says that they will not all be
// placed from large to small.
func NewMix(l *ledger.Ledger, classes []*problem.Class, snug bool) *Mix {
	width := len(l.Resources)
	m := &Mix{snug: snug, Mean: make([]int64, width), layerOf: make([]int, len(l.Classes)), size: make([]float64, len(l.Classes))}
	m.classes = len(classes)
	supply := make([]float64, width)
	demand, pods := total(l, classes)
	for r := range supply {
		var sum float64
		for i := r; i < len(l.Free) && pods > 1; i += width { // one pod has nothing to compete with
			sum += float64(max(l.Free[i], 0))
		}
		supply[r] = sum
	}
	pressure, order := make([]float64, width), make([]int, width)
	for r := range width {
		supply[r] = max(supply[r], 1)
		pressure[r], order[r], m.Mean[r] = demand[r]/supply[r], r, int64(math.Round(demand[r]/max(pods, 1)))
	}
	m.Overfull = pods > 1 && slices.Max(pressure) > 1
	weight := make([]float64, width)
	for r, p := range pressure {
		weight[r] = math.Pow(p, sizeExponent)
		m.scarce = append(m.scarce, p > scarceShare*min(slices.Max(pressure), 1))
	}
	// Devices lead whatever their pressure: their pods have the fewest nodes to go to.
	device := func(r int) bool { return r > problem.PodSlots && slices.Contains(l.Total[r], 0) }
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(model.TrueFirst(device(a), device(b)), cmp.Compare(pressure[b], pressure[a]))
	})

	rest, dearest := slices.Clone(classes), 0.0
	for _, lead := range order {
		var members []*problem.Class
		rest = slices.DeleteFunc(rest, func(c *problem.Class) bool {
			if c.Request[lead] > 0 {
				members = append(members, c)
			}
			return c.Request[lead] > 0
		})
		if len(members) == 0 {
			continue
		}
		demand, pods := total(l, members)
		layer := Layer{Lead: lead, perPod: make([]float64, width)}
		for r, amount := range demand {
			if amount > 0 {
				layer.perPod[r] = pods / amount
			}
		}
		share := demand[lead] / supply[lead]
		layer.worth = min(share, 1) * min(share, 1) * share / max(pods, 1)
		for _, c := range members {
			m.layerOf[c.ID] = len(m.Layers)
			for _, ask := range c.Asks {
				m.size[c.ID] += float64(ask.Amount) / supply[ask.Resource] * weight[ask.Resource]
			}
			if slices.ContainsFunc(c.Rules, func(r problem.Rule) bool { return r.Kind == problem.Near && r.Self && r.Fine() }) {
				m.size[c.ID] *= float64(len(c.Pods)) // they need room together
			}
		}
		m.Layers, dearest = append(m.Layers, layer), max(dearest, layer.worth)
	}
	for i := 0; i < len(m.Layers) && dearest > 0; i++ {
		m.Layers[i].worth *= dearestRoom / dearest
	}
	return m
}

func total(l *ledger.Ledger, classes []*problem.Class) (demand []float64, pods float64) {
	demand = make([]float64, len(l.Resources))
	for _, c := range classes {
		pods += float64(l.Left(c))
		for _, ask := range c.Asks {
			demand[ask.Resource] += float64(l.Left(c)) * float64(ask.Amount)
		}
	}
	return demand, pods
}

// LayerOf returns the index of a class's layer.
func (m *Mix) LayerOf(c *problem.Class) int { return m.layerOf[c.ID] }

// bulk is what classes are ordered by.
type bulk struct {
	size      float64
	layer, id int32
}

func (m *Mix) bulkOf(c *problem.Class) bulk { return bulk{m.size[c.ID], int32(m.layerOf[c.ID]), c.ID} }

func (a bulk) compare(b bulk) int {
	switch {
	case a.layer != b.layer:
		return int(a.layer - b.layer)
	case a.size != b.size:
		return cmp.Compare(b.size, a.size)
	}
	return int(a.id - b.id)
}

// Larger orders classes from the hardest to the easiest to find room for.
func (m *Mix) Larger(a, b *problem.Class) int { return m.bulkOf(a).compare(m.bulkOf(b)) }

// Sort puts classes by tier, and then as [Mix.Larger] does. It compares copies that lie together.
func (m *Mix) Sort(classes []*problem.Class) {
	type entry struct {
		bulk
		tier  int32
		class *problem.Class
	}
	entries := make([]entry, len(classes))
	for i, c := range classes {
		entries[i] = entry{m.bulkOf(c), c.Tier, c}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.tier != b.tier {
			return int(a.tier - b.tier)
		}
		return a.compare(b.bulk)
	})
	for i, e := range entries {
		classes[i] = e.class
	}
}

// loss returns how much usable room a request takes from a node. Room is usable as
// far as mean pods could fill it, so a request that leaves one resource without the
// others loses more than its size.
func (m *Mix) loss(room, request []int64) int64 {
	var loss float64
	for i := range m.Layers {
		layer := &m.Layers[i]
		before, after := math.MaxFloat64, math.MaxFloat64
		for r, perPod := range layer.perPod {
			if perPod > 0 {
				if pods := float64(room[r]) * perPod; pods < before {
					before = pods
				}
				if pods := float64(room[r]-request[r]) * perPod; pods < after {
					after = pods
				}
			}
		}
		if before > 0 && before < math.MaxFloat64 {
			loss += layer.worth * (m.value(before) - m.value(after))
		}
	}
	return int64(loss)
}

// value is the worth of room for so many mean pods. When the large pods of a batch come
// first, it is concave, so that each node keeps some room for the small ones that even
// out its resources. When large pods may come later, it is convex, and the snuggest fit wins.
func (m *Mix) value(pods float64) float64 {
	if m.snug {
		return pods * pods / (pods + 1)
	}
	return pods + math.Sqrt(pods)
}

// Misfit returns how ill a request suits some room, from 0 when they are in proportion
// to half of ledger.MaxLoad, in the resources that are scarce.
func (m *Mix) Misfit(c *problem.Class, room []float64) int64 {
	least, most := math.MaxFloat64, 0.0
	for _, ask := range c.Asks {
		if m.scarce[ask.Resource] {
			share := float64(ask.Amount) / max(room[ask.Resource], 1)
			least, most = min(least, share), max(most, share)
		}
	}
	if most == 0 {
		return 0
	}
	return int64(ledger.MaxLoad / 2 * (1 - least/most))
}
