package cluster

import (
	"crypto/sha256"
	"math"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// Table numbers the nodes in name order and remembers what was worked out about
// them. It lasts until a node changes, is shared by forks, and is safe for
// concurrent use.
type Table struct {
	Nodes []*v1.Node
	Hosts []int32 // by node
	Index *affinity.Nodes
	// Devices are the extended resources that the most nodes offer, in name order.
	Devices []v1.ResourceName

	nodeOf      []int32 // by host, plus one
	allocatable [][]affinity.Request

	capacities memo[v1.ResourceName, []int64]
	supplies   memo[v1.ResourceName, *Supply]
	topologies memo[string, *Topology]
	rules      memo[string, *NodeRules]
	taintMasks map[*uint64]rule.Mask // by the memory of the set that has the taint
	selections memo[string, labels.Bitset]
	scopes     memo[string, Scope]
	perNode    func() *Topology
}

// Table returns the present nodes.
func (s *State) Table() *Table {
	if s.table != nil {
		return s.table
	}
	t := &Table{nodeOf: make([]int32, len(s.hosts))}
	for h := range s.hosts {
		if s.hosts[h].node != nil {
			t.Hosts = append(t.Hosts, int32(h))
		}
	}
	slices.SortFunc(t.Hosts, func(a, b int32) int { return strings.Compare(s.hosts[a].name, s.hosts[b].name) })
	t.Nodes, t.allocatable = make([]*v1.Node, len(t.Hosts)), make([][]affinity.Request, len(t.Hosts))
	for n, h := range t.Hosts {
		t.Nodes[n], t.allocatable[n], t.nodeOf[h] = s.hosts[h].node, s.hosts[h].allocatable, int32(n+1)
	}
	t.Index, t.Devices = affinity.NewNodes(t.Nodes), commonDevices(t.allocatable)
	t.perNode = sync.OnceValue(func() *Topology {
		domain := make([]int32, len(t.Nodes))
		for n := range domain {
			domain[n] = int32(n)
		}
		return newTopology("", domain, len(domain), labels.FullBitset(len(domain)))
	})
	s.table = t
	return t
}

// NodeOf returns the node of a bound pod, or -1 if that node is unknown.
func (t *Table) NodeOf(pod *Pod) int32 {
	if int(pod.host) >= len(t.nodeOf) {
		return -1
	}
	return t.nodeOf[pod.host] - 1
}

// Find returns the node of that name, or -1.
func (t *Table) Find(name string) int32 {
	n, ok := slices.BinarySearchFunc(t.Nodes, name, func(node *v1.Node, name string) int { return strings.Compare(node.Name, name) })
	if !ok {
		return -1
	}
	return int32(n)
}

// Capacity returns each node's allocatable amount of a resource.
func (t *Table) Capacity(name v1.ResourceName) []int64 {
	return t.capacities.get(name, func() []int64 {
		amounts := make([]int64, len(t.Nodes))
		for n, node := range t.Nodes {
			if name == Bandwidth {
				amounts[n] = math.MaxInt64
				if capacity, limited := affinity.BandwidthOf(node); limited {
					amounts[n] = capacity
				}
			} else if i := slices.IndexFunc(t.allocatable[n], func(r affinity.Request) bool { return r.Name == name }); i >= 0 {
				amounts[n] = t.allocatable[n][i].Amount
			}
		}
		return amounts
	})
}

// Topology partitions the nodes by one label.
type Topology struct {
	Key     string
	Domain  []int32 // by node; -1 where the label is missing
	Domains int
	Nodes   labels.Bitset // those that have the label
	PerNode bool          // no two nodes share a domain

	members func() [][]int32 // by domain
	sets    func() []labels.Bitset
}

func newTopology(key string, domain []int32, domains int, nodes labels.Bitset) *Topology {
	t := &Topology{Key: key, Domain: domain, Domains: domains, Nodes: nodes, PerNode: nodes.Count() == domains}
	t.members = sync.OnceValue(func() [][]int32 {
		members := make([][]int32, domains)
		for node := range nodes.All() {
			members[domain[node]] = append(members[domain[node]], int32(node))
		}
		return members
	})
	t.sets = sync.OnceValue(func() (sets []labels.Bitset) {
		for id := range int32(domains) {
			sets = append(sets, t.NodesIn(id))
		}
		return sets
	})
	return t
}

// Sets returns the nodes of each domain of a topology that is not fine. They are read-only.
func (t *Topology) Sets() []labels.Bitset { return t.sets() }

// Fine reports whether the domains are single nodes, or too many to weigh each one for each workload.
func (t *Topology) Fine() bool {
	const fewDomains = 64
	return t.PerNode || t.Domains > fewDomains
}

// Members returns the nodes of a domain, in order. The list is read-only.
func (t *Topology) Members(domain int32) []int32 { return t.members()[domain] }

// NodesIn returns the nodes of some domains.
func (t *Topology) NodesIn(domains ...int32) labels.Bitset {
	nodes := labels.NewBitset(len(t.Domain))
	for _, domain := range domains {
		for _, node := range t.members()[domain] {
			nodes.Add(int(node))
		}
	}
	return nodes
}

// Topology returns the partition by a label key.
func (t *Table) Topology(key string) *Topology {
	return t.topologies.get(key, func() *Topology {
		domain, values := t.Index.Labels().Domains(key)
		nodes := t.Index.Labels().Select(labels.Selector{{Key: key, Operator: labels.Exists}})
		return newTopology(key, domain, len(values), nodes)
	})
}

// PerNode returns the partition in which each node is alone, whatever its labels.
func (t *Table) PerNode() *Topology { return t.perNode() }

// NodeRules is the verdict of a shape's node-level rules. Its sets are read-only.
type NodeRules struct {
	Masks      []rule.Mask     // in the order in which kube-scheduler tests them
	Allowed    labels.Bitset   // by them all
	Selected   labels.Bitset   // by node selector and required node affinity
	Tolerated  labels.Bitset   // without a taint that excludes
	SoftTaints []labels.Bitset // one set for each untolerated PreferNoSchedule taint
	Preferred  []labels.Bitset // by preference
}

// NodeRules evaluates the node-level rules of a shape.
func (t *Table) NodeRules(s *Shape) *NodeRules {
	return t.rules.get(s.NodeKey, func() *NodeRules {
		all := labels.FullBitset(len(t.Nodes))
		r := &NodeRules{Allowed: all.Clone(), Selected: all.Clone(), Tolerated: all.Clone()}
		exclude := func(cause model.Cause, detail string, nodes labels.Bitset) {
			r.Allowed.AndNot(nodes)
			r.Masks = append(r.Masks, rule.Mask{Objection: model.Objection{Cause: cause, Detail: detail}, Nodes: t.Without(nodes)})
		}
		exclude(model.CauseUnschedulable, "", t.Index.Cordoned(s.Tolerations))
		untolerated := t.Index.Untolerated(s.Tolerations)
		r.Masks = slices.Grow(r.Masks, len(untolerated)+2)
		for _, tainted := range untolerated {
			switch taint := tainted.Taint; taint.Effect {
			case v1.TaintEffectPreferNoSchedule:
				r.SoftTaints = append(r.SoftTaints, tainted.Nodes)
			case v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute:
				r.Tolerated.AndNot(tainted.Nodes)
				r.Masks = append(r.Masks, t.taintMask(tainted))
			}
		}
		r.Allowed.And(r.Tolerated)
		for _, selector := range s.NodeAffinity {
			r.Selected.And(t.Index.Select(selector))
		}
		exclude(model.CauseNodeAffinity, "", t.Without(r.Selected))
		exclude(model.CauseNodeFeatures, "", t.Index.Lacking(s.Features))
		for _, p := range s.PreferredNodes {
			r.Preferred = append(r.Preferred, t.Index.Select(affinity.NodeSelector{p.Term}))
		}
		return r
	})
}

// taintMask returns the mask of a taint, which all node rules share. The caller holds their lock.
func (t *Table) taintMask(tainted affinity.TaintedNodes) rule.Mask {
	mask, known := t.taintMasks[&tainted.Nodes[0]]
	if !known {
		detail := "{" + tainted.Taint.Key + ": " + tainted.Taint.Value + "}"
		mask = rule.Mask{Objection: model.Objection{Cause: model.CauseTaint, Detail: detail}, Nodes: t.Without(tainted.Nodes)}
		if t.taintMasks == nil {
			t.taintMasks = map[*uint64]rule.Mask{}
		}
		t.taintMasks[&tainted.Nodes[0]] = mask
	}
	return mask
}

// Without returns all the nodes but some.
func (t *Table) Without(nodes labels.Bitset) labels.Bitset {
	rest := labels.FullBitset(len(t.Nodes))
	rest.AndNot(nodes)
	return rest
}

// Remember returns a read-only set of nodes, evaluating it only if its key is new.
func (t *Table) Remember(key string, evaluate func() labels.Bitset) labels.Bitset {
	return t.selections.get(key, evaluate)
}

// Scope is the nodes over which a spread constraint counts. The set is read-only, and nil for all that have the key.
type Scope struct {
	Nodes   labels.Bitset
	Domains int32
	Digest  [sha256.Size]byte // of the set
}

// Scope returns one, evaluating it only if its key is new. That may ask the table anything else.
func (t *Table) Scope(key string, evaluate func() Scope) Scope { return t.scopes.get(key, evaluate) }

// memoLimit bounds what a table remembers about rules whose pods are long gone.
const memoLimit = 1024

// memo is a cache that starts afresh when it is full.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (m *memo[K, V]) get(key K, compute func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.values[key]
	if !ok {
		if m.values == nil || len(m.values) == memoLimit {
			m.values = map[K]V{}
		}
		value = compute()
		m.values[key] = value
	}
	return value
}
