package problem

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// gangPull is the weight of a gang's wish for one domain. It outweighs the members'
// other preferences.
const gangPull = 16 * missedCost

// Tie binds some classes to one domain.
type Tie struct {
	*cluster.Topology
	Required bool
	Counter  int32 // counts the pods that have settled the domain
	Classes  map[*Class]bool
	// Absent is how many pods, not created yet, will want the same domain.
	Absent int32
}

// tieGangs writes each gang's topology as rules and costs, which bind the members
// beyond its minimum too, and as ties, by which a domain is chosen for all at once.
func (c *compiler) tieGangs() {
	for _, g := range c.Gangs {
		bound := c.boundMembers(g.Key)
		g.Resides = len(bound) > 0
		c.reserve(g, bound)
		running := staying(bound)
		c.tie(g, g.Classes, running, g.Required, g.Preferred)
		g.Ties = c.Ties(g.Classes) // with those of pod affinity, and without those of parts
		for i := range g.Ties {
			g.Ties[i].Absent = int32(g.Absent)
		}
		c.tieParts(g, running)
	}
}

// tie keeps some classes of a gang with each other, and with some running members. It
// returns a tie without classes for each key.
func (c *compiler) tie(g *Gang, classes []*Class, running []*cluster.Pod, required, preferred []string) (ties []Tie) {
	for i, key := range slices.Concat(required, preferred) {
		tie := Tie{Topology: c.topology(key), Required: i < len(required)}
		settled := running
		if tie.Required {
			var split bool
			settled, split = c.inFullestDomain(running, tie.Topology)
			g.Split = g.Split || split
		}
		tie.Counter, _ = c.counter("gang"+strconv.Itoa(len(c.Counters)), tie.Topology, cluster.Scope{}, slices.Values(settled))
		for _, class := range classes {
			c.join(class, tie.Counter)
			if tie.Required {
				c.require(class, Rule{Kind: Near, Net: Net{Counter: tie.Counter}, Cause: model.CauseGangTopology, Founding: []int32{tie.Counter}})
			} else {
				c.prefer(class, Soft{Net: Net{Counter: tie.Counter}, Weight: gangPull, Attracts: true})
			}
		}
		ties = append(ties, tie)
	}
	return ties
}

// inFullestDomain returns those of the pods that are in the domain with the most of them,
// and reports whether there are others in another.
func (c *compiler) inFullestDomain(pods []*cluster.Pod, t *cluster.Topology) (fullest []*cluster.Pod, split bool) {
	byDomain := map[int32][]*cluster.Pod{}
	for _, pod := range pods {
		if node := c.NodeOf(pod); node >= 0 && t.Domain[node] >= 0 {
			byDomain[t.Domain[node]] = append(byDomain[t.Domain[node]], pod)
		}
	}
	for _, domain := range slices.Sorted(maps.Keys(byDomain)) {
		if len(byDomain[domain]) > len(fullest) {
			fullest = byDomain[domain]
		}
	}
	return fullest, len(byDomain) > 1
}

// Ties finds where some of the classes must, or would like to, be near others of them.
func (p *Problem) Ties(classes []*Class) (ties []Tie) {
	among := make(map[*Class]bool, len(classes))
	for _, class := range classes {
		among[class] = true
	}
	type reading struct {
		Net
		required bool
	}
	tieOf := map[reading]int{} // -1 if the counter counts none of the classes
	find := func(r reading) int {
		t := p.Counters[r.Counter].Topology
		i := slices.IndexFunc(ties, func(tie Tie) bool { return tie.Topology == t && tie.Required == r.required })
		found := -1
		for _, other := range p.Counters[r.Counter].Adders {
			if !among[other] || r.Less > 0 && !r.Counts(other.Adds) {
				continue
			}
			if i < 0 {
				i, ties = len(ties), append(ties, Tie{Topology: t, Required: r.required, Counter: r.Counter, Classes: map[*Class]bool{}})
			}
			found, ties[i].Classes[other] = i, true
		}
		return found
	}
	add := func(class *Class, r reading) {
		if _, known := tieOf[r]; !known {
			tieOf[r] = find(r)
		}
		if i := tieOf[r]; i >= 0 {
			ties[i].Classes[class] = true
		}
	}
	for _, class := range classes {
		for _, r := range class.Rules {
			if r.Kind == Near {
				add(class, reading{r.Net, true})
			}
		}
		for _, s := range class.softs {
			if s.Attracts {
				add(class, reading{s.Net, false})
			}
		}
	}
	sortTies(ties)
	return ties
}

// sortTies puts required ties first, and wider before narrower.
func sortTies(ties []Tie) {
	slices.SortStableFunc(ties, func(a, b Tie) int {
		return cmp.Or(model.TrueFirst(a.Required, b.Required), cmp.Compare(a.Domains, b.Domains))
	})
}
