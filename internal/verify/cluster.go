package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// cluster is a snapshot to which pods can be added.
type cluster struct {
	nodes      []*node // by name
	pods       []*pod  // by namespace and name
	nodeByName map[string]*node
	podByName  map[types.NamespacedName]*pod
	namespaces map[types.NamespacedName]*v1.Namespace
	storage    *storage
	hardware   *hardware
	lookup     gang.Lookup
	queues     *queues
	resolved   map[gang.Key]*gang.Gang

	strangers          []*pod // whose Namespace is missing
	namespaceRepellers []*pod // bound, with anti-affinity that reads the labels of namespaces

	residents []*pod           // on a node, in order of arrival
	labelled  map[label][]*pod // residents by each of their labels
	tallies   map[string]*tally
	repellers map[label][]repeller // by topology domain
	eligibles map[string]*eligible
}

type label struct{ key, value string }

type node struct {
	*v1.Node
	index       int
	allocatable amounts
	pods        []*pod
	victims     []*pod
	nominees    []*pod // also those since placed
}

// domain returns the node's topology domain for a key, if it has one.
func (n *node) domain(key string) (label, bool) {
	value, ok := n.Labels[key]
	return label{key, value}, ok
}

func keyOf(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Name: name}
}

// global is the key of an object that is in no namespace.
func global(name string) types.NamespacedName { return types.NamespacedName{Name: name} }

// index maps objects by name, and leaves the first fault it finds in *err.
func index[T any, P interface {
	*T
	metav1.Object
}](err *error, kind string, namespaced bool, objects []P) map[types.NamespacedName]P {
	byName := make(map[types.NamespacedName]P, len(objects))
	for _, obj := range objects {
		if obj == nil {
			*err = cmp.Or(*err, fmt.Errorf("snapshot has a nil %s", kind))
			continue
		}
		key := global(obj.GetName())
		if namespaced {
			key = keyOf(obj.GetNamespace(), obj.GetName())
		}
		if byName[key] != nil {
			*err = cmp.Or(*err, fmt.Errorf("snapshot has %s %q twice", kind, obj.GetName()))
		}
		byName[key] = obj
	}
	return byName
}

func compareKeys(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func sorted[T any](byName map[types.NamespacedName]T) []T {
	list := make([]T, 0, len(byName))
	for _, key := range slices.SortedFunc(maps.Keys(byName), compareKeys) {
		list = append(list, byName[key])
	}
	return list
}

// newCluster returns a cluster whose nodes are still empty: see settle.
func newCluster(s *model.Snapshot, selectors affinity.SelectorCompiler) (*cluster, error) {
	var err error
	c := &cluster{
		nodeByName: map[string]*node{}, podByName: map[types.NamespacedName]*pod{},
		namespaces: index(&err, "Namespace", false, s.Namespaces), storage: newStorage(&err, s), lookup: newLookup(&err, s),
		hardware: newHardware(&err, s, selectors), labelled: map[label][]*pod{}, tallies: map[string]*tally{},
		repellers: map[label][]repeller{}, eligibles: map[string]*eligible{}, resolved: map[gang.Key]*gang.Gang{},
	}
	for i, obj := range sorted(index(&err, "Node", false, s.Nodes)) {
		allocatable := obj.Status.Allocatable
		if allocatable == nil {
			allocatable = obj.Status.Capacity
		}
		n := &node{Node: obj, index: i, allocatable: amountsOf(allocatable)}
		c.nodes, c.nodeByName[n.Name] = append(c.nodes, n), n
	}
	for _, obj := range sorted(index(&err, "Pod", true, s.Pods)) {
		p := newPod(obj)
		c.adoptPriority(p)
		c.pods, c.podByName[p.key] = append(c.pods, p), p
		if c.namespaces[global(p.key.Namespace)] == nil {
			c.strangers = append(c.strangers, p)
		}
		if p.bound() && slices.ContainsFunc(p.antiAffinity, term.readsNamespaceLabels) {
			c.namespaceRepellers = append(c.namespaceRepellers, p)
		}
	}
	index(&err, "PodDisruptionBudget", true, s.PodDisruptionBudgets)
	c.queues = newQueues(&err, s.Queues, c.nodes)
	c.enqueue()
	return c, err
}

// settle puts the bound pods that were not evicted on their nodes, and notes nominations.
func (c *cluster) settle() {
	c.chargeProvisioning()
	c.settleClaims()
	for _, p := range c.pods {
		if n := c.nodeByName[p.Spec.NodeName]; n != nil && p.bound() && !p.evicted {
			c.add(p, n)
		}
		if n := c.nodeByName[p.Spec.NodeName]; n != nil && p.evicted {
			n.victims = append(n.victims, p)
		}
		if n := c.nodeByName[p.Status.NominatedNodeName]; n != nil && p.unbound() {
			n.nominees = append(n.nominees, p)
		}
	}
}

func (c *cluster) add(p *pod, n *node) {
	p.node = n
	n.pods = append(n.pods, p)
	c.residents = append(c.residents, p)
	for key, value := range p.Labels {
		c.labelled[label{key, value}] = append(c.labelled[label{key, value}], p)
	}
	for _, t := range p.antiAffinity {
		domain, ok := n.domain(t.topologyKey)
		if ok && !slices.ContainsFunc(c.repellers[domain], func(r repeller) bool { return r.id == t.id }) {
			c.repellers[domain] = append(c.repellers[domain], repeller{t, p})
		}
	}
	c.storage.use(p)
}

// namespaceLabels includes the label that every namespace has, listed or not.
func (c *cluster) namespaceLabels(name string) labels.Set {
	var own labels.Set
	if ns := c.namespaces[global(name)]; ns != nil {
		own = ns.Labels
	}
	return labels.Merge(own, labels.Set{v1.LabelMetadataName: name})
}
