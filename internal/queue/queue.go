// Package queue decides whose turn it is, who outranks whom, and who may evict whom. It hands
// that on as plain data, so that no stage needs to know what a priority is.
//
// A pod's rank is its place in the queue. A tier is a run of ranks, and each pod outranks those
// of the later tiers.
package queue

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/parallel"
)

// Order is the queue of one plan.
type Order struct {
	Pods  []*cluster.Pod // by rank
	Tiers []int32        // by rank; never falling

	// These are nil unless the cluster has queues.
	*Queues
	Standings []Standing // by rank

	starts []int32 // by tier, and then the number of pods

	plain   *Order             // as if there were no queues
	ranks   []int32            // by rank in that: the rank of the next pod that is in no queue
	turns   map[gang.Key]int32 // of the gangs that are in one
	units   []*unit
	keepers map[*cluster.Pod]keeping
}

// Standing returns that of a pod.
func (o *Order) Standing(rank int32) Standing {
	if o.Standings == nil {
		return Standing{}
	}
	return o.Standings[rank]
}

// New queues the pods, and sorts the list in doing so.
func New(pods []*cluster.Pod) *Order {
	Sort(pods)
	o := &Order{Pods: make([]*cluster.Pod, 0, len(pods)), Tiers: make([]int32, 0, len(pods))}
	for _, pod := range pods {
		o.append(pod, false)
	}
	o.starts = append(o.starts, int32(len(pods)))
	return o
}

// append gives a pod the next rank. The pods of a tier have one priority.
func (o *Order) append(pod *cluster.Pod, newTier bool) {
	if rank := len(o.Pods); newTier || rank == 0 || pod.Priority != o.Pods[rank-1].Priority {
		o.starts = append(o.starts, int32(rank))
	}
	o.Pods, o.Tiers = append(o.Pods, pod), append(o.Tiers, int32(len(o.starts)-1))
}

// Span returns the first rank of a tier, and that of the next.
func (o *Order) Span(tier int32) (from, to int32) { return o.starts[tier], o.starts[tier+1] }

// Turn returns the rank of the first pod that a gang comes before. It queues by its priority
// and age, but one that was left half bound is first of its priority.
func (o *Order) Turn(g *gang.Gang) int32 {
	if turn, queued := o.turns[g.Key]; queued {
		return turn
	}
	if o.plain != nil {
		return o.ranks[o.plain.Turn(g)]
	}
	return int32(sort.Search(len(o.Pods), func(rank int) bool {
		pod := o.Pods[rank]
		return pod.Priority < g.Priority || pod.Priority == g.Priority && (halfBound(g) || !pod.Object.CreationTimestamp.Time.Before(g.Created))
	}))
}

// CompareGangs orders gangs that have the same turn.
func CompareGangs(a, b *gang.Gang) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), model.TrueFirst(halfBound(a), halfBound(b)), gang.Compare(a, b))
}

func halfBound(g *gang.Gang) bool { return g.Counted > 0 && g.Need > 0 }

// Compare orders any pods by importance: priority, then age, then namespace and name.
func Compare(a, b *cluster.Pod) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.Created != b.Created:
		return cmp.Compare(a.Created, b.Created)
	case a.CreatedNanos != b.CreatedNanos:
		return cmp.Compare(a.CreatedNanos, b.CreatedNanos)
	case a.Namespace != b.Namespace:
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// Sort sorts by [Compare]. It settles most comparisons on a compact copy, without following a pointer.
func Sort(pods []*cluster.Pod) {
	if slices.IsSortedFunc(pods, Compare) {
		return
	}
	entries, unsorted := make([]model.Keyed[int32], len(pods)), slices.Clone(pods)
	parallel.Ranges(context.Background(), len(pods), parallel.Light, func(from, to int) {
		for i, pod := range pods[from:to] {
			key := uint64(math.MaxInt32-int64(pod.Priority))<<32 | uint64(min(max(pod.Created, 0), math.MaxUint32))
			entries[from+i] = model.Keyed[int32]{Key: key, Item: int32(from + i)}
		}
	})
	entries = model.SortByKey(entries)
	ties := []int{0} // where each run of equal keys starts
	for i, e := range entries {
		pods[i] = unsorted[e.Item]
		if i+1 == len(entries) || entries[i+1].Key != e.Key {
			ties = append(ties, i+1)
		}
	}
	parallel.Ranges(context.Background(), len(pods), parallel.Light, func(from, to int) {
		for run, _ := slices.BinarySearch(ties, from); ties[run] < to; run++ {
			slices.SortFunc(pods[ties[run]:ties[run+1]], Compare)
		}
	})
}

// Might says which pending pods have any running pod that they could evict.
type Might struct {
	above int32 // priority
}

// MightIn returns that for a state. Without preemption, no pod has.
func MightIn(state *cluster.State, preempt bool) Might {
	if !preempt {
		return Might{math.MaxInt32}
	}
	return Might{state.LowestPriority()}
}

// Preempts reports whether the pod is one of them.
func (m Might) Preempts(pod *cluster.Pod) bool {
	policy := pod.Object.Spec.PreemptionPolicy
	return pod.Priority > m.above && (policy == nil || *policy != v1.PreemptNever)
}

// Defers reports whether a pod must leave alone the room that is kept for a nominated one. The
// pods' own priorities count as well as their groups', as they are all that kube-scheduler reads.
func Defers(pod, nominee *cluster.Pod) bool {
	return nominee.Priority >= pod.Priority || nominee.OwnPriority >= pod.OwnPriority
}

// Harm is what evicting some pods costs. The zero value is none.
type Harm struct {
	highest int64 // priority, less the lowest that there is, plus one
	pods    int64
	sum     int64 // of priorities
}

// With returns the harm of one more victim. A pod that is terminating anyway adds none.
func (h Harm) With(victim *cluster.Pod) Harm {
	if victim.Terminating {
		return h
	}
	return Harm{max(h.highest, int64(victim.Priority)-math.MinInt32+1), h.pods + 1, h.sum + int64(victim.Priority)}
}

// Compare ranks by the most important victim, then by their number, then by the sum of their priorities.
func (h Harm) Compare(other Harm) int {
	switch {
	case h.highest != other.highest:
		return cmp.Compare(h.highest, other.highest)
	case h.pods != other.pods:
		return cmp.Compare(h.pods, other.pods)
	}
	return cmp.Compare(h.sum, other.sum)
}

// LeastHarm returns the least harm of so many victims or more, which are not terminating, if the most
// important has one priority and none is below another.
func LeastHarm(victims, lowest, highest int64) Harm {
	return Harm{highest - math.MinInt32 + 1, victims, highest + (victims-1)*lowest}
}

// Plus returns the harm of two sets of victims together.
func (h Harm) Plus(other Harm) Harm {
	return Harm{max(h.highest, other.highest), h.pods + other.pods, h.sum + other.sum}
}
