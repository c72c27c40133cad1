package profile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	nodes map[string]*trackedNode
	pods  map[types.NamespacedName]trackedPod // bound, with labels
	hosts map[string]*host                    // by node name, while any of those pods is there

	nodeLabels, podLabels labelTable
}

type trackedNode struct {
	name           string
	labels         []labelID // sorted
	counts         labelCounts
	nodePool       string
	providerID     string
	bootCmdline    string
	hasBootCmdline bool
}

type trackedPod struct {
	host   *host
	labels []labelID
}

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
	now := &trackedNode{name: node.Name, nodePool: node.Labels[NodePoolLabel], providerID: node.Spec.ProviderID}
	now.bootCmdline, now.hasBootCmdline = node.Annotations[BootCmdlineAnnotation]

	t.mu.Lock()
	defer t.mu.Unlock()
	now.labels, _ = t.nodeLabels.addSet(&now.counts, node.Labels)
	slices.Sort(now.labels)
	old := t.nodes[node.Name]
	put(&t.nodes, node.Name, now)
	if old == nil {
		return true
	}
	t.nodeLabels.removeSet(&old.counts, old.labels)
	return !slices.Equal(old.labels, now.labels) || old.providerID != now.providerID ||
		old.bootCmdline != now.bootCmdline || old.hasBootCmdline != now.hasBootCmdline
}

// RemoveNode forgets a node, and reports whether it was known. Pods bound to it
// are remembered until they are removed in their turn.
func (t *Tracker) RemoveNode(name string) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.nodes[name]
	if old != nil {
		t.nodeLabels.removeSet(&old.counts, old.labels)
		drop(&t.nodes, name)
	}
	return old != nil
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
	p.host = t.hosts[node]
	if p.host == nil {
		p.host = &host{name: node}
		put(&t.hosts, node, p.host)
	}
	p.labels, grew = t.podLabels.addSet(&p.host.counts, set)
	return p, grew
}

func (t *Tracker) release(p trackedPod) (shrank bool) {
	if p.host == nil {
		return false
	}
	shrank = t.podLabels.removeSet(&p.host.counts, p.labels)
	if len(p.host.counts) == 0 {
		drop(&t.hosts, p.host.name)
	}
	return shrank
}

// ClearNodes forgets every node, and returns their names, sorted.
func (t *Tracker) ClearNodes() (changed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed = slices.Sorted(maps.Keys(t.nodes))
	t.nodes, t.nodeLabels = nil, labelTable{}
	return changed
}

// ClearPods forgets every pod, and returns the nodes that had pod labels, sorted.
// Call it on ceasing to watch pods.
func (t *Tracker) ClearPods() (changed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed = slices.Sorted(maps.Keys(t.hosts))
	t.pods, t.hosts, t.podLabels = nil, nil, labelTable{}
	return changed
}

// Choose is [Rules.Choose] with the labels recorded for a node and its pods. A
// node that was removed, or that only pods have named, gives [ErrUnknownNode].
func (t *Tracker) Choose(rules *Rules, node string) (Choice, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	n := t.nodes[node]
	if n == nil {
		return Choice{}, fmt.Errorf("%w %q", ErrUnknownNode, node)
	}
	return t.chooser(rules)(n)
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
	choose := t.chooser(rules)
	choices = make([]NodeChoice, 0, len(t.nodes))
	byName := func(a, b *trackedNode) int { return strings.Compare(a.name, b.name) }
	for _, n := range slices.SortedFunc(maps.Values(t.nodes), byName) {
		choice, errNode := choose(n)
		if errNode != nil && err == nil {
			err = fmt.Errorf("node %q: %w", n.name, errNode)
		}
		choices = append(choices, NodeChoice{n.name, choice})
	}
	return choices, err
}

// chooser looks the rules' labels up once, so that a node costs no hashing of labels.
func (t *Tracker) chooser(rules *Rules) func(*trackedNode) (Choice, error) {
	nodeTests, podTests := t.nodeLabels.resolve(rules.nodeTests), t.podLabels.resolve(rules.podTests)
	passed := labels.NewBitset(rules.lastTest + 1)
	return func(n *trackedNode) (Choice, error) {
		clear(passed)
		n.counts.mark(passed, nodeTests)
		if h := t.hosts[n.name]; h != nil {
			h.counts.mark(passed, podTests)
		}
		return rules.choose(passed, n.nodePool)
	}
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// drop deletes key, and lets go of an empty map, since a Go map never shrinks.
func drop[K comparable, V any](m *map[K]V, key K) {
	delete(*m, key)
	if len(*m) == 0 {
		*m = nil
	}
}
