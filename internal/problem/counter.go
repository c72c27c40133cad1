package problem

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/labels"
)

// Counter counts some set of pods in each domain of a topology.
type Counter struct {
	*cluster.Topology
	Only    labels.Bitset // the nodes whose pods count; nil for all
	Start   Tally         // of the bound pods
	Bound   []*cluster.Pod
	Adders  []*Class
	Readers []*Class // through a hard rule
	// Ordering is set if a Near or Even rule reads it.
	Ordering bool

	sorting  sync.Once
	byDomain map[int32][]*cluster.Pod
}

// boundIn returns the bound pods that a counter counts in one domain, in no particular order.
func (p *Problem) boundIn(counter, domain int32) []*cluster.Pod {
	c := p.Counters[counter]
	c.sorting.Do(func() {
		c.byDomain = map[int32][]*cluster.Pod{}
		for _, pod := range c.Bound {
			at := c.Domain[p.NodeOf(pod)]
			c.byDomain[at] = append(c.byDomain[at], pod)
		}
	})
	return c.byDomain[domain]
}

// Counted returns those of the bound pods in one domain that a count takes in.
func (p *Problem) Counted(c Net, domain int32) []*cluster.Pod {
	pods := p.boundIn(c.Counter, domain)
	if c.Less == 0 {
		return pods
	}
	spared := p.boundIn(c.Less-1, domain)
	return slices.DeleteFunc(slices.Clone(pods), func(pod *cluster.Pod) bool { return slices.Contains(spared, pod) })
}

// DomainOf returns the domain in which a pod on the node counts, or -1.
func (c *Counter) DomainOf(node int32) int32 {
	if c.Only != nil && !c.Only.Has(int(node)) {
		return -1
	}
	return c.Domain[node]
}

// Tally is a count per domain. It is a hash table, because a dense array for each
// workload's anti-affinity would grow with workloads times nodes. Once it has a cell for every
// domain, it is such an array.
type Tally struct {
	cells   []cell // open addressing; a power of two in length, at most half full
	used    int32
	domains int32
	shift   uint8
	Sum     int32

	// levels[k] is the number of domains with count k. Only Even rules need it.
	levels []int32
	Min    int32
}

type cell struct{ domain, count int32 } // domain plus one

// NewTally returns an empty tally for the domains below some number.
func NewTally(domains int32) Tally { return Tally{domains: domains} }

// Clone returns an independent copy.
func (t Tally) Clone() Tally {
	t.cells, t.levels = slices.Clone(t.cells), slices.Clone(t.levels)
	return t
}

func (t *Tally) dense() bool { return len(t.cells) == int(t.domains) }

func (t *Tally) find(domain int32) *cell {
	if t.dense() {
		return &t.cells[domain]
	}
	for i := uint32(domain) * 0x9e3779b1 >> t.shift; ; i = (i + 1) & uint32(len(t.cells)-1) {
		if c := &t.cells[i]; c.domain == domain+1 || c.domain == 0 {
			return c
		}
	}
}

// Get returns the count of a domain. That of -1 is zero.
func (t *Tally) Get(domain int32) int32 {
	if t.Sum == 0 || domain < 0 {
		return 0
	}
	return t.find(domain).count
}

// Occupied returns the domains whose count is above zero, in no particular order.
func (t *Tally) Occupied() (domains []int32) {
	for _, c := range t.cells {
		if c.count > 0 {
			domains = append(domains, c.domain-1)
		}
	}
	return domains
}

// Add adds one or minus one to the count of a domain.
func (t *Tally) Add(domain, delta int32) {
	if int(2*t.used) >= len(t.cells) && !t.dense() {
		t.resize(max(8, 4*len(t.cells)))
	}
	c := t.find(domain)
	if c.domain == 0 {
		c.domain = domain + 1
		t.used++
	}
	before := c.count
	c.count += delta
	t.Sum += delta
	if t.levels == nil {
		return
	}
	if int(c.count) == len(t.levels) {
		t.levels = append(t.levels, 0)
	}
	t.levels[before]--
	t.levels[c.count]++
	if c.count < t.Min || before == t.Min && t.levels[before] == 0 {
		t.Min = c.count
	}
}

// reserve makes room in an empty tally for so many domains.
func (t *Tally) reserve(domains int) {
	if domains > 0 {
		t.resize(max(8, 2<<bits.Len(uint(domains))))
	}
}

func (t *Tally) resize(cells int) {
	old := t.cells
	t.cells = make([]cell, min(cells, int(t.domains)))
	t.shift = uint8(32 - bits.TrailingZeros(uint(len(t.cells))))
	for _, c := range old {
		if c.domain != 0 {
			*t.find(c.domain - 1) = c
		}
	}
}
