package affinity

import (
	"cmp"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels"
)

// Nodes evaluates node-level rules on a fixed list of nodes, which it knows by
// position. Each part of the index is built on first use. It is safe for
// concurrent use, and the caller owns the bitsets it returns unless stated.
type Nodes struct {
	nodes     []*v1.Node
	labels    *labels.Index
	positions func() map[string]int
	cordoned  func() labels.Bitset
	taints    func() []TaintedNodes
	declaring func() map[string]labels.Bitset
}

// TaintedNodes are the nodes that have one taint.
type TaintedNodes struct {
	Taint v1.Taint      // without the time it was added
	Nodes labels.Bitset // shared, so read-only
}

// NewNodes indexes nodes. They must have distinct names, and must not be nil or
// change while the index is in use.
func NewNodes(nodes []*v1.Node) *Nodes {
	sets := make([]map[string]string, len(nodes))
	for i, node := range nodes {
		sets[i] = node.Labels
	}
	x := &Nodes{nodes: slices.Clone(nodes), labels: labels.NewIndex(sets)}
	x.positions, x.cordoned = sync.OnceValue(x.indexNames), sync.OnceValue(x.indexCordons)
	x.taints, x.declaring = sync.OnceValue(x.indexTaints), sync.OnceValue(x.indexFeatures)
	return x
}

// Labels returns the index of the nodes' labels.
func (x *Nodes) Labels() *labels.Index { return x.labels }

// Position returns the position of the node with this name.
func (x *Nodes) Position(name string) (position int, ok bool) {
	position, ok = x.positions()[name]
	return position, ok
}

// Feasible returns the nodes that pass every hard rule that depends on the node
// alone: cordons, taints, node affinity and declared features. It is empty for a
// pod that needs something unsupported. Free room and other pods are not considered.
func (x *Nodes) Feasible(c *Constraints) labels.Bitset {
	if c.Unsupported != "" {
		return x.none()
	}
	feasible := labels.FullBitset(len(x.nodes))
	feasible.AndNot(x.Cordoned(c.Tolerations))
	feasible.AndNot(x.Lacking(c.Features))
	for _, t := range x.Untolerated(c.Tolerations) {
		if t.Taint.Effect == v1.TaintEffectNoSchedule || t.Taint.Effect == v1.TaintEffectNoExecute {
			feasible.AndNot(t.Nodes)
		}
	}
	for _, s := range c.NodeAffinity {
		feasible.And(x.Select(s))
	}
	return feasible
}

// Select returns the nodes that s matches.
func (x *Nodes) Select(s NodeSelector) labels.Bitset {
	result := x.none()
	for _, t := range s {
		if t.empty() {
			continue
		}
		hits := x.labels.Select(t.Labels)
		for i := range t.Fields {
			x.keepByName(hits, t.Fields[i])
		}
		result.Or(hits)
	}
	return result
}

func (x *Nodes) keepByName(hits labels.Bitset, r labels.Requirement) {
	named := x.none()
	if r.Key != metav1.ObjectNameField || r.Operator != labels.In && r.Operator != labels.NotIn {
		// Only a hand-built term gets here.
		for i := range hits.All() {
			if (NodeTerm{Fields: labels.Selector{r}}).Matches(x.nodes[i]) {
				named.Add(i)
			}
		}
		hits.And(named)
		return
	}
	for _, name := range r.Values {
		if i, ok := x.Position(name); ok {
			named.Add(i)
		}
	}
	if r.Operator == labels.In {
		hits.And(named)
	} else {
		hits.AndNot(named)
	}
}

// Cordoned returns the nodes marked unschedulable, or none if that is tolerated.
func (x *Nodes) Cordoned(tolerations []v1.Toleration) labels.Bitset {
	if tolerated(&v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}, tolerations) {
		return x.none()
	}
	return x.cordoned().Clone()
}

// Untolerated returns each distinct taint, of any effect, that is not tolerated,
// sorted by key, value and effect.
func (x *Nodes) Untolerated(tolerations []v1.Toleration) []TaintedNodes {
	var result []TaintedNodes
	for _, t := range x.taints() {
		if !tolerated(&t.Taint, tolerations) {
			result = append(result, t)
		}
	}
	return result
}

// Lacking returns the nodes that do not declare all of the features.
func (x *Nodes) Lacking(features []string) labels.Bitset {
	lacking := x.none()
	for _, feature := range features {
		without := labels.FullBitset(len(x.nodes))
		if with := x.declaring()[feature]; with != nil {
			without.AndNot(with)
		}
		lacking.Or(without)
	}
	return lacking
}

func (x *Nodes) none() labels.Bitset { return labels.NewBitset(len(x.nodes)) }

func (x *Nodes) indexNames() map[string]int {
	positions := make(map[string]int, len(x.nodes))
	for i, node := range x.nodes {
		positions[node.Name] = i
	}
	return positions
}

func (x *Nodes) indexCordons() labels.Bitset {
	cordoned := x.none()
	for i, node := range x.nodes {
		if node.Spec.Unschedulable {
			cordoned.Add(i)
		}
	}
	return cordoned
}

func (x *Nodes) indexTaints() []TaintedNodes {
	var all []TaintedNodes
	sets := map[v1.Taint]labels.Bitset{}
	for i, node := range x.nodes {
		for _, taint := range node.Spec.Taints {
			taint.TimeAdded = nil
			set := sets[taint]
			if set == nil {
				set = x.none()
				sets[taint], all = set, append(all, TaintedNodes{taint, set})
			}
			set.Add(i)
		}
	}
	slices.SortFunc(all, func(a, b TaintedNodes) int {
		return cmp.Or(cmp.Compare(a.Taint.Key, b.Taint.Key), cmp.Compare(a.Taint.Value, b.Taint.Value), cmp.Compare(a.Taint.Effect, b.Taint.Effect))
	})
	return all
}

func (x *Nodes) indexFeatures() map[string]labels.Bitset {
	sets := map[string]labels.Bitset{}
	for i, node := range x.nodes {
		for _, feature := range node.Status.DeclaredFeatures {
			if sets[feature] == nil {
				sets[feature] = x.none()
			}
			sets[feature].Add(i)
		}
	}
	return sets
}
