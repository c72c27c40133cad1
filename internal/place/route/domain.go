package route

import (
	"cmp"
	"slices"
	"sort"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/problem"
)

// surplusCost makes a spread bring every domain up to its floor before any goes above.
const surplusCost = 64 * problem.Preference

// lead is the one rule or preference of a class about its own pods that the network
// models per domain. Packing still enforces the others.
type lead struct {
	topology *cluster.Topology
	counter  int32
	rule     *problem.Rule
	soft     *problem.Soft
}

// domain is one domain as a bundle sees it.
type domain struct {
	id          int32
	count, room int64 // pods there, and how many more fit
	steps       []step
}

func (n *network) leadOf(c *problem.Class) lead {
	for _, kind := range []problem.RuleKind{problem.Apart, problem.Even} {
		for i := range c.Wide {
			if r := &c.Wide[i]; r.Self && r.Kind == kind {
				return lead{topology: r.Topology, counter: r.Counter, rule: r}
			}
		}
	}
	for i := range c.WideSoft {
		if s := &c.WideSoft[i]; s.Self && !s.Attracts && n.Style.Serves(c) {
			return lead{topology: s.Topology, counter: s.Counter, soft: s}
		}
	}
	return lead{}
}

// leadCost returns about what the domain arcs charge the next pod in a node's domain.
func (n *network) leadCost(c *problem.Class, lead lead, node int32) int64 {
	if lead.topology == nil {
		return 0
	}
	pods := int64(n.Ledger.Tally(lead.counter).Get(lead.topology.Domain[node]))
	if lead.soft != nil && pods > 0 {
		return pods * n.repulsion(c, lead.topology)
	}
	return pods * surplusCost
}

// survey sorts the bundle's links into the domains of a counter.
func (n *network) survey(b *bundle, counter int32) (domains []domain, of []int) {
	t, index := n.Ledger.Counters[counter].Topology, map[int32]int{-1: -1}
	for _, l := range b.links {
		id := t.Domain[n.Groups.Nodes[l.Group][0]]
		if _, known := index[id]; !known {
			index[id], domains = len(domains), append(domains, domain{id: id, count: int64(n.Ledger.Tally(counter).Get(id))})
		}
		of = append(of, index[id])
		if id >= 0 {
			domains[index[id]].room += int64(l.pods)
		}
	}
	return domains, of
}

// divide sends the bundle's links through domains, whose arcs carry the lead.
func (n *network) divide(b *bundle, lead lead) {
	domains, of := n.survey(b, lead.counter)
	for i := range b.links {
		b.links[i].domain = of[i]
	}
	// level is the count to which the domains must be filled to seat all that fit.
	var room, highest int64
	for _, d := range domains {
		room, highest = room+d.room, max(highest, d.count)
	}
	pods := min(int64(b.pods), room)
	level := int64(sort.Search(int(highest+pods), func(level int) bool {
		var seated int64
		for _, d := range domains {
			seated += min(max(int64(level)-d.count, 0), d.room)
		}
		return seated >= pods
	}))
	steps := []int64{-64, -16, -4, -2, -1, 0, 1, 2, 4, 16, 64, pods}
	if int64(len(domains)) > pods { // few will get more than one
		steps = []int64{-4, -1, 0, 1, pods}
	}
	for i := range domains {
		d := &domains[i]
		upTo := func(count, cost int64) {
			if count > d.count {
				d.steps, d.count = append(d.steps, step{min(count-d.count, pods) * b.biggest, cost}), count
			}
		}
		switch {
		case lead.soft != nil: // steps are finest around the level
			weight := n.repulsion(b.class, lead.topology)
			for _, above := range steps {
				upTo(level+above, weight*((d.count+level+above-1)/2))
			}
		case lead.rule.Kind == problem.Apart:
			upTo(d.count+1, 0)
		default:
			skew := int64(lead.rule.Slack) + 1
			upTo(level-skew, 0)
			upTo(level, surplusCost)
			if len(n.Ledger.Counters[lead.counter].Adders) > 1 { // the others raise the floor too
				upTo(d.count+pods, 2*surplusCost)
			}
		}
	}
	b.domains = domains
}

func repelsItself(s problem.Soft, t *cluster.Topology) bool {
	return s.Self && !s.Attracts && s.Topology == t
}

// repulsion returns what each pod of the class adds to the cost of the next in its domain.
func (n *network) repulsion(c *problem.Class, t *cluster.Topology) (weight int64) {
	for _, s := range c.WideSoft {
		if repelsItself(s, t) {
			weight += s.Weight
		}
	}
	return weight
}

// found picks the one domain for pods that must join each other and of which none runs
// yet, and cuts the bundle's other links. It takes the cheapest that holds them all,
// and of those the one with the most room not yet pledged.
func (n *network) found(b *bundle, r *problem.Rule) {
	domains, of := n.survey(b, r.Counter)
	if len(domains) == 0 {
		return
	}
	chosen, settled := n.founded[r.Counter]
	if !settled {
		type merit struct{ seated, cost, spare int64 }
		merits := make([]merit, len(domains))
		for i, d := range domains {
			merits[i] = merit{seated: min(d.room, int64(b.pods)), cost: maxCost}
		}
		for i, l := range b.links {
			m := &merits[of[i]]
			m.cost = min(m.cost, l.Cost+l.penalty)
			if i == 0 || l.Group != b.links[i-1].Group {
				m.spare += n.room(l.Group) - n.pledged[l.Group]
			}
		}
		best := slices.MinFunc(merits, func(a, b merit) int {
			return cmp.Or(cmp.Compare(b.seated, a.seated), cmp.Compare(a.cost, b.cost), cmp.Compare(b.spare, a.spare))
		})
		chosen = domains[slices.Index(merits, best)].id
		n.founded[r.Counter] = chosen
	}
	b.links = slices.DeleteFunc(b.links, func(l link) bool { return r.Domain[n.Groups.Nodes[l.Group][0]] != chosen })
	if len(b.links) > 0 {
		n.pledged[b.links[0].Group] += b.units
	}
}

func (n *network) room(group int32) (units int64) {
	for _, s := range n.curve(group) {
		units += s.units
	}
	return units
}
