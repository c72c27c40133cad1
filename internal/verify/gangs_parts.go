package verify

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
)

// tie is a required topology key, and the values that are open to a new member. An empty
// list leaves every value open.
type tie struct {
	key  string
	open []string
}

func (c *gangCheck) whole(part *gang.Part) bool {
	counts := func(p *pod) bool { return p.placed || p.bound() && !p.evicted || p.Status.Phase == v1.PodSucceeded }
	return len(where(c.parts[part], counts)) >= part.Minimum
}

// domainsOf returns the sorted values of a key on the nodes where the pods were before the plan.
func (c *gangCheck) domainsOf(pods roster, key string) (values []string) {
	for _, p := range pods {
		if n := c.nodeByName[p.Spec.NodeName]; n != nil && p.bound() {
			if value, ok := n.Labels[key]; ok {
				values = append(values, value)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// checkTopology wants the placed members in one domain of each key, with running members if
// there are any. Unless it is strict, it only notes where more members are owed a place.
func (c *gangCheck) checkTopology(name string, members roster, keys []string, strict bool) {
	for _, key := range keys {
		open := c.domainsOf(members.staying(), key)
		for _, p := range members.placed() {
			switch value, ok := p.node.Labels[key]; {
			case !ok:
				c.report(p, p.node.Name, object(GangTopology, "the node lacks the label %q, which %q needs", key, name))
			case len(open) == 0 || slices.Contains(open, value):
				open = []string{value}
			case strict:
				c.report(p, p.node.Name, object(GangTopology, "%q is %q here, but %q is in %q", key, value, name, open))
			}
		}
		unsettled := len(members.evicted()) > 0 && len(c.domainsOf(members, key)) > 1
		for _, p := range members {
			p.gang.ties, p.gang.satisfied = append(p.gang.ties, tie{key, open}), p.gang.satisfied && !unsettled
		}
	}
}

// layer is the slices without ranks that one pod set has for one key.
type layer struct {
	set *gang.Part // nil if it is the whole gang
	key string
}

func (c *gangCheck) checkParts() {
	var order []layer
	layers := map[layer][]*gang.Part{}
	for _, part := range c.Parts {
		name, members, loose := fmt.Sprintf("%v: %s", c.Key, part.Name), c.parts[part], part.SliceSize > 0
		c.checkTopology(name, members, part.Required, !loose)
		whole := c.whole(part)
		for _, p := range members {
			p.gang.satisfied = p.gang.satisfied && whole
			if p.placed && !whole && !loose {
				c.report(p, p.node.Name, object(GangMinimum, "%s starts with fewer than its %d members", name, part.Minimum))
			}
		}
		if loose {
			l := layer{part, part.Required[0]}
			for l.set != nil && l.set.SliceSize > 0 {
				l.set = l.set.Parent
			}
			if layers[l] == nil {
				order = append(order, l)
			}
			layers[l] = append(layers[l], part)
		}
	}
	for _, l := range order {
		c.checkSlices(l.key, layers[l])
	}
	if len(c.Parts) > 0 && len(c.members.evicted()) > 0 { // it may wait for the next plan to see what each part lacks
		for _, p := range c.members {
			p.gang.satisfied = false
		}
	}
}

// checkSlices is for slices that any members of their pod set may form. So it only counts
// the members in each domain: they must need no more slices than the set has. If none was
// running, only a slice that the set is too small to fill may be short.
func (c *gangCheck) checkSlices(key string, parts []*gang.Part) {
	var members roster
	size, unfillable := parts[0].SliceSize, 0
	for _, slice := range parts {
		members = append(members, c.parts[slice]...)
		if len(slice.Members) < size {
			unfillable++
		}
	}
	counts := map[string]int{}
	for _, p := range where(members, func(p *pod) bool { return p.node != nil }) {
		counts[p.node.Labels[key]]++
	}
	needed, short := 0, 0
	for _, n := range counts {
		needed, short = needed+(n+size-1)/size, short+min(n%size, 1)
	}
	innermost := parts[0].Minimum > 0
	if needed <= len(parts) && (short <= unfillable || !innermost || len(members.staying()) > 0) {
		return
	}
	for _, p := range members.placed() {
		c.report(p, p.node.Name, object(GangTopology, "the members of %q do not form slices of %d that each share a %q", c.Key, size, key))
	}
}
