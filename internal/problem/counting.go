package problem

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// This file makes the counters of the pods that terms pick, and of those that have them.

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

// matching returns the counter of the pods that pass a conjunction, among those that any of some selectors picks.
func (c *compiler) matching(among []*selector, test conjunction, t *cluster.Topology) int32 {
	key := []byte("matching")
	for _, list := range [][]*selector{among, test.all, test.none} {
		for _, s := range list {
			key = model.AppendText(key, s.text)
		}
		key = model.AppendText(key)
	}
	id, isNew := c.counter(string(key), t, cluster.Scope{}, func(yield func(*cluster.Pod) bool) {
		among, test := c.fromFewest(among, test)
		for pod := range union(among, func(s *selector) iter.Seq[*cluster.Pod] { return c.search.Matching(s.PodSelector) }) {
			if test.holds(func(s *selector) bool { return c.picksBound(s, pod) }) && !yield(pod) {
				return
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

// fromFewest restates a conjunction to start from the selector that has the fewest pods to look at.
func (c *compiler) fromFewest(among []*selector, test conjunction) ([]*selector, conjunction) {
	if len(among) > 1 || len(test.all) == 0 {
		return among, test
	}
	all, first, least := slices.Concat(among, test.all), 0, math.MaxInt
	for i, s := range all {
		if size := c.search.Size(s.PodSelector); size < least {
			first, least = i, size
		}
	}
	all[0], all[first] = all[first], all[0]
	return all[:1], conjunction{all: all[1:], none: test.none}
}

func (c *compiler) picksBound(s *selector, pod *cluster.Pod) bool {
	var namespace map[string]string
	if s.NamespaceLabels != nil {
		namespace = c.state.Namespace(pod.Namespace)
	}
	return s.Matches(pod.Namespace, namespace, pod.Object.Labels)
}

// union yields once each of the pods of some sources.
func union[T any](sources []T, podsOf func(T) iter.Seq[*cluster.Pod]) iter.Seq[*cluster.Pod] {
	if len(sources) == 1 {
		return podsOf(sources[0])
	}
	pods := map[*cluster.Pod]bool{}
	for _, source := range sources {
		for pod := range podsOf(source) {
			pods[pod] = true
		}
	}
	return maps.Keys(pods)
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
		count.Less = c.matching(own, conjunction{none: common}, topology) + 1
	}
	return count
}

// owning returns the counter of the pods that have a term.
func (c *compiler) owning(t *term) int32 {
	if t.owners == 0 {
		id, _ := c.counter("owning"+t.Key, c.topology(t.TopologyKey), cluster.Scope{}, c.ownersOf(t))
		t.owners = id + 1
	}
	return t.owners - 1
}

// owningAny returns the counter of the pods that have any of some kin of one family.
func (c *compiler) owningAny(kin []*term) int32 {
	if len(kin) == 1 {
		return c.owning(kin[0])
	}
	key := []byte("any")
	for _, t := range kin {
		key = model.AppendText(key, t.Key)
	}
	id, isNew := c.counter(string(key), c.topology(kin[0].TopologyKey), cluster.Scope{}, func(yield func(*cluster.Pod) bool) {
		union(kin, c.ownersOf)(yield)
	})
	for i := 0; i < len(kin) && isNew; i++ {
		kin[i].unions = append(kin[i].unions, id)
	}
	return id
}

func (c *compiler) ownersOf(t *term) iter.Seq[*cluster.Pod] {
	return slices.Values(c.state.Owners(t.Term))
}
