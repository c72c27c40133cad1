package forecast

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

// replica is a pod in the state that a play has brought it to.
type replica struct {
	pod *v1.Pod
	// Both are nil for a rival: a pending pod of a workload that is not played.
	run      *run
	revision *revision
	requests v1.ResourceList

	why  *engine.Why // it is pending or has not started
	node string
	// fault is why the snapshot says that the pod will not become ready, and failing
	// means that its template is the likely cause.
	fault   string
	failing bool

	ready, leaving, gone bool

	// The ReplicaSet controller reads these as well.
	phase    int       // pending 0, unknown 1, running 2
	since    time.Time // of being ready
	cost     int64
	restarts [2]int32 // the most of any container, and of any sidecar
	crowd    int      // the workload's pods on its node, as of the last sort
}

const (
	phaseUnknown = 1
	phaseRunning = 2
)

// newReplica reads a pod's status. A bound pod without conditions, as people write
// them, is running and ready.
func newReplica(pod *v1.Pod, rev *revision, requests v1.ResourceList) replica {
	r := replica{pod: pod, revision: rev, requests: requests, node: pod.Spec.NodeName, leaving: pod.DeletionTimestamp != nil}
	r.ready = r.node != "" && len(pod.Status.Conditions) == 0 && pod.Status.Phase != v1.PodUnknown
	for _, c := range pod.Status.Conditions {
		if c.Type == v1.PodReady && c.Status == v1.ConditionTrue && r.node != "" {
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
		if slices.ContainsFunc(pod.Spec.InitContainers, func(c v1.Container) bool {
			return c.Name == status.Name && c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways
		}) {
			r.restarts[1] = max(r.restarts[1], status.RestartCount)
		}
	}
	return r
}

// starting reports whether a bound pod is yet to run, and so may not have its volumes.
func starting(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodPending && len(pod.Status.Conditions) > 0
}

// diagnose decides whether a pod of the snapshot that is not ready will become so.
func (r *replica) diagnose(now time.Time, patience time.Duration) {
	overdue := patience == 0 || slices.ContainsFunc(r.pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodReady && !c.LastTransitionTime.IsZero() && now.Sub(c.LastTransitionTime.Time) > patience
	})
	if r.node == "" || r.ready && len(r.pod.Status.Conditions) > 0 {
		return
	}
	r.fault = containerFault(r.pod)
	r.failing = r.fault != ""
	switch {
	case r.failing:
		r.ready = false
	case r.ready:
	case overdue:
		r.fault = "it has been unready for longer than a rollout waits"
	case !r.revision.updated && !starting(r.pod):
		r.fault = "it is an old pod that is not ready"
	}
}

// containerFault describes a container that the kubelet cannot start or keep running.
func containerFault(pod *v1.Pod) string {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := c.State.Waiting, c.State.Terminated
		switch {
		case c.Ready:
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			return fmt.Sprintf("its container %q is in %s", c.Name, waiting.Reason)
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("its container %q has exited with %d", c.Name, ended.ExitCode)
		case ended == nil && c.RestartCount > 0:
			return fmt.Sprintf("its container %q has restarted %d times and is not ready", c.Name, c.RestartCount)
		}
	}
	return ""
}

func (r *replica) ref() model.Ref {
	key := model.KeyOf(r.pod)
	return model.Ref{Namespace: key.Namespace, Name: key.Name, UID: r.pod.UID}
}

// view is the replica as the controller of a StatefulSet or DaemonSet sees it.
func (r *replica) view() rollout.Pod {
	return rollout.Pod{Name: r.pod.Name, Updated: r.revision.updated, Available: r.ready, Terminating: r.leaving}
}

// sortForRemoval puts first the replicas that the ReplicaSet controller would delete
// first. onNode counts all the Deployment's pods by node. The controller blurs ages
// and breaks ties by UID. Without luck, ages are exact and ties go by name.
func sortForRemoval(replicas []*replica, onNode map[string]int, luck *luck) {
	for _, r := range replicas {
		r.crowd = onNode[r.node]
	}
	if luck != nil {
		shuffle(luck, replicas)
		slices.SortStableFunc(replicas, lessUseful)
		return
	}
	slices.SortFunc(replicas, func(a, b *replica) int {
		if c := cmp.Or(lessUseful(a, b), cmp.Compare(recency(b.since), recency(a.since))); c != 0 {
			return c
		}
		return cmp.Or(
			slices.Compare(b.restarts[:], a.restarts[:]),
			cmp.Compare(recency(b.pod.CreationTimestamp.Time), recency(a.pod.CreationTimestamp.Time)),
			cmp.Compare(a.pod.Name, b.pod.Name),
		)
	})
}

// RemovalOrder is sortForRemoval for the test that compares it with Kubernetes' own.
func RemovalOrder(pods []*v1.Pod, onNode map[string]int) (sorted []*v1.Pod) {
	var replicas []*replica
	for _, pod := range pods {
		replicas = append(replicas, new(newReplica(pod, nil, nil)))
	}
	sortForRemoval(replicas, onNode, nil)
	for _, r := range replicas {
		sorted = append(sorted, r.pod)
	}
	return sorted
}

func lessUseful(a, b *replica) int {
	return cmp.Or(
		cmp.Compare(min(len(a.node), 1), min(len(b.node), 1)),
		cmp.Compare(a.phase, b.phase),
		cmp.Compare(count(a.ready), count(b.ready)),
		cmp.Compare(a.cost, b.cost),
		cmp.Compare(b.crowd, a.crowd),
	)
}

func count(b bool) int {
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
