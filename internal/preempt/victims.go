package preempt

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/subset"
)

// exactVictims is the number of candidates on a node up to which every set of them is
// tried when the greedy sets all break a budget or a gang.
const exactVictims = 8

// option finds the least harmful victims that let a pod of the class onto the node.
func (e *Evictor) option(c *problem.Class, node int32) (best option, ok bool) {
	forced, possible := e.blockers(c, node)
	candidates := e.candidates(c, node, forced)
	if !possible || len(forced)+len(candidates) == 0 || !e.roomWithout(c, node, slices.Concat(forced, candidates)) {
		return option{}, false
	}
	works := func(chosen []*cluster.Pod) bool { return e.fitsWithout(c, node, forced, chosen) }
	if len(forced) == 0 && e.bystanders(c, candidates) {
		if e.ledger.Broken(c.Rules, node) != nil {
			return option{}, false
		}
		works = func(chosen []*cluster.Pod) bool { return e.roomWithout(c, node, chosen) }
	}
	consider := func(chosen []*cluster.Pod) {
		victims, allowed := e.complete(c, slices.Concat(forced, chosen))
		if o := (option{node, victims, harmOf(victims)}); allowed && len(victims) > 0 && (!ok || o.compare(best) < 0) {
			best, ok = o, true
		}
	}
	if len(forced) > 0 && works(nil) {
		consider(nil)
	}
	for i := range slices.Backward(candidates) {
		if (!ok || harmOf(candidates[i:i+1]).compare(best.harm) < 0) && works(candidates[i:i+1]) {
			consider(candidates[i : i+1])
		}
	}
	// Spare the important first; failing that, those that a budget or gang protects.
	minimal := func(pods []*cluster.Pod) []*cluster.Pod {
		if !works(pods) {
			return nil
		}
		return subset.Minimal(slices.Clone(pods), works)
	}
	consider(minimal(candidates))
	if slices.ContainsFunc(candidates, e.protected) {
		guarded := slices.Clone(candidates)
		slices.SortStableFunc(guarded, func(a, b *cluster.Pod) int { return cmp.Compare(e.exposure(a), e.exposure(b)) })
		consider(minimal(guarded))
	}
	if !ok && len(candidates) <= exactVictims {
		for set := 1; set < 1<<len(candidates); set++ {
			var chosen []*cluster.Pod
			for i, pod := range candidates {
				if set>>i&1 == 1 {
					chosen = append(chosen, pod)
				}
			}
			if works(chosen) {
				consider(chosen)
			}
		}
	}
	return best, ok && e.fitsWithout(c, node, best.victims, nil)
}

// blockers returns the bound pods that repel the class from the node, wherever in the
// domain they are. It reports false if something repels it that cannot be evicted.
func (e *Evictor) blockers(c *problem.Class, node int32) (forced []*cluster.Pod, possible bool) {
	l := e.ledger
	for i := range c.Rules {
		r := &c.Rules[i]
		if l.Holds(r, node) {
			continue
		}
		if r.Domain[node] < 0 {
			return nil, false
		}
		if r.Kind != problem.Apart {
			continue
		}
		count, pods := l.Tally(r.Counter).Get(r.Domain[node]), l.Counters[r.Counter].Bound
		if r.PerNode {
			pods = e.residents(node)
		}
		for _, pod := range pods {
			if r.Domain[l.NodeOf(pod)] != r.Domain[node] || l.Evicted(pod) || !slices.Contains(l.CountersOf(pod), r.Counter) {
				continue
			}
			if count--; !e.mayEvict(c, pod) {
				return nil, false
			}
			forced = append(forced, pod)
		}
		if count > 0 { // this plan put the rest there
			return nil, false
		}
	}
	slices.SortFunc(forced, cluster.Compare)
	return slices.Compact(forced), true
}

