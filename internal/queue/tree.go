package queue

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// node is a queue in the tree of one plan. The root stands for the cluster. Amounts are by column.
type node struct {
	*gang.Queue
	key      gang.QueueKey
	name     string // for messages
	id       int    // parents come first
	parent   *node
	children []*node
	// realm is the queue, or else the source, within which its room may be reclaimed.
	realm gang.QueueKey
	// hold is why it takes no pods, which may be an ancestor's doing.
	hold *model.Hold
	// flavors lists, for Kueue, those of each resource in its whole cohort.
	flavors map[v1.ResourceName][]string

	guarantee []int64 // unstated where there is none
	limit     []int64
	kept      []int64 // the part of the guarantee that it does not lend
	demand    []int64
	share     []int64
	scarce    []bool
	lowest    int32 // the priority of its running pods
}

// pools reports whether the queue is of a source whose queues add their quotas together, and may
// use no more than that sum.
func (n *node) pools() bool { return n.Source == gang.Kueue || n.key.Kind == "ElasticQuota" }

func (n *node) isTop() bool { return n.parent != nil && n.parent.parent == nil }

func (n *node) isUnder(ancestor *node) bool {
	for ; n != nil; n = n.parent {
		if n == ancestor {
			return true
		}
	}
	return false
}

// tree is the queues of a cluster.
type tree struct {
	nodes   []*node                 // by id
	byKey   map[gang.QueueKey]*node // also those that are not in the tree
	sources map[gang.Source]bool
	quotaOf map[string]*node // by namespace: its ElasticQuota
}

// maxDepth bounds the levels of the tree, each of which every pod is counted at.
const maxDepth = 32

func newTree(queues []*gang.Queue) *tree {
	t := &tree{byKey: make(map[gang.QueueKey]*node, len(queues)), sources: map[gang.Source]bool{}, quotaOf: map[string]*node{}}
	for _, q := range queues {
		n := t.add(q)
		t.sources[q.Source] = t.sources[q.Source] || n.key.Kind != "ResourceFlavor"
		// Of several in one namespace, the plugin keeps the first that it sees.
		if old := t.quotaOf[n.key.Namespace]; n.key.Kind == "ElasticQuota" && (old == nil || cmp.Or(n.CreationTimestamp.Compare(old.CreationTimestamp.Time), n.key.Compare(old.key)) < 0) {
			t.quotaOf[n.key.Namespace] = n
		}
	}
	if key := volcanoKey("default"); t.sources[gang.Volcano] && t.byKey[key] == nil { // Volcano makes it when it starts
		t.imply(key)
	}
	root := &node{Queue: &gang.Queue{}, name: "the cluster"}
	linked := slices.SortedFunc(maps.Values(t.byKey), func(a, b *node) int { return a.key.Compare(b.key) })
	for i := 0; i < len(linked); i++ {
		n := linked[i]
		if n.key.Kind == "LocalQueue" || n.key.Kind == "ResourceFlavor" || n.key.Namespace != "" && t.quotaOf[n.key.Namespace] != n {
			continue
		}
		switch key := t.parentOf(n); {
		case key == gang.QueueKey{}:
			n.parent = root
		case t.byKey[key] == nil && n.pools():
			n.parent = t.imply(key)
			linked = append(linked, n.parent)
		default:
			n.parent = t.byKey[key]
		}
		if n.parent != nil {
			n.parent.children = append(n.parent.children, n)
		}
	}
	t.enter(root, 0)
	return t
}

func volcanoKey(name string) gang.QueueKey {
	return gang.QueueKey{Source: gang.Volcano, Kind: "Queue", Name: name}
}

func (t *tree) add(q *gang.Queue) *node {
	n := &node{Queue: q, key: q.Key(), name: q.Key().String()}
	switch err := q.Validate(); {
	case errors.Is(err, errors.ErrUnsupported):
		n.hold = holdFor(model.Unsupported, "%s: %v", n.name, err)
	case err != nil:
		n.hold = holdFor(model.Invalid, "%s: %v", n.name, err)
	case q.Closed || q.DeletionTimestamp != nil:
		n.hold = holdFor(model.WaitingForQueue, "%s is closed", n.name)
	}
	t.byKey[n.key] = n
	return n
}

// imply adds a queue that needs no object.
func (t *tree) imply(key gang.QueueKey) *node {
	n := &node{Queue: &gang.Queue{Source: key.Source}, key: key, name: key.String()}
	if key.Name == "" {
		n.name = "the pool of ElasticQuotas"
	}
	t.byKey[key] = n
	return n
}

// parentOf returns the key of a queue's parent, or the zero key if it is at the top.
func (t *tree) parentOf(n *node) gang.QueueKey {
	switch root := volcanoKey("root"); {
	case n.key.Namespace != "":
		return gang.QueueKey{Source: n.Source, Kind: n.key.Kind}
	case n.Source == gang.Volcano && cmp.Or(n.Parent, root.Name) == root.Name:
		if n.key != root && t.byKey[root] != nil {
			return root
		}
	case n.Parent != "" && n.Source == gang.Kueue:
		return gang.QueueKey{Source: n.Source, Kind: "Cohort", Name: n.Parent}
	case n.Parent != "":
		return gang.QueueKey{Source: n.Source, Kind: n.key.Kind, Name: n.Parent}
	}
	return gang.QueueKey{}
}

// enter numbers a subtree, and hands down what its queues inherit.
func (t *tree) enter(n *node, depth int) {
	n.id, t.nodes = len(t.nodes), append(t.nodes, n)
	switch {
	case n.isTop() && n.pools():
		n.realm, n.flavors = n.key, map[v1.ResourceName][]string{}
	case n.isTop():
		n.realm = gang.QueueKey{Source: n.Source}
	case n.parent != nil:
		n.realm, n.flavors, n.hold = n.parent.realm, n.parent.flavors, cmp.Or(n.hold, n.parent.hold)
	}
	for name, flavors := range n.Flavors {
		for _, flavor := range flavors {
			if n.flavors != nil && !slices.Contains(n.flavors[name], flavor) {
				n.flavors[name] = append(n.flavors[name], flavor)
			}
		}
	}
	if depth == maxDepth && len(n.children) > 0 {
		n.children, n.hold = nil, holdFor(model.Invalid, "%s has queues below it, past the %d levels that are read", n.name, maxDepth)
	}
	for _, child := range n.children {
		t.enter(child, depth+1)
	}
}

// strayed says why a queue is not in the tree.
func (t *tree) strayed(n *node) *model.Hold {
	seen := map[*node]bool{}
	for at := n; !seen[at]; at = at.parent {
		seen[at] = true
		switch {
		case at.id > 0:
			return at.hold
		case at.parent == nil:
			return holdFor(model.WaitingForQueue, "%s: its parent %v is not found", at.name, t.parentOf(at))
		}
	}
	return holdFor(model.Invalid, "%s: its parents form a cycle", n.name)
}

func holdFor(reason model.Reason, format string, args ...any) *model.Hold {
	return &model.Hold{Reason: reason, Message: fmt.Sprintf(format, args...)}
}
