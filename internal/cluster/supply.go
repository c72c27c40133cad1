package cluster

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
)

// maxDevices is how many kinds of device a plan looks after though none of its pods asks for
// them. Each makes every node dearer to look at.
const maxDevices = 4

func commonDevices(allocatable [][]affinity.Request) []v1.ResourceName {
	nodes := map[v1.ResourceName]int{}
	for _, all := range allocatable {
		for _, r := range all {
			if r.Amount > 0 && IsDevice(r.Name) {
				nodes[r.Name]++
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(nodes), func(a, b v1.ResourceName) int { return cmp.Or(nodes[b]-nodes[a], cmp.Compare(a, b)) })
	names = names[:min(len(names), maxDevices)]
	slices.Sort(names)
	return names
}

// Supply sums up what the nodes offer of a resource.
type Supply struct {
	Total, Largest float64
	Everywhere     bool
	// Share is, by node, the share of its allocatable amount that one unit is, or zero.
	Share []float32
}

// Supply returns that of a resource.
func (t *Table) Supply(name v1.ResourceName) *Supply {
	return t.supplies.get(name, func() *Supply { return NewSupply(t.Capacity(name)) })
}

// NewSupply sums up what each node has of something.
func NewSupply(amounts []int64) *Supply {
	s := &Supply{Everywhere: true, Share: make([]float32, len(amounts))}
	for node, amount := range amounts {
		if amount <= 0 {
			s.Everywhere = false
			continue
		}
		s.Total, s.Largest, s.Share[node] = s.Total+float64(amount), max(s.Largest, float64(amount)), 1/float32(amount)
	}
	return s
}
