package problem

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// writeRules turns what pods say about pods into counters, rules and costs.
func (c *compiler) writeRules() {
	for _, s := range c.matcher.selectors { // bound pods' terms came in map order
		for _, terms := range [][]*term{s.terms, s.kin} {
			slices.SortFunc(terms, func(a, b *term) int { return cmp.Compare(a.Key, b.Key) })
		}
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
			near, all = append(near, t), append(all, c.matcher.byText[t.Selector])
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
	match := c.keys[class.ID].match
	for _, s := range match.selectors {
		for _, t := range s.terms {
			own := func(o *cluster.Term) bool { return o.Key == t.Key }
			if t.Kind == cluster.RequiredAffinity && slices.ContainsFunc(class.Shape.Terms, own) {
				continue // it must be there already
			}
			kin := match.kinIn(t)
			everyOwners := func(k *term) bool {
				return k.shapes == t.shapes && len(c.state.Owners(k.Term)) == len(c.state.Owners(t.Term))
			}
			if slices.ContainsFunc(kin, everyOwners) {
				continue
			}
			count := Net{Counter: c.owning(t)}
			if kin != nil {
				count.Less = c.owningAny(kin) + 1
			}
			c.feel(class, t.Term, count, model.CauseExistingAntiAffinity)
		}
	}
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
		owned := c.matcher.terms[t.Key]
		if owned.owners > 0 {
			c.join(class, owned.owners-1)
		}
		for _, id := range owned.unions {
			c.join(class, id)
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

// join makes a counter count the pods of a class. It may be told so again, before another class joins.
func (c *compiler) join(class *Class, counter int32) {
	if adders := c.Counters[counter].Adders; len(adders) == 0 || adders[len(adders)-1] != class {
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
