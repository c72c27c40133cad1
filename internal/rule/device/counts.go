package device

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// This file sums up the devices of each node as resources, for the stages to route and pack by. A
// count never understates what a node has, and a need never overstates what it takes. A device
// that several nodes compete for counts as free on each, so that a grant changes only one node.

// wholeDevice is what one device counts for in its driver's count, so that parts of it count too.
const wholeDevice = 1000

// maxShares is how many grants a device counts for in an extended resource if they take nothing of it.
const maxShares = 1 << 20

// maxIdleDrivers is the most drivers of which even those that no pod asks for are counted, for the look-ahead.
const maxIdleDrivers = 8

// partsOf converts a fraction of a device, rounding down but for the error of the floats.
func partsOf(fraction float64) int64 { return int64(math.Floor(fraction*wholeDevice + 1e-9)) }

// count is a driver's devices, or the grants that are left of an extended resource.
type count struct {
	rule.Count
	devices  labels.Bitset
	extended *match // nil for a driver
}

// countName is the resource under which a driver's devices are counted. No real one has a space.
func countName(driver string) v1.ResourceName { return v1.ResourceName("devices of " + driver) }

// makeCounts adds what each need takes to its traits, and makes the counts. A driver's is of its
// devices that are untainted, or whose taints some request tolerates.
func (r *Rules) makeCounts() {
	taken := make([]bool, len(r.drivers))
	for _, n := range r.needs {
		for driver, amount := range n.takes(len(r.drivers)) {
			if amount > 0 {
				n.traits.Takes, taken[driver] = append(n.traits.Takes, affinity.Request{Name: countName(r.drivers[driver]), Amount: amount}), true
			}
		}
	}
	for driver, name := range r.drivers {
		if !taken[driver] && len(r.drivers) > maxIdleDrivers {
			continue
		}
		devices := r.untainted.Clone()
		for _, m := range r.asked {
			devices.Or(m.usable)
		}
		devices.And(r.byDriver[driver])
		r.addCount(count{rule.Count{Name: countName(name), Nodes: everyNode(r.Scene)}, devices, nil})
	}
	for _, name := range slices.Sorted(maps.Keys(r.supplies)) {
		if s := r.supplies[name]; s != nil {
			nodes := r.nodesWhere(func(node int32) bool { return !s.ordinary.Has(int(node)) })
			r.addCount(count{rule.Count{Name: name, Nodes: nodes}, s.devices.usable, s.devices})
		}
	}
}

// takes returns, by driver, the least that a pod takes on any node.
func (n *Need) takes(drivers int) []int64 {
	amounts := make([]int64, drivers)
	for _, p := range n.parts {
		if p.spec == nil || p.shared != nil {
			continue
		}
		for _, q := range p.spec.requests {
			driver, least := int32(-1), int64(math.MaxInt64)
			for _, a := range q.asks {
				for _, d := range a.drivers {
					if driver >= 0 && d != driver || a.admin || q.waived != nil {
						least = 0
					}
					driver, least = d, min(least, int64(max(a.count, 1))*a.least)
				}
			}
			if driver >= 0 {
				amounts[driver] += least
			}
		}
	}
	return amounts
}

func (r *Rules) addCount(c count) {
	c.Total, c.Free = make([]int64, len(r.hosts)), make([]int64, len(r.hosts))
	for node := range c.Nodes.All() {
		for d := range r.hosts[node].among(c.devices) {
			c.Total[node] += c.worth(r.inventory, &r.devices[d], nil)
		}
		c.Free[node] = c.free(r.start, int32(node))
	}
	r.counts = append(r.counts, c)
}

// worth returns what an unused device counts for or, in an extended resource, one of which some amounts are consumed.
func (c *count) worth(x *inventory, e *device, consumed []int64) int64 {
	switch p := x.profiles[e.profile]; {
	case c.extended == nil:
		return wholeDevice
	case !e.shareable:
		return 1
	default:
		grants := int64(maxShares)
		for i, amount := range c.extended.portions[e.profile] {
			left := p.measures[i].limit
			if consumed != nil {
				left -= consumed[i]
			}
			if amount > 0 {
				grants = min(grants, max(left, 0)/amount)
			}
		}
		return grants
	}
}

func (c *count) free(u *usage, node int32) (free int64) {
	for d := range u.hosts[node].among(c.devices) {
		switch e := &u.devices[d]; {
		case e.home < 0:
			free += c.worth(u.inventory, e, nil)
		case u.holders[d].whole > 0 || e.pool >= 0 && !u.mayDraw(d):
		case c.extended == nil:
			free += wholeDevice - int64(u.shared[d])
		case u.holders[d].shares > 0:
			free += c.worth(u.inventory, e, u.consumedOf(e))
		default:
			free += c.worth(u.inventory, e, nil)
		}
	}
	return free
}

// Counts returns the counts of the plan.
func (r *Rules) Counts() (counts []rule.Count) {
	for _, c := range r.counts {
		counts = append(counts, c.Count)
	}
	return counts
}

// Frees returns the most that evicting a pod adds to a count. A device with counters may let any other be used.
func (r *Rules) Frees(count int, pod *v1.Pod, node int32) (amount int64) {
	c := &r.counts[count]
	for _, claim := range reservedClaims(r.Objects, pod) {
		for _, result := range claim.Status.Allocation.Devices.Results {
			switch d, known := r.byID[id{result.Driver, result.Pool, result.Device}]; {
			case !known:
			case r.devices[d].pool >= 0:
				return c.Total[node]
			case c.devices.Has(int(d)):
				amount += c.worth(r.inventory, &r.devices[d], nil)
			}
		}
	}
	return amount
}

// Count returns what a node has left of a count.
func (s *state) Count(count int, node int32) int64 { return s.plan.counts[count].free(s.usage, node) }

// Offcut sums, over the requests for parts of a device, what the snuggest free device would have left.
func (s *state) Offcut(need rule.Need, node int32) (offcut float32) {
	for _, a := range need.(*Need).portioned {
		least := 1.0
		for d := range s.hosts[node].among(a.usable) {
			switch e := &s.devices[d]; {
			case !s.available(a, d):
			case e.shareable:
				least = min(least, 1-float64(s.shared[d])/wholeDevice-s.profiles[e.profile].fraction(a.portions[e.profile]))
			default:
				least = 0
			}
		}
		offcut += float32(least)
	}
	return offcut
}
