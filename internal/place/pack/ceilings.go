package pack

import "github.com/flowsched/flowsched/internal/problem"

// Where there are many groups, the most that any node of a small one has free is kept, so that a class need not
// look at the nodes of those that are full. See BenchmarkAwkward/many_small_gangs.
const manyGroups, smallGroup = 16, 64

// ceilings is that, by group. The zero value keeps none.
type ceilings struct {
	most     []int64 // by group and resource
	measured []bool  // since the group last changed
}

func newCeilings(groups, width int) ceilings {
	if groups < manyGroups {
		return ceilings{}
	}
	return ceilings{make([]int64, groups*width), make([]bool, groups)}
}

func (c *ceilings) forget(group int32) {
	if c.measured != nil {
		c.measured[group] = false
	}
}

// isFull reports whether a group is known to have no room for the asks. The picker must be up to date.
func (p *Picker) isFull(group int32, asks []problem.Ask) bool {
	c := &p.ceilings
	if c.measured == nil || !c.measured[group] && !p.measure(group) {
		return false
	}
	return !holds(c.most[int(group)*p.width:], asks)
}

// measure finds a group's ceiling, and reports whether it is small enough to have one.
func (p *Picker) measure(group int32) bool {
	nodes, most := p.groups.Nodes[group], p.ceilings.most[int(group)*p.width:][:p.width]
	if len(nodes) > smallGroup {
		return false
	}
	clear(most)
	for _, node := range nodes {
		for r, free := range p.ledger.Room(node) {
			most[r] = max(most[r], free)
		}
	}
	p.ceilings.measured[group] = true
	return true
}

func holds(room []int64, asks []problem.Ask) bool {
	for _, ask := range asks {
		if room[ask.Resource] < ask.Amount {
			return false
		}
	}
	return true
}
