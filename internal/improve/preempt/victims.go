package preempt

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
)

// exactVictims is the number of candidates on a node up to which every set of them is tried
// when the greedy sets all break a budget or a gang. Each one more doubles that work, which
// BenchmarkPreempt would show.
const exactVictims = 8

// option finds the least harmful victims that let a pod of the class onto the node.
func (e *Evictor) option(c *problem.Class, node int32) (best option, ok bool) {
	forced, possible := e.blockers(c, node)
	if !possible {
		return option{}, false
	}
	all := e.appendCandidates(append(e.leaving[:0], forced...), c, node)
	e.leaving = all
	if len(all) == 0 || !e.RoomWithout(c, node, all) {
		return option{}, false
	}
	fitsAlone := e.FitsWithout(c, node, all)
	if !fitsAlone && (e.Bystanders(c, all) || !needsCompany(c)) {
		return option{}, false
	}
	candidates := slices.Clone(all[len(forced):])
	e.sortToSpare(c, node, candidates)
	consider := func(leaving []ledger.Occupant) {
		if ok && harmOf(leaving).Compare(best.harm) >= 0 || !e.FitsWithout(c, node, leaving) {
			return
		}
		victims, allowed := e.complete(c, slices.Clone(leaving))
		if o := (option{node, victims, harmOf(victims)}); allowed && len(victims) > 0 && (!ok || o.compare(best) < 0) {
			best, ok = o, true
		}
	}
	with := func(chosen ...ledger.Occupant) []ledger.Occupant { return append(all[:len(forced)], chosen...) }
	consider(forced)
	for _, candidate := range slices.Backward(candidates) {
		consider(with(candidate))
	}
	// Spare the important first; failing that, those that a budget or gang protects.
	if fitsAlone {
		consider(e.Spare(c, node, with(candidates...), len(forced)))
		if slices.ContainsFunc(candidates, func(o ledger.Occupant) bool { return e.exposure(o) < disruption.Unlimited }) {
			slices.SortStableFunc(with(candidates...)[len(forced):], func(a, b ledger.Occupant) int { return cmp.Compare(e.exposure(a), e.exposure(b)) })
			consider(e.Spare(c, node, all, len(forced)))
		}
	}
	if !ok && len(candidates) <= exactVictims && !e.outOfReach(c, node) {
		for set := 1; set < 1<<len(candidates); set++ {
			leaving := with()
			for i, candidate := range candidates {
				if set>>i&1 == 1 {
					leaving = append(leaving, candidate)
				}
			}
			consider(leaving)
		}
	}
	return best, ok && e.FitsWithout(c, node, best.victims)
}

// needsCompany reports whether a class may fit a node that it would not fit with fewer pods on it.
func needsCompany(c *problem.Class) bool {
	return c.Stateful() || slices.ContainsFunc(c.Rules, func(r problem.Rule) bool { return r.Kind == problem.Near })
}

func (e *Evictor) outOfReach(c *problem.Class, node int32) bool {
	_, short := e.ceilingOf(c, node)
	return short
}

// blockers returns the bound pods that repel the class from the node, wherever in the
// domain they are. It reports false if something repels it that cannot be evicted.
func (e *Evictor) blockers(c *problem.Class, node int32) (forced []ledger.Occupant, possible bool) {
	for i := range c.Rules {
		r := &c.Rules[i]
		if e.Holds(r, node) {
			continue
		}
		if r.Domain[node] < 0 {
			return nil, false
		}
		if r.Kind != problem.Apart {
			continue
		}
		count := e.Count(r.Net, r.Domain[node])
		for _, pod := range e.Counted(r.Net, r.Domain[node]) {
			if e.Evicted(pod) {
				continue
			}
			if !e.mayEvict(c, pod) {
				if e.lasts(pod, c) {
					e.block(c, r, node)
				}
				return nil, false
			}
			count, forced = count-1, append(forced, e.Resident(pod))
		}
		if count > 0 { // this plan put the rest there
			e.block(c, r, node)
			return nil, false
		}
	}
	slices.SortFunc(forced, byImportance)
	return slices.Compact(forced), true
}

// appendCandidates appends the pods that the class may evict from the node, unless they are listed.
func (e *Evictor) appendCandidates(pods []ledger.Occupant, c *problem.Class, node int32) []ledger.Occupant {
	listed := pods
	for _, o := range e.residents(node) {
		if !e.isPillar(o) && e.outranks(c, o.Pod) && !slices.Contains(listed, o) && e.allowance(o) > 0 {
			pods = append(pods, o)
		}
	}
	return pods
}

// sortToSpare puts the more harmful first, and the small before the large, so that few are left to evict.
func (e *Evictor) sortToSpare(c *problem.Class, node int32, pods []ledger.Occupant) {
	relief := func(o ledger.Occupant) (share float64) {
		for _, ask := range c.Asks {
			if e.Room(node)[ask.Resource] < ask.Amount {
				share += float64(o.Request[ask.Resource]) / float64(ask.Amount)
			}
		}
		return share
	}
	slices.SortStableFunc(pods, func(a, b ledger.Occupant) int {
		return cmp.Or(queue.Harm{}.With(b.Pod).Compare(queue.Harm{}.With(a.Pod)), cmp.Compare(relief(a), relief(b)))
	})
}

func (e *Evictor) mayEvict(c *problem.Class, pod *cluster.Pod) bool {
	return e.outranks(c, pod) && !e.stays(pod)
}

// outranks is mayEvict for a pod that is known not to stay in any case.
func (e *Evictor) outranks(c *problem.Class, pod *cluster.Pod) bool {
	return e.Account.MayEvict(c.First, e.grounds(c), pod) && !e.Evicted(pod) && (c.Gang == nil || pod.Gang == nil || *pod.Gang != c.Gang.Key)
}

// exposure is how many pods like this one could go before a budget or its gang objects.
func (e *Evictor) exposure(o ledger.Occupant) int32 {
	if g := e.gangOf(o.Pod); g != nil && e.short(g, []ledger.Occupant{o}) {
		return min(e.allowance(o), 1)
	}
	return e.allowance(o)
}

// allowance is that for the budgets alone. The pod must be one of the residents.
func (e *Evictor) allowance(o ledger.Occupant) int32 {
	if e.waived || e.Budgets.Idle() {
		return disruption.Unlimited
	}
	return e.Budgets.Allowance(o.Pod.Object)
}

// withinBudgets reports whether the disruption budgets let all the victims go.
func (e *Evictor) withinBudgets(victims []ledger.Occupant) bool {
	pods := make([]*v1.Pod, len(victims))
	for i, o := range victims {
		pods[i] = o.Pod.Object
	}
	return e.waived || e.Budgets.Allows(pods)
}
