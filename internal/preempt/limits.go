package preempt

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	klabels "k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
)

// budgets counts a plan's evictions against the disruption budgets.
type budgets struct {
	byNamespace map[string][]*budget
	covering    map[*cluster.Pod][]*budget
}

type budget struct {
	*policyv1.PodDisruptionBudget
	selector klabels.Selector
	left     int32
}

func newBudgets(objects []*policyv1.PodDisruptionBudget) budgets {
	b := budgets{map[string][]*budget{}, map[*cluster.Pod][]*budget{}}
	for _, object := range objects {
		selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector)
		if err != nil { // whatever it meant to protect is in this namespace
			selector = klabels.Everything()
		}
		namespace := model.KeyOf(object).Namespace
		b.byNamespace[namespace] = append(b.byNamespace[namespace], &budget{object, selector, object.Status.DisruptionsAllowed})
	}
	return b
}

// of returns the budgets that evicting the pod draws on. As for the Eviction API, a
// pod that is terminating, has not started or is already counted draws on none.
func (b *budgets) of(pod *cluster.Pod) []*budget {
	all := b.byNamespace[pod.Namespace]
	if len(all) == 0 || pod.Terminating || pod.Object.Status.Phase == v1.PodPending {
		return nil
	}
	covering, known := b.covering[pod]
	if !known {
		for _, each := range all {
			if _, counted := each.Status.DisruptedPods[pod.Name]; !counted && each.selector.Matches(klabels.Set(pod.Object.Labels)) {
				covering = append(covering, each)
			}
		}
		b.covering[pod] = covering
	}
	return covering
}

func (b *budgets) charge(pod *cluster.Pod, evictions int32) {
	for _, each := range b.of(pod) {
		each.left -= evictions
	}
}

// allowance returns how many more evictions the tightest budget of the pod allows.
func (b *budgets) allowance(pod *cluster.Pod) int32 {
	least := int32(math.MaxInt32)
	for _, each := range b.of(pod) {
		least = min(least, each.left)
	}
	return least
}

func (b *budgets) allow(victims []*cluster.Pod) (ok bool) {
	ok = true
	for _, pod := range victims {
		ok = ok && b.allowance(pod) > 0
		b.charge(pod, 1)
	}
	for _, pod := range victims {
		b.charge(pod, -1)
	}
	return ok
}

func (e *Evictor) gangOf(pod *cluster.Pod) *problem.RunningGang {
	if pod.Gang == nil {
		return nil
	}
	return e.ledger.Running.Gangs[*pod.Gang]
}

// short reports whether the evictions so far, and those of more pods, take members
// from a gang that cannot spare them.
func (e *Evictor) short(g *problem.RunningGang, more []*cluster.Pod) bool {
	lost, byTask := 0, map[string]int{}
	for _, pod := range g.Bound {
		if !e.ledger.Evicted(pod) && !slices.Contains(more, pod) {
			continue
		}
		if lost++; g.Gang == nil || g.Need > 0 || lost > g.Counted-g.Minimum {
			return true
		}
		// New members go by one domain's running members, so those must not be the last to leave it.
		if pending := e.pending[g.Key]; pending != nil && pending.Split {
			return true
		}
		task := gang.TaskOf(pod.Object)
		if spare, limited := g.TaskSpare[task]; limited {
			if byTask[task]++; byTask[task] > spare {
				return true
			}
		}
	}
	return false
}

// Broken reports whether evictions have taken from a gang what its minimum counted on.
func (e *Evictor) Broken(g *problem.Gang) bool {
	running := e.ledger.Running.Gangs[g.Key]
	return running != nil && e.short(running, nil)
}

// complete adds the rest of each gang that the victims would leave short, and reports
// whether the class may evict them all.
func (e *Evictor) complete(c *problem.Class, victims []*cluster.Pod) (all []*cluster.Pod, allowed bool) {
	all = victims
	var seen []*problem.RunningGang
	for _, victim := range victims {
		g := e.gangOf(victim)
		if g == nil || slices.Contains(seen, g) {
			continue
		}
		if seen = append(seen, g); !e.short(g, victims) {
			continue
		}
		if pending := e.pending[*victim.Gang]; pending != nil && slices.ContainsFunc(pending.Classes, e.hasPlaced) {
			return nil, false
		}
		for _, pod := range slices.SortedFunc(slices.Values(g.Bound), cluster.Compare) {
			if e.ledger.Evicted(pod) || slices.Contains(victims, pod) {
				continue
			}
			if !e.mayEvict(c, pod) {
				return nil, false
			}
			all = append(all, pod)
		}
	}
	return all, e.budgets.allow(all)
}
