package problem

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// Preferences weigh as in kube-scheduler's default profile.
const (
	softTaintCost = 3 * Preference
	missedCost    = 2 * Preference

	hookPoint    = missedCost / 100
	maxHookPoint = 10000
)

type nodeSetKey struct {
	rules, hook, more string
	closed            Closed
}

// Closures keep some pods off some nodes.
type Closures struct {
	Masks []rule.Mask
	Of    []Closed // by rank; nil if there are no masks
}

// Closed is a set of masks, by their positions.
type Closed uint16

// verdict is what the caller's hooks say of each node.
type verdict struct {
	masks []rule.Mask
	extra []int64
}

// Verdicts holds the verdicts by the key of the pods that they are about.
type Verdicts map[string]*verdict

// prepareNodes has the table work out, for the first of the pods that differ, what it will be asked.
func (c *compiler) prepareNodes() {
	const most = 256 // well below what it remembers
	for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourcePods} {
		c.Supply(name)
	}
	rules, topologies, last := map[string]bool{}, map[string]bool{}, (*cluster.Shape)(nil)
	prepare := func(key string) {
		if !topologies[key] && len(topologies) < most {
			topologies[key] = true
			c.Topology(key)
		}
	}
	for _, pod := range c.Queue.Pods {
		s := pod.Shape
		if s == nil || s == last {
			continue
		}
		if len(rules) == most || c.ctx.Err() != nil {
			return
		}
		if !rules[s.NodeKey] {
			rules[s.NodeKey] = true
			c.NodeRules(s)
		}
		for _, t := range s.Terms {
			prepare(t.TopologyKey)
		}
		for i := range s.Spread {
			prepare(s.Spread[i].TopologyKey)
		}
		last = s
	}
}

// restrictNodes gives each class its nodes, sharing a set wherever the rules are the same.
func (c *compiler) restrictNodes() {
	for _, class := range c.Classes {
		if c.ctx.Err() != nil {
			return
		}
		source := &c.keys[class.ID].source
		key := nodeSetKey{class.Shape.NodeKey, source.hook, c.beyondNodeRules(class, source), source.closed}
		if c.nodeSets[key] == nil {
			c.nodeSets[key] = c.newNodeSet(class, source)
		}
		class.Nodes = c.nodeSets[key]
	}
}

// beyondNodeRules describes what else newNodeSet reads.
func (c *compiler) beyondNodeRules(class *Class, source *source) string {
	var b []byte
	for _, s := range class.Shape.Spread {
		if !s.Required && !class.Shape.DefaultSpread {
			b = model.AppendText(append(b, 's'), s.TopologyKey)
		}
	}
	for _, need := range source.needs.all() {
		for _, m := range need.Traits().Masks {
			b = fmt.Appendf(b, "m%p%q", m.Nodes, m.Detail) // equal sets share their memory
		}
		for _, p := range need.Traits().Preferred {
			b = fmt.Appendf(b, "p%p %d", p.Nodes, p.Weight)
		}
	}
	return string(b)
}

func (c *compiler) newNodeSet(class *Class, source *source) *NodeSet {
	set := &NodeSet{Base: c.NodeRules(class.Shape)}
	if v := c.askHooks(class, source); v != nil {
		set.Masks, set.Extra = slices.Clone(v.masks), v.extra
	}
	for i, nodes := range set.Base.Preferred {
		set.Charges = append(set.Charges, Charge{Nodes: nodes, Cost: int64(class.Shape.PreferredNodes[i].Weight)})
	}
	for _, need := range source.needs.all() {
		set.Masks = append(set.Masks, need.Traits().Masks...)
		for _, p := range need.Traits().Preferred {
			set.Charges = append(set.Charges, Charge{Nodes: p.Nodes, Cost: int64(p.Weight)})
		}
	}
	for i, mask := range c.Closures.Masks {
		if source.closed>>i&1 == 1 {
			set.Masks = append(set.Masks, mask)
		}
	}
	var weights int64
	for _, charge := range set.Charges {
		weights += charge.Cost
	}
	for i := range set.Charges {
		set.Charges[i].Cost *= missedCost / max(1, weights)
	}
	for _, nodes := range set.Base.SoftTaints {
		set.Charges = append(set.Charges, Charge{nodes, true, softTaintCost})
	}
	for _, s := range class.Shape.Spread {
		if !s.Required && !class.Shape.DefaultSpread { // or a node outside every domain would look like the emptiest
			set.Charges = append(set.Charges, Charge{c.topology(s.TopologyKey).Nodes, false, 2 * missedCost})
		}
	}
	set.Allowed = set.Base.Allowed
	if len(set.Masks) > 0 {
		set.Allowed = set.Allowed.Clone()
		for _, m := range set.Masks {
			set.Allowed.And(m.Nodes)
		}
	}
	set.Size = set.Allowed.Count()
	if len(set.Extra) > 0 {
		set.floor = slices.Min(set.Extra)
	}
	return set
}

// hookKey is equal for the pods that the hooks must treat alike.
func (c *compiler) hookKey(pod *cluster.Pod) string {
	switch {
	case c.Filter == nil && c.Cost == nil:
		return ""
	case c.Key != nil:
		return c.Key(pod.Object)
	}
	b := model.AppendText(model.AppendText(nil, pod.Shape.Key), pod.Namespace)
	for _, set := range []map[string]string{pod.Object.Labels, pod.Object.Annotations} {
		b = binary.AppendUvarint(b, uint64(len(set)))
		for _, key := range slices.Sorted(maps.Keys(set)) {
			b = model.AppendText(model.AppendText(b, key), set[key])
		}
	}
	return string(b)
}

func (c *compiler) askHooks(class *Class, source *source) *verdict {
	if c.Filter == nil && c.Cost == nil || c.Verdicts[source.hook] != nil {
		return c.Verdicts[source.hook]
	}
	v, pod := &verdict{}, class.First.Object
	if c.Filter != nil {
		refused := map[string]labels.Bitset{}
		for n, node := range c.Nodes {
			if err := c.Filter(pod, node); err != nil {
				if refused[err.Error()] == nil {
					refused[err.Error()] = labels.NewBitset(len(c.Nodes))
				}
				refused[err.Error()].Add(n)
			}
		}
		for _, message := range slices.Sorted(maps.Keys(refused)) {
			v.masks = append(v.masks, rule.Mask{Objection: model.Objection{Cause: model.CauseFilterHook, Detail: message}, Nodes: c.Without(refused[message])})
		}
	}
	if c.Cost != nil {
		v.extra = make([]int64, len(c.Nodes))
		for n, node := range c.Nodes {
			v.extra[n] = int64(maxHookPoint+min(max(c.Cost(pod, node), -maxHookPoint), maxHookPoint)) * hookPoint
		}
	}
	c.Verdicts[source.hook] = v
	return v
}

func (c *compiler) topology(key string) *cluster.Topology {
	if c.topologies[key] == nil {
		c.topologies[key] = c.Topology(key)
	}
	return c.topologies[key]
}
