package problem

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// spreading returns the counter of a spread constraint, and its number of domains.
func (c *compiler) spreading(class *Class, s *affinity.Spread) (id, domains int32) {
	t, picked := c.topology(s.TopologyKey), c.matcher.byText[s.Pods.String()]
	key := model.AppendText(nil, s.TopologyKey)
	for _, other := range class.Shape.Spread {
		if other.Required == s.Required && !class.Shape.DefaultSpread {
			key = model.AppendText(key, other.TopologyKey)
		}
	}
	narrowed := s.HonorNodeAffinity && len(class.Shape.NodeAffinity) > 0
	if narrowed {
		key = append(key, 'a')
		for _, selector := range class.Shape.NodeAffinity {
			key = model.AppendText(key, selector.String())
		}
	}
	if s.HonorTaints {
		key = model.AppendText(append(key, 't'), class.Shape.NodeKey)
	}
	over := c.Scope(string(key), func() cluster.Scope { return c.newScope(class, s, t) })
	key = append(key[:0], over.Digest[:]...)
	// An empty selector counts no bound pod, but kube-scheduler lets it count the
	// nominated pods of its namespace.
	namespace, empty := class.First.Namespace, s.Self && s.Pods.None
	if empty {
		key = model.AppendText(append(key, 'e'), namespace)
	}
	id, isNew := c.counter("spreading"+string(model.AppendText(key, picked.text)), t, over, func(yield func(*cluster.Pod) bool) {
		for pod := range c.matchingOn(picked, over.Nodes) {
			if !pod.Terminating && !yield(pod) {
				return
			}
		}
	})
	if isNew {
		picked.tallies = append(picked.tallies, conjunction{counter: id})
	}
	if isNew && empty {
		for _, nominee := range slices.Concat(c.Nominees...) {
			if nominee.First.Namespace == namespace {
				c.relate(nominee)
				nominee.WhileNominated = append(nominee.WhileNominated, id)
			}
		}
	}
	return id, over.Domains
}

// matchingOn yields the bound pods that a selector picks, or at least those on some nodes. Nil stands for all.
func (c *compiler) matchingOn(s *selector, nodes labels.Bitset) iter.Seq[*cluster.Pod] {
	const podsPerNode = 32
	if nodes == nil || c.search.Size(s.PodSelector) <= podsPerNode*nodes.Count() {
		return c.search.Matching(s.PodSelector)
	}
	return func(yield func(*cluster.Pod) bool) {
		for node := range nodes.All() {
			for _, pod := range c.state.Residents(c.Hosts[node]) {
				if c.picksBound(s, pod) && !yield(pod) {
					return
				}
			}
		}
	}
}

func (c *compiler) newScope(class *Class, s *affinity.Spread, t *cluster.Topology) cluster.Scope {
	over := cluster.Scope{Nodes: t.Nodes.Clone()}
	for _, other := range class.Shape.Spread {
		if other.Required == s.Required && !class.Shape.DefaultSpread {
			over.Nodes.And(c.topology(other.TopologyKey).Nodes)
		}
	}
	if s.HonorNodeAffinity {
		over.Nodes.And(class.Nodes.Base.Selected)
	}
	if s.HonorTaints {
		over.Nodes.And(class.Nodes.Base.Tolerated)
	}
	if slices.Equal(over.Nodes, t.Nodes) {
		return cluster.Scope{Domains: int32(t.Domains)}
	}
	domains := labels.NewBitset(t.Domains)
	for node := range over.Nodes.All() {
		domains.Add(int(t.Domain[node]))
	}
	words := make([]byte, 0, 8*len(over.Nodes))
	for _, word := range over.Nodes {
		words = binary.LittleEndian.AppendUint64(words, word)
	}
	over.Domains, over.Digest = int32(domains.Count()), sha256.Sum256(words)
	return over
}

// spreadCosts prices ScheduleAnyway so that a domain with twice its even share of the
// pods is as bad as one missed preference. The default spread yields to what the pod states:
// all the replicas in one domain are a quarter as bad.
func (c *compiler) spreadCosts(class *Class) {
	for i := range class.Shape.Spread {
		if s := &class.Shape.Spread[i]; !s.Required {
			id, domains := c.spreading(class, s)
			pods := int64(c.Counters[id].Start.Sum)
			for _, adder := range c.Counters[id].Adders {
				pods += int64(len(adder.Pods))
			}
			weight := missedCost / (2 * (1 + pods/int64(max(1, domains))))
			if class.Shape.DefaultSpread {
				weight = missedCost / (8 * (1 + pods))
			}
			c.prefer(class, Soft{Net: Net{Counter: id}, Weight: max(weight, minSpreadStep)})
		}
	}
}

// minSpreadStep keeps one pod of imbalance dearer than any difference in load.
const minSpreadStep = Preference / 256
