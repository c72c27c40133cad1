package problem

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// writeRules turns what pods say about pods into counters, rules and costs.
func (c *compiler) writeRules() {
	for _, s := range c.matcher.selectors { // bound pods' terms came in map order
		slices.SortFunc(s.terms, func(a, b *term) int { return cmp.Compare(a.Key, b.Key) })
	}
	// Each pass needs the one before it to have seen every class.
	for _, pass := range []func(*Class){c.ownRules, c.othersRules, c.joinCounters} {
		for _, class := range c.Classes {
			if c.ctx.Err() != nil {
				return
			}
			pass(class)
		}
	}
	c.portRules()
	c.interferenceCosts()
	for _, class := range c.Classes {
		c.spreadCosts(class)
	}
}

// counter returns the counter of that key, making it over the bound pods if need be.
// Domains is the number of domains whose lowest count is wanted, or zero.
func (c *compiler) counter(key string, t *cluster.Topology, s cluster.Scope, bound iter.Seq[*cluster.Pod]) (id int32, isNew bool) {
	key = strconv.Quote(t.Key) + key
	if id, ok := c.counters[key]; ok {
		return id, false
	}
	counter := &Counter{Topology: t, Only: s.Nodes, Start: Tally{domains: int32(t.Domains)}}
	if s.Domains > 0 {
		counter.Start.levels = []int32{s.Domains}
	}
	c.counted = c.counted[:0]
	for pod := range bound {
		if node := c.NodeOf(pod); node >= 0 && counter.DomainOf(node) >= 0 {
			c.counted = append(c.counted, pod)
		}
	}
	counter.Bound = slices.Clone(c.counted)
	clear(c.counted)
	counter.Start.reserve(len(counter.Bound))
	for _, pod := range counter.Bound {
		counter.Start.Add(counter.Domain[c.NodeOf(pod)], 1)
	}
	id = int32(len(c.Counters))
	c.Counters, c.counters[key] = append(c.Counters, counter), id
	return id, true
}

// matching returns the counter of the pods that pass a conjunction, among those that some selectors pick.
// No pod may be picked by two of those.
func (c *compiler) matching(among []*selector, test conjunction, t *cluster.Topology) int32 {
	key := []byte("matching")
	for _, list := range [][]*selector{among, test.all, test.none} {
		for _, s := range list {
			key = model.AppendText(key, s.text)
		}
		key = model.AppendText(key, "")
	}
	id, isNew := c.counter(string(key), t, cluster.Scope{}, func(yield func(*cluster.Pod) bool) {
		for _, source := range among {
			for pod := range c.search.Matching(source.PodSelector) {
				picks := func(s *selector) bool {
					return s.Matches(pod.Namespace, c.state.Namespace(pod.Namespace), pod.Object.Labels)
				}
				if test.holds(picks) && !yield(pod) {
					return
				}
			}
		}
	})
	if isNew {
		test.counter = id
		for _, source := range among {
			source.tallies = append(source.tallies, test)
		}
	}
	return id
}

// ownRules writes the rules and preferences that the class states. Preferences keep
// their raw weights until joinCounters.
func (c *compiler) ownRules(class *Class) {
	for i := range class.Shape.Spread {
		s := &class.Shape.Spread[i]
		if id, domains := c.spreading(class, s); s.Required {
			slack := s.MaxSkew
			if s.Self {
				slack--
			}
			c.require(class, Rule{Kind: Even, Net: Net{Counter: id}, Cause: model.CauseTopologySpread, Slack: slack, FromZero: domains < s.MinDomains})
		}
	}
	var near []*cluster.Term
	var all []*selector
	for _, t := range class.Shape.Terms {
		if t.Kind == cluster.RequiredAffinity {
			near, all = append(near, t), append(all, c.matcher.terms[t.Key].selector)
		}
	}
	var counters, founding []int32
	for _, t := range near {
		counters = append(counters, c.matching(all[:1], conjunction{all: all[1:]}, c.topology(t.TopologyKey)))
	}
	if c.keys[class.ID].match.hasAll(all) {
		founding = counters
	}
	for _, id := range counters {
		c.require(class, Rule{Kind: Near, Net: Net{Counter: id}, Cause: model.CausePodAffinity, Founding: founding})
	}
	for _, t := range class.Shape.Terms {
		if t.Kind != cluster.RequiredAffinity {
			c.feel(class, t, c.picking(t), model.CausePodAntiAffinity)
		}
	}
}

func (m *picked) hasAll(all []*selector) bool {
	return !slices.ContainsFunc(all, func(s *selector) bool { return !m.has(s) })
}

// othersRules writes what the terms that pick the class mean to it.
func (c *compiler) othersRules(class *Class) {
	for _, s := range c.keys[class.ID].match.selectors {
		for _, t := range s.terms {
			own := func(o *cluster.Term) bool { return o.Key == t.Key }
			if t.Kind == cluster.RequiredAffinity && slices.ContainsFunc(class.Shape.Terms, own) {
				continue // it must be there already
			}
			kin := c.matcher.terms[t.Sparing(class.First)]
			if kin != nil && kin.shapes == t.shapes && len(c.state.Owners(kin.Term)) == len(c.state.Owners(t.Term)) {
				continue // every owner spares it
			}
			count := Net{Counter: c.owning(t)}
			if kin != nil {
				count.Less = c.owning(kin) + 1
			}
			c.feel(class, t.Term, count, model.CauseExistingAntiAffinity)
		}
	}
}

