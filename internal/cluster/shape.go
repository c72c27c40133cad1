package cluster

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// Shape is a translated pod spec, shared by the pods that have it. For bound pods
// only the footprint and the required node affinity are set. It is immutable.
type Shape struct {
	*affinity.Constraints
	// Key is equal for equal shapes. Pointers may differ, as the cache forgets.
	Key string
	// Takes lists the requests, the pod slot and any bandwidth.
	Takes []affinity.Request
	// Terms are the distinct pod affinity and anti-affinity terms, of every kind.
	Terms []*Term
	// NodeKey is equal for shapes with the same node-level rules.
	NodeKey string
	// DefaultSpread is set if the pod did not state its spread constraints itself.
	DefaultSpread bool
	// Demand is that of one pod.
	Demand Demand

	readsNamespaces bool // by their labels, in some term
}

// Amount returns how much of a resource the shape takes.
func (s *Shape) Amount(name v1.ResourceName) int64 {
	for _, r := range s.Takes {
		if r.Name == name {
			return r.Amount
		}
	}
	return 0
}

func newShape(key, nodeKey string, c *affinity.Constraints) *Shape {
	s := &Shape{Constraints: c, Key: key, NodeKey: nodeKey, Terms: termsOf(c), Demand: demandOf(c)}
	s.Takes = append(append(make([]affinity.Request, 0, len(c.Requests)+1), c.Requests...), affinity.Request{Name: v1.ResourcePods, Amount: 1})
	if c.Bandwidth > 0 {
		s.Takes = append(s.Takes, affinity.Request{Name: Bandwidth, Amount: c.Bandwidth})
	}
	s.readsNamespaces = slices.ContainsFunc(s.Terms, (*Term).ReadsNamespaceLabels)
	return s
}

func appendNodeKey(b []byte, c *affinity.Constraints) []byte {
	for _, s := range c.NodeAffinity {
		b = model.AppendText(b, "a", s.String())
	}
	for _, p := range c.PreferredNodes {
		b = model.AppendText(b, "p", affinity.NodeSelector{p.Term}.String(), strconv.Itoa(int(p.Weight)))
	}
	for _, t := range c.Tolerations {
		b = model.AppendText(b, "t", t.Key, string(t.Operator), t.Value, string(t.Effect))
	}
	return model.AppendText(b, c.Features...)
}

// shapeCache saves translating each replica. The zero value is ready to use.
type shapeCache struct {
	byKey   map[string]*Shape
	bounds  map[*Shape]*Shape // by the shape that a pod had while it was pending
	tickets map[Marks]*Ticket
	key     []byte
	nodeKey string    // of the last shape, which the next is likely to share
	gang    *gang.Key // likewise
	bare    *v1.Pod   // has only the node affinity of the last bound pod that had any
}

func (c *shapeCache) pending(pod *v1.Pod) (*Shape, error) {
	c.key = affinity.AppendKey(append(c.key[:0], 'p'), pod)
	if s := c.byKey[string(c.key)]; s != nil {
		return s, nil
	}
	constraints, err := affinity.Translate(pod)
	if err != nil {
		return nil, err
	}
	return c.add(constraints), nil
}

func (c *shapeCache) bound(pod *v1.Pod) *Shape {
	c.key = affinity.AppendFootprintKey(append(c.key[:0], 'b'), pod)
	bare := c.nodeAffinityOf(pod)
	if bare != nil {
		c.key = affinity.AppendKey(c.key, bare)
	}
	if s := c.byKey[string(c.key)]; s != nil {
		return s
	}
	constraints := &affinity.Constraints{Footprint: *affinity.FootprintOf(pod)}
	if where, err := affinity.Translate(bare); err == nil {
		constraints.NodeAffinity = where.NodeAffinity
	}
	return c.add(constraints)
}

// onceBound is bound for a pod that had some shape while it was pending, and whose status states no resources.
func (c *shapeCache) onceBound(pending *Shape, pod *v1.Pod) *Shape {
	if c.bounds == nil {
		c.bounds = map[*Shape]*Shape{}
	}
	if c.bounds[pending] == nil {
		c.bounds[pending] = c.bound(pod)
	}
	return c.bounds[pending]
}

// nodeAffinityOf returns a pod with only the required node affinity of another, or nil if that
// has none or, like a DaemonSet's pod, names its node.
func (c *shapeCache) nodeAffinityOf(pod *v1.Pod) *v1.Pod {
	var required *v1.NodeSelector
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		required = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	byField := func(t v1.NodeSelectorTerm) bool { return len(t.MatchFields) > 0 }
	if required == nil && len(pod.Spec.NodeSelector) == 0 || required != nil && slices.ContainsFunc(required.NodeSelectorTerms, byField) {
		return nil
	}
	if c.bare == nil {
		c.bare = &v1.Pod{Spec: v1.PodSpec{Affinity: &v1.Affinity{NodeAffinity: &v1.NodeAffinity{}}}}
	}
	c.bare.Spec.NodeSelector, c.bare.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = pod.Spec.NodeSelector, required
	return c.bare
}

func (c *shapeCache) add(constraints *affinity.Constraints) *Shape {
	if c.byKey == nil {
		c.byKey = map[string]*Shape{}
	}
	key := string(c.key)
	if c.key = appendNodeKey(c.key[:0], constraints); string(c.key) != c.nodeKey {
		c.nodeKey = string(c.key)
	}
	s := newShape(key, c.nodeKey, constraints)
	c.byKey[s.Key] = s
	return s
}

// trim forgets everything once most of the shapes must belong to pods that are gone.
func (c *shapeCache) trim(pods int) {
	if len(c.byKey) > 2*pods+64 {
		c.byKey, c.bounds = nil, nil
	}
	if len(c.tickets) > 2*pods+64 {
		c.tickets = nil
	}
}
