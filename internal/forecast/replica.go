package forecast

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Replica is a pod of the Deployment, in the state that the forecast has brought it to.
type Replica struct {
	Pod  *v1.Pod
	Node string // empty while pending
	// Requests is what the replica holds while it has a node.
	Requests v1.ResourceList
	// Made is true for a pod that the forecast created, and Withheld while the
	// scheduler has not been told of it.
	Made, Withheld bool

	phase    int // pending 0, unknown 1, running 2
	ready    bool
	since    time.Time // of being ready
	cost     int64
	restarts [2]int32 // the most of any container, and of any sidecar
	crowd    int      // the Deployment's pods on its node, as of the last sort
}

const (
	phaseUnknown = 1
	phaseRunning = 2
)

// NewReplica reads a pod's status. A bound pod without conditions, as people write
// them, is running and ready.
func NewReplica(pod *v1.Pod, requests v1.ResourceList) *Replica {
	r := &Replica{Pod: pod, Node: pod.Spec.NodeName, Requests: requests}
	r.ready = r.Node != "" && len(pod.Status.Conditions) == 0 && pod.Status.Phase != v1.PodUnknown
	for _, c := range pod.Status.Conditions {
		if c.Type == v1.PodReady && c.Status == v1.ConditionTrue && r.Node != "" {
			r.ready, r.since = true, c.LastTransitionTime.Time
		}
	}
	switch {
	case pod.Status.Phase == v1.PodUnknown:
		r.phase = phaseUnknown
	case pod.Status.Phase == v1.PodRunning || r.ready:
		r.phase = phaseRunning
	}
	if text, ok := pod.Annotations[v1.PodDeletionCost]; ok {
		if cost, err := strconv.ParseInt(text, 10, 32); err == nil {
			r.cost = cost
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		r.restarts[0] = max(r.restarts[0], status.RestartCount)
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if c := named(&pod.Spec, status.Name); c != nil && c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways {
			r.restarts[1] = max(r.restarts[1], status.RestartCount)
		}
	}
	return r
}

// Ready reports whether the replica is available.
func (r *Replica) Ready() bool { return r.ready }

// Start makes a replica that has a node running and ready.
func (r *Replica) Start(now time.Time) { r.phase, r.ready, r.since = phaseRunning, true, now }

// SortForRemoval puts first the replicas that the ReplicaSet controller would delete
// first. onNode counts all the Deployment's pods by node. The controller blurs ages
// by the time of day and breaks ties by UID; here ages are exact and ties go by name.
func SortForRemoval(replicas []*Replica, onNode map[string]int) {
	for _, r := range replicas {
		r.crowd = onNode[r.Node]
	}
	slices.SortFunc(replicas, removedFirst)
}

func removedFirst(a, b *Replica) int {
	if c := cmp.Or(
		cmp.Compare(min(len(a.Node), 1), min(len(b.Node), 1)),
		cmp.Compare(a.phase, b.phase),
		cmp.Compare(rank(a.ready), rank(b.ready)),
		cmp.Compare(a.cost, b.cost),
		cmp.Compare(b.crowd, a.crowd),
		cmp.Compare(recency(b.since), recency(a.since)),
	); c != 0 {
		return c
	}
	return cmp.Or(
		slices.Compare(b.restarts[:], a.restarts[:]),
		cmp.Compare(recency(b.Pod.CreationTimestamp.Time), recency(a.Pod.CreationTimestamp.Time)),
		cmp.Compare(a.Pod.Name, b.Pod.Name),
	)
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// recency takes a missing time as the most recent of all, as the controller does.
func recency(t time.Time) int64 {
	if t.IsZero() {
		return math.MaxInt64
	}
	return t.Unix()
}
