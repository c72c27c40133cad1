package queue

import (
	"math"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
)

// Contested reports whether a plan may have to reserve room. Where no bound pod will end, or none
// was created after a pending one, it answers without looking at a node.
func Contested(state *cluster.State) bool {
	if !state.Ending() || state.HasQueues() {
		return state.Ending()
	}
	type kind struct {
		shape    *cluster.Shape
		priority int32
		gang     gang.Key
	}
	var cleared map[kind]*cluster.Pod // the oldest of each that has not been overtaken
	for pod := range state.PendingBeforeEnding() {
		k := kind{shape: pod.Shape, priority: pod.Priority}
		if pod.Gang != nil {
			k.gang = *pod.Gang
		}
		if old := cleared[k]; old != nil && !pod.CreatedAt().Before(old.CreatedAt()) || pod.Hold() != nil {
			continue
		}
		if Overtaken(state, pod) {
			return true
		}
		if cleared == nil {
			cleared = map[kind]*cluster.Pod{}
		}
		cleared[k] = pod
	}
	return false
}

// Overtaken reports whether a node that a pending pod could use runs a pod that overtakes it.
func Overtaken(state *cluster.State, pod *cluster.Pod) bool { return Overtaker(state, pod) != nil }

// Overtaker returns one such pod, or nil.
func Overtaker(state *cluster.State, pod *cluster.Pod) *cluster.Pod {
	if !state.MayEndAfter(pod.CreatedAt()) {
		return nil
	}
	return runningOnItsNodes(state, pod, pod.Created, func(other *cluster.Pod) bool { return Overtakes(other, pod) })
}

// Overtakes reports whether a pod will end, was created after a pending one, and is no higher in priority.
func Overtakes(other, pod *cluster.Pod) bool {
	return other.Ends && other.Priority <= pod.Priority && other.CreatedAt().After(pod.CreatedAt())
}

// runningOnItsNodes returns a pod that will end, runs on a node that a pending pod could use, and
// passes a test that only those created since some second can pass; or else nil.
func runningOnItsNodes(state *cluster.State, pod *cluster.Pod, since int64, test func(*cluster.Pod) bool) *cluster.Pod {
	suits := state.Suits(pod.Shape)
	for node, host := range state.Table().Hosts {
		if !state.MayHostEnding(host, since) || !suits(node) {
			continue
		}
		for _, other := range state.Residents(host) {
			if other.Ends && !other.InGangOf(pod) && test(other) {
				return other
			}
		}
	}
	return nil
}

// MayReserve reports whether room is owed to a pod that waits: it has been overtaken. In a queue
// it must be within the share, and a pod of a queue that is above its own has overtaken it too.
func (o *Order) MayReserve(state *cluster.State, rank int32) bool {
	pod := o.Pods[rank]
	if o.Queues == nil || o.leafOf(pod) == nil {
		return Overtaken(state, pod)
	}
	borrows := func(other *cluster.Pod) bool {
		leaf := o.leafOf(other)
		return leaf != nil && leaf != o.leafOf(pod) && o.start.isAbove(leaf)
	}
	return o.Standings[rank].Entitled && (Overtaken(state, pod) || o.start.anyAbove(nil) && runningOnItsNodes(state, pod, math.MinInt64, borrows) != nil)
}