// picking returns the count of the pods that a term picks. Kin that much of a family spares, such as
// the pods of the infrastructure, are left out of one counter that those terms share, and not counted by each.
func (c *compiler) picking(of *cluster.Term) Net {
	const commonShare = 4
	t, topology := c.matcher.terms[cmp.Or(of.Family, of).Key], c.topology(of.TopologyKey)
	if of.Family == nil {
		if t.picked == 0 {
			t.picked = c.matching([]*selector{t.selector}, conjunction{}, topology) + 1
		}
		return Net{Counter: t.picked - 1}
	}
	var common, own []*selector
	for _, k := range of.Kin {
		if kin := c.matcher.terms[k.Key]; kin.shapes*commonShare > t.shapes {
			common = append(common, kin.selector)
		} else {
			own = append(own, kin.selector)
		}
	}
	count := Net{Counter: c.matching([]*selector{t.selector}, conjunction{none: common}, topology)}
	if own != nil {
		count.Less = c.matching(own, conjunction{}, topology) + 1
	}
	return count
}

// owning returns the counter of the pods that have a term.
func (c *compiler) owning(t *term) int32 {
	if t.owners == 0 {
		id, _ := c.counter("owning"+t.Key, c.topology(t.TopologyKey), cluster.Scope{}, slices.Values(c.state.Owners(t.Term)))
		t.owners = id + 1
	}
	return t.owners - 1
}

// feel makes the class answer to a term through a counter.
func (c *compiler) feel(class *Class, t *cluster.Term, count Net, cause model.Cause) {
	if t.Kind == cluster.RequiredAntiAffinity {
		c.require(class, Rule{Kind: Apart, Net: count, Cause: cause})
	} else if t.Weight != 0 {
		c.prefer(class, Soft{Net: count, Weight: int64(max(t.Weight, -t.Weight)), Attracts: t.Weight > 0})
	}
}

// joinCounters adds the class to the counters that count it, and scales its pod
// preferences so that the heaviest is worth one missed preference.
func (c *compiler) joinCounters(class *Class) {
	match := c.keys[class.ID].match
	for _, s := range match.selectors {
		for _, tally := range s.tallies {
			if tally.holds(match.has) {
				c.join(class, tally.counter)
			}
		}
	}
	for t := range class.Shape.Owned {
		if owners := c.matcher.terms[t.Key].owners; owners > 0 {
			c.join(class, owners-1)
		}
	}
	var heaviest int64
	for _, s := range class.softs {
		heaviest = max(heaviest, s.Weight)
	}
	for i, s := range class.softs {
		class.softs[i].Weight = s.Weight * missedCost / heaviest
	}
}

// relate gives a class relations of its own, to be written.
func (c *compiler) relate(class *Class) {
	if class.Relations == c.unrelated {
		class.Relations = &Relations{}
	}
}

func (c *compiler) require(class *Class, r Rule) {
	counter := c.Counters[r.Counter]
	r.Topology = counter.Topology
	counter.Ordering = counter.Ordering || r.Kind != Apart
	if last := len(counter.Readers) - 1; last < 0 || counter.Readers[last] != class {
		counter.Readers = append(counter.Readers, class)
	}
	c.relate(class)
	if r.Cause == model.CauseHostPort {
		class.Rules = slices.Insert(class.Rules, 0, r)
	} else {
		class.Rules = append(class.Rules, r)
	}
}

func (c *compiler) prefer(class *Class, s Soft) {
	s.Topology = c.Counters[s.Counter].Topology
	c.relate(class)
	class.softs = append(class.softs, s)
}

// join makes a counter count the pods of a class.
func (c *compiler) join(class *Class, counter int32) {
	if !slices.Contains(class.Adds, counter) {
		class.Adds, c.Counters[counter].Adders = append(class.Adds, counter), append(c.Counters[counter].Adders, class)
	}
}

// split sorts a class's finished rules and preferences into the wide and the local.
func (c *Class) split() {
	if len(c.Rules)+len(c.softs) == 0 {
		return
	}
	for i := range c.Rules {
		c.Rules[i].Self = c.Rules[i].Counts(c.Adds)
	}
	for i := range c.softs {
		c.softs[i].Self = c.softs[i].Counts(c.Adds)
	}
	c.Local, c.Wide = divide(c.Rules, func(r Rule) bool { return r.PerNode })
	c.LocalSoft, c.WideSoft = divide(c.softs, func(s Soft) bool { return s.PerNode })
}

// divide returns the items that pass a test, and the others. If that is all of them, it is the list itself.
func divide[T any](all []T, test func(T) bool) (passed, others []T) {
	fails := func(item T) bool { return !test(item) }
	switch {
	case !slices.ContainsFunc(all, fails):
		return all, nil
	case !slices.ContainsFunc(all, test):
		return nil, all
	}
	return slices.DeleteFunc(slices.Clone(all), fails), slices.DeleteFunc(slices.Clone(all), test)
}
