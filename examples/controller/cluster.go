package main

import (
	"log/slog"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/flowsched/flowsched"
)

// cluster is what the controller keeps of the watches' events, beside what the scheduler
// does. It is safe for concurrent use.
type cluster struct {
	changed chan struct{} // there has been an event
	claims  listers.PersistentVolumeClaimLister
	volumes listers.PersistentVolumeLister

	mu           sync.RWMutex
	pods         map[types.UID]seenPod
	nodes        map[string]seenNode
	deviceClaims map[types.UID]*resourcev1.ResourceClaim
	clock        uint64 // counts the events that could spoil a placement
}

type seenPod struct {
	*v1.Pod
	since time.Time
}

type seenNode struct {
	*v1.Node
	disturbed uint64 // the clock at the last event that could spoil a placement there
}

func newCluster() *cluster {
	return &cluster{changed: make(chan struct{}, 1), pods: map[types.UID]seenPod{}, nodes: map[string]seenNode{}, deviceClaims: map[types.UID]*resourcev1.ResourceClaim{}, clock: 1}
}

// apply passes an event to the scheduler and to the controller's own view. It holds the view's
// lock for both, so that the view is never behind a plan.
func (c *controller) apply(object metav1.Object, deleted bool) {
	change := c.scheduler.Upsert
	if deleted {
		change = c.scheduler.Delete
	}
	c.cluster.mu.Lock()
	err := change(object)
	switch o := object.(type) {
	case *v1.Node:
		c.cluster.noteNode(o, deleted)
	case *v1.Pod:
		c.cluster.notePod(o, deleted, c.name)
	case *resourcev1.ResourceClaim:
		c.cluster.noteClaim(o, deleted)
	}
	c.cluster.mu.Unlock()
	if err != nil {
		slog.Warn("ignoring an object", "namespace", object.GetNamespace(), "name", object.GetName(), "error", err)
	}
	c.volcano.note(object, deleted)
	select {
	case c.cluster.changed <- struct{}{}:
	default:
	}
}

func (c *cluster) noteNode(node *v1.Node, deleted bool) {
	if deleted {
		delete(c.nodes, node.Name)
		return
	}
	old := c.nodes[node.Name]
	c.nodes[node.Name] = seenNode{node, old.disturbed}
	if !sameTerms(old.Node, node) {
		c.disturb(node.Name)
	}
}

// sameTerms reports whether both versions of a node exist and would take the same pods.
func sameTerms(a, b *v1.Node) bool {
	return a != nil && b != nil && a.UID == b.UID && maps.Equal(a.Labels, b.Labels) &&
		equality.Semantic.DeepEqual(&a.Spec, &b.Spec) && equality.Semantic.DeepEqual(a.Status.Allocatable, b.Status.Allocatable)
}

func (c *cluster) notePod(pod *v1.Pod, deleted bool, schedulerName string) {
	if deleted {
		delete(c.pods, pod.UID)
		return
	}
	old, known := c.pods[pod.UID]
	if !known {
		old = seenPod{&v1.Pod{}, time.Now()}
	}
	c.pods[pod.UID] = seenPod{pod, old.since}
	switch {
	case known && old.Spec.NodeName == "" && pod.Spec.SchedulerName == schedulerName: // our own doing
	case pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != old.Status.NominatedNodeName:
		c.disturb(pod.Status.NominatedNodeName)
	case pod.Spec.NodeName != old.Spec.NodeName || pod.Generation != old.Generation: // bound, or perhaps resized
		c.disturb(pod.Spec.NodeName)
	}
}

func (c *cluster) disturb(name string) {
	if node, ok := c.nodes[name]; ok {
		c.clock++
		c.nodes[name] = seenNode{node.Node, c.clock}
	}
}

// version names the present moment, for [cluster.undisturbed]. It is never 0.
func (c *cluster) version() uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.clock
}

// undisturbed reports whether a node is there, and nobody else has changed it or claimed
// room on it since that version.
func (c *cluster) undisturbed(name string, since uint64) bool {
	node := c.node(name)
	return node.Node != nil && node.disturbed <= since
}

func (c *cluster) node(name string) seenNode {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.nodes[name]
}

// pod returns the last event for a pod. Its Pod is nil if the pod is gone.
func (c *cluster) pod(ref flowsched.PodRef) seenPod {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.pods[ref.UID]
}

// unbound returns the pod if it is still to be bound, and otherwise nil.
func (c *cluster) unbound(ref flowsched.PodRef) *v1.Pod {
	if pod := c.pod(ref).Pod; pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
		return pod
	}
	return nil
}
