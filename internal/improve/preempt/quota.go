package preempt

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
)

// fewPayers is how many pods of each queue are compared at first, beyond those that would do. With
// all of them, BenchmarkReclaim/quota takes several times as long.
const fewPayers = 32

// Pay evicts until the account allows some pods of a class, or of its gang, that it does not count
// yet. It reports whether it does. It may evict more than is needed, and does not undo a failure.
func (e *Evictor) Pay(c *problem.Class, pods []*cluster.Pod) bool {
	// Each round but the last two evicts a pod, and mostly sees to one limit.
	for choice := fewPayers; !e.Account.Allows(pods); {
		if !c.Preempts || e.ctx.Err() != nil {
			return false
		}
		evicted := false
		payers, relief := e.Account.Payers(pods, e.Running.OnNode)
		for _, pod := range e.leastHarmful(c, payers, relief, choice) {
			if relief(pod) > 0 && e.mayEvict(c, pod) {
				evicted = e.evict(c, pod) || evicted
			}
		}
		if !evicted && choice > fewPayers {
			return false
		} else if !evicted {
			choice = math.MaxInt
		}
	}
	return true
}

// leastHarmful returns, from the ends of some lists, enough pods that the class may evict and a
// choice of more. They are in the order in which to: what is leaving anyway, what is borrowed, the
// lowest priority, what takes no gang with it, and then what goes the furthest without going too far.
func (e *Evictor) leastHarmful(c *problem.Class, lists [][]*cluster.Pod, relief func(*cluster.Pod) float64, choice int) []*cluster.Pod {
	type payer struct {
		*cluster.Pod
		relief          float64
		borrowed, alone bool
	}
	var payers []payer
	for _, pods := range lists {
		for i, total, more := len(pods)-1, 0.0, choice; i >= 0 && more > 0; i-- {
			pod := pods[i]
			if !e.mayEvict(c, pod) || relief(pod) == 0 {
				continue
			}
			g := e.gangOf(pod)
			payers = append(payers, payer{pod, relief(pod), e.Account.Reclaims(c.First, pod), g == nil || !e.short(g, []ledger.Occupant{{Pod: pod}})})
			if total >= 1 {
				more--
			}
			total += relief(pod)
		}
	}
	slices.SortFunc(payers, func(a, b payer) int {
		return cmp.Or(
			model.TrueFirst(a.Terminating, b.Terminating), model.TrueFirst(a.borrowed, b.borrowed), queue.Harm{}.With(a.Pod).Compare(queue.Harm{}.With(b.Pod)),
			model.TrueFirst(a.alone, b.alone), cmp.Compare(min(b.relief, 1), min(a.relief, 1)), cmp.Compare(a.relief, b.relief), queue.Compare(b.Pod, a.Pod),
		)
	})
	pods := make([]*cluster.Pod, len(payers))
	for i, p := range payers {
		pods[i] = p.Pod
	}
	return pods
}

// evict evicts a pod and what must go with it, unless that is not allowed or placements rest on them.
func (e *Evictor) evict(c *problem.Class, pod *cluster.Pod) bool {
	victims, allowed := e.complete(c, []ledger.Occupant{e.Resident(pod)})
	return allowed && e.Try(func() bool {
		e.remove(victims, c)
		return e.bearsLoss(victims)
	})
}

// withinShares reports whether the queues that would lose the victims keep their shares.
func (e *Evictor) withinShares(c *problem.Class, victims []ledger.Occupant) bool {
	if e.Account == nil {
		return true
	}
	pods := make([]*cluster.Pod, len(victims))
	for i, o := range victims {
		pods[i] = o.Pod
	}
	return e.Account.Spares(c.First, pods)
}
