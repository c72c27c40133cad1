package device

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
)

// This file says which of the devices that would do are the best to take: those whose loss leaves
// the most for other claims.

// merit ranks a candidate. Less is better, and earlier fields count for more.
type merit struct {
	waits   bool  // binding has to wait for it
	remote  bool  // other nodes could use it
	wanted  int   // by so many kinds of request in the plan
	blocks  int   // so many free partitions of its card
	left    int16 // parts of it are free
	company int   // the free devices in its NUMA node, under its PCIe root, and so on
	device  int32
}

// tighten solves a solved search again, with the best candidates first. If that takes too long,
// the first solution stays.
func (s *state) tighten() {
	sorted := false
	for i := range s.slots {
		t := &s.slots[i]
		if len(t.candidates) == int(t.size) || t.admin {
			continue
		}
		s.merits = s.merits[:0]
		for _, d := range t.candidates {
			s.merits = append(s.merits, s.meritOf(d))
		}
		s.addCompany()
		slices.SortFunc(s.merits, s.compare)
		for at := range s.merits {
			sorted, t.candidates[at] = sorted || t.candidates[at] != s.merits[at].device, s.merits[at].device
		}
	}
	if sorted {
		s.steps = searchSteps
		s.solve()
	}
}

// maxRivals bounds the kinds of request that a candidate is looked up in.
const maxRivals = 32

func (s *state) meritOf(d int32) merit {
	e := &s.devices[d]
	m := merit{waits: len(e.BindingConditions) > 0, remote: e.home < 0, left: wholeDevice - s.shared[d], device: d}
	for _, rival := range s.plan.asked[:min(len(s.plan.asked), maxRivals)] {
		if rival.usable.Has(int(d)) {
			m.wanted++
		}
	}
	if len(e.draws) > 0 && s.holders[d].shares == 0 {
		m.blocks = s.blocks(d)
	}
	return m
}

// maxPartitions bounds how far on either side of a device its card's other partitions are looked
// for. A slice lists them together, and may have 64 devices that draw on counters.
const maxPartitions = 64

// blocks returns how many free devices would lack their counters if one were taken.
func (s *state) blocks(d int32) (blocked int) {
	e := &s.devices[d]
	for other := max(d-maxPartitions, 0); other < min(d+maxPartitions, int32(len(s.devices))); other++ {
		starves := func(w draw) bool {
			i := slices.IndexFunc(e.draws, func(own draw) bool { return own.counter == w.counter })
			return i >= 0 && s.drawn[w.counter]+e.draws[i].amount+w.amount > s.counters[w.counter].limit
		}
		if o := &s.devices[other]; other != d && o.pool == e.pool && s.holders[other] == (holders{}) && slices.ContainsFunc(o.draws, starves) && s.mayDraw(other) {
			blocked++
		}
	}
	return blocked
}

// addCompany counts, for each candidate, the node's free devices that agree with it in each attribute of the topology.
func (s *state) addCompany() {
	if s.tally == nil && len(s.plan.topology) > 0 {
		s.tally = make([]int32, len(s.devices)+1)
	}
	for _, values := range s.plan.topology {
		count := func(sign int32) {
			for _, span := range s.hosts[s.node].spans {
				for d := span.from; d < span.to; d++ {
					if values[d] > absent && s.holders[d] == (holders{}) {
						s.tally[values[d]] += sign
					}
				}
			}
		}
		count(1)
		for i := range s.merits {
			s.merits[i].company += int(s.tally[max(values[s.merits[i].device], absent)])
		}
		count(-1)
	}
}

// compare orders candidates by merit, and keeps those of equal merit that belong together next to each other.
func (s *state) compare(a, b merit) int {
	order := cmp.Or(model.TrueFirst(b.waits, a.waits), model.TrueFirst(b.remote, a.remote), a.wanted-b.wanted, a.blocks-b.blocks, cmp.Compare(a.left, b.left), a.company-b.company)
	for i := 0; i < len(s.plan.topology) && order == 0; i++ {
		order = int(s.plan.topology[i][a.device] - s.plan.topology[i][b.device])
	}
	return cmp.Or(order, int(a.device-b.device))
}