func (e *Evictor) residents(node int32) []*cluster.Pod {
	if e.sorted[node] == nil {
		e.sorted[node] = slices.SortedFunc(slices.Values(e.ledger.Running.OnNode[node]), cluster.Compare)
	}
	return e.sorted[node]
}

// candidates returns the other pods that the class may evict from the node, in the
// order in which to spare them: by priority, and the small before the large, so that
// few are left to evict.
func (e *Evictor) candidates(c *problem.Class, node int32, forced []*cluster.Pod) (pods []*cluster.Pod) {
	l := e.ledger
	for _, pod := range e.residents(node) {
		if e.mayEvict(c, pod) && !slices.Contains(forced, pod) {
			pods = append(pods, pod)
		}
	}
	relief := func(pod *cluster.Pod) (share float64) {
		for _, ask := range c.Asks {
			if l.Room(node)[ask.Resource] < ask.Amount {
				share += float64(pod.Shape.Amount(l.Resources[ask.Resource])) / float64(ask.Amount)
			}
		}
		return share
	}
	slices.SortStableFunc(pods, func(a, b *cluster.Pod) int {
		switch {
		case a.Terminating == b.Terminating:
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(relief(a), relief(b)))
		case a.Terminating:
			return 1
		}
		return -1
	})
	return pods
}

func (e *Evictor) mayEvict(c *problem.Class, pod *cluster.Pod) bool {
	l := e.ledger
	if pod.Priority >= c.Priority || disruption.Futile(pod.Object) {
		return false
	}
	// Where what is free was clamped, what an eviction frees is unknown.
	if node := int(l.NodeOf(pod)); node >= 0 && slices.Min(l.Free[node*len(l.Resources):][:len(l.Resources)]) == problem.MinFree {
		return false
	}
	return !l.Evicted(pod) && !l.Running.Protects(pod) && (c.Gang == nil || pod.Gang == nil || *pod.Gang != c.Gang.Key)
}

func (e *Evictor) protected(pod *cluster.Pod) bool { return e.exposure(pod) < math.MaxInt32 }

// exposure is how many pods like this one could go before a budget or its gang objects.
func (e *Evictor) exposure(pod *cluster.Pod) int32 {
	if g := e.gangOf(pod); g != nil && e.short(g, []*cluster.Pod{pod}) {
		return min(e.budgets.allowance(pod), 1)
	}
	return e.budgets.allowance(pod)
}

// roomWithout reports whether the node has the resources without those of the pods that are on it.
func (e *Evictor) roomWithout(c *problem.Class, node int32, pods ...[]*cluster.Pod) bool {
	l := e.ledger
	for _, ask := range c.Asks {
		free, name := l.Room(node)[ask.Resource], l.Resources[ask.Resource]
		for _, list := range pods {
			for _, pod := range list {
				if free < ask.Amount && l.NodeOf(pod) == node {
					free += pod.Shape.Amount(name)
				}
			}
		}
		if free < ask.Amount {
			return false
		}
	}
	return true
}

// bystanders reports whether the pods matter to the class only by the room that they take.
func (e *Evictor) bystanders(c *problem.Class, pods []*cluster.Pod) bool {
	counted := func(pod *cluster.Pod) bool { return c.Reads(e.ledger.CountersOf(pod)) }
	return e.ledger.RulesDecide(c) && (len(c.Rules) == 0 || !slices.ContainsFunc(pods, counted))
}

func (e *Evictor) fitsWithout(c *problem.Class, node int32, forced, chosen []*cluster.Pod) bool {
	l := e.ledger
	if !e.roomWithout(c, node, forced, chosen) {
		return false
	}
	if e.bystanders(c, forced) && e.bystanders(c, chosen) {
		return l.Broken(c.Rules, node) == nil
	}
	victims := slices.Concat(forced, chosen)
	for _, pod := range victims {
		l.Evict(pod, c)
	}
	fits := l.Fits(c, node)
	for _, pod := range slices.Backward(victims) {
		l.Restore(pod)
	}
	return fits
}
