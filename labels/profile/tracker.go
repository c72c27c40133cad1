package profile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/labels"
)

// BootCmdlineAnnotation holds the kernel arguments that TuneD computed for a node.
const BootCmdlineAnnotation = "tuned.openshift.io/bootcmdline"

// ErrUnknownNode is wrapped by the error for a node that a [Tracker] does not hold.
var ErrUnknownNode = errors.New("unknown node")

// Tracker follows node and pod events, and says which nodes need their profile
// chosen again. Events may come in any order, such as a pod before its node, and
// their cost depends on one object and one node, not on the size of the cluster.
//
// The zero value is empty and ready to use. A Tracker copies what it needs from
// its arguments, and is safe for concurrent use.
type Tracker struct {
	mu    sync.RWMutex
	nodes map[string]trackedNode
	pods  map[types.NamespacedName]trackedPod // bound, with labels
	hosts map[string]*host                    // by node name, while any of those pods is there
	table labelTable
}

type trackedNode struct {
	labels         []label
	providerID     string
	bootCmdline    string
	hasBootCmdline bool
}

type trackedPod struct {
	host   *host
	labels []labelID
}

type label struct{ key, value string }

// host counts the labels of the pods on one node.
type host struct {
	name   string
	counts labelCounts
}

// SetNode records a node. It reports whether the node is new, or differs in its
// labels, provider ID or [BootCmdlineAnnotation].
func (t *Tracker) SetNode(node *v1.Node) (changed bool) {
	if node == nil {
		return false
	}
	now := trackedNode{providerID: node.Spec.ProviderID}
	now.bootCmdline, now.hasBootCmdline = node.Annotations[BootCmdlineAnnotation]

	t.mu.Lock()
	defer t.mu.Unlock()
	old, known := t.nodes[node.Name]
	if known && old.providerID == now.providerID && old.bootCmdline == now.bootCmdline &&
		old.hasBootCmdline == now.hasBootCmdline && sameLabels(old.labels, node.Labels) {
		return false
	}
	now.labels = make([]label, 0, len(node.Labels))
	for key, value := range node.Labels {
		now.labels = append(now.labels, label{key, value})
	}
	put(&t.nodes, node.Name, now)
	return true
}

func sameLabels(list []label, set map[string]string) bool {
	differs := func(l label) bool { return !labels.HasValue(set, l.key, l.value) }
	return len(list) == len(set) && !slices.ContainsFunc(list, differs)
}

// RemoveNode forgets a node, and reports whether it was known. Pods bound to it
// are remembered until they are removed in their turn.
func (t *Tracker) RemoveNode(name string) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, known := t.nodes[name]
	drop(&t.nodes, name)
	return known
}

// SetPod records a pod. It returns the nodes whose set of pod labels changed,
// sorted: two if the name has moved. A second pod with the same labels as one
// already on the node changes nothing, and nor does an unbound pod.
func (t *Tracker) SetPod(pod *v1.Pod) (changed []string) {
	if pod == nil {
		return nil
	}
	return t.replacePod(pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Labels)
}

// RemovePod forgets a pod, if it is known. It returns the pod's node if that
// node's set of pod labels changed.
func (t *Tracker) RemovePod(namespace, name string) (changed []string) {
	return t.replacePod(namespace, name, "", nil)
}

func (t *Tracker) replacePod(namespace, name, node string, set map[string]string) (changed []string) {
	key := types.NamespacedName{Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Name: name}
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.pods[key]
	// Count the new labels before releasing the old, so that one the pod keeps
	// never passes through zero.
	if node == "" || len(set) == 0 {
		drop(&t.pods, key)
	} else {
		now, grew := t.count(node, set)
		put(&t.pods, key, now)
		if grew {
			changed = append(changed, node)
		}
	}
	if t.release(old) {
		changed = append(changed, old.host.name)
	}
	slices.Sort(changed)
	return slices.Compact(changed)
}

func (t *Tracker) count(node string, set map[string]string) (p trackedPod, grew bool) {
	p = trackedPod{t.hosts[node], make([]labelID, 0, len(set))}
	if p.host == nil {
		p.host = &host{name: node}
		put(&t.hosts, node, p.host)
	}
	for key, value := range set {
		id := t.table.intern(podLabel{key: key, value: value})
		p.labels = append(p.labels, id)
		grew = t.table.add(&p.host.counts, id) || grew
	}
	return p, grew
}

func (t *Tracker) release(p trackedPod) (shrank bool) {
	for _, id := range p.labels {
		shrank = t.table.remove(&p.host.counts, id) || shrank
	}
	if shrank && len(p.host.counts) == 0 {
		drop(&t.hosts, p.host.name)
	}
	return shrank
}

// ClearNodes forgets every node, and returns their names, sorted.
func (t *Tracker) ClearNodes() (changed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed, t.nodes = slices.Sorted(maps.Keys(t.nodes)), nil
	return changed
}

// ClearPods forgets every pod, and returns the nodes that had pod labels, sorted.
// Call it on ceasing to watch pods.
func (t *Tracker) ClearPods() (changed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed = slices.Sorted(maps.Keys(t.hosts))
	t.pods, t.hosts, t.table = nil, nil, labelTable{}
	return changed
}

// Choose is [Rules.Choose] with the labels recorded for a node and its pods. A
// node that was removed, or that only pods have named, gives [ErrUnknownNode].
func (t *Tracker) Choose(rules *Rules, node string) (Choice, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if _, known := t.nodes[node]; !known {
		return Choice{}, fmt.Errorf("%w %q", ErrUnknownNode, node)
	}
	return t.choose(rules, t.table.resolve(rules.podTests), node)
}

// NodeChoice is the choice for one node.
type NodeChoice struct {
	Node string `json:"name"`
	Choice
}

// ChooseAll chooses for every node, as is needed when the rules change. The result
// is sorted by node. It is complete even with an error, which wraps [ErrNoRule]
// and names the first of the nodes that were left with the [Fallback] profile.
func (t *Tracker) ChooseAll(rules *Rules) (choices []NodeChoice, err error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	podTests := t.table.resolve(rules.podTests)
	choices = make([]NodeChoice, 0, len(t.nodes))
	for _, node := range slices.Sorted(maps.Keys(t.nodes)) {
		choice, errNode := t.choose(rules, podTests, node)
		if errNode != nil && err == nil {
			err = fmt.Errorf("node %q: %w", node, errNode)
		}
		choices = append(choices, NodeChoice{node, choice})
	}
	return choices, err
}

func (t *Tracker) choose(rules *Rules, podTests []resolvedTest, node string) (Choice, error) {
	s := rules.newSubject()
	for _, l := range t.nodes[node].labels {
		s.addNodeLabel(rules, l.key, l.value)
	}
	if h := t.hosts[node]; h != nil {
		counts := h.counts
		for _, test := range podTests {
			position, found := counts.find(test.label)
			if counts = counts[position:]; found {
				s.passed.Add(test.number)
			}
		}
	}
	return rules.choose(&s)
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// drop deletes key, and lets go of an empty map, since a Go map never shrinks.
func drop[K comparable, V any](m *map[K]V, key K) {
	if delete(*m, key); len(*m) == 0 {
		*m = nil
	}
}
