package verify

import (
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// gangState is a gang after the plan.
type gangState struct {
	satisfied bool
	// domains has, for each required topology key, the values that are open to a
	// new member. An empty list leaves every value open.
	domains map[string][]string
}

func newLookup(err *error, s *model.Snapshot) gang.Lookup {
	groups := map[gang.Key]*gang.Group{}
	for _, g := range s.Groups {
		if g == nil {
			*err = errors.New("snapshot has a nil Group")
		} else if old := groups[g.Key()]; old == nil || old.FromJob() {
			groups[g.Key()] = g
		}
	}
	sets, jobs := index(err, "ReplicaSet", true, s.ReplicaSets), index(err, "Job", true, s.Jobs)
	deployments := index(err, "Deployment", true, s.Deployments)
	return gang.Lookup{
		Group:      func(key gang.Key) *gang.Group { return groups[key] },
		ReplicaSet: func(namespace, name string) *appsv1.ReplicaSet { return sets[keyOf(namespace, name)] },
		Deployment: func(namespace, name string) *appsv1.Deployment { return deployments[keyOf(namespace, name)] },
		Job:        func(namespace, name string) *batchv1.Job { return jobs[keyOf(namespace, name)] },
	}
}

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

func (c *cluster) resolve(key gang.Key, members []*pod) (*gang.Gang, error) {
	objects := make([]*v1.Pod, len(members))
	for i, p := range members {
		objects[i] = p.Pod
	}
	return gang.Resolve(key, objects, c.lookup)
}

func (o *Outcome) checkGangs() {
	members := map[gang.Key][]*pod{}
	for _, p := range o.pods {
		if key, ok := gang.KeyOf(p.Pod); ok {
			members[key] = append(members[key], p)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(members), gang.Key.Compare) {
		o.checkGang(key, members[key])
	}
}

func (o *Outcome) checkGang(key gang.Key, members []*pod) {
	g, err := o.resolve(key, where(members, func(p *pod) bool { return !p.evicted }))
	if g == nil && err == nil {
		return
	}
	state := &gangState{}
	for _, p := range members {
		p.gang = state
	}
	placed := where(members, func(p *pod) bool { return p.placed })
	short := shortfall(g, err, placed)
	if state.satisfied = short == nil; !state.satisfied {
		for _, p := range placed {
			o.report(p, p.node.Name, short)
		}
		o.checkGangEvictions(key, members)
	}
	if err == nil {
		o.checkTopology(g, state, members, placed)
		o.checkMinResources(g, members, placed)
	}
}

// shortfall says which minimum the gang misses even with the placed members, if any.
func shortfall(g *gang.Gang, unresolved error, placed []*pod) *objection {
	if unresolved != nil {
		return object(GangMinimum, "%v", unresolved)
	}
	if g.Counted+len(placed) < g.Minimum {
		return object(GangMinimum, "%q gets %d of the %d members it needs", g.Key, g.Counted+len(placed), g.Minimum)
	}
	for _, task := range slices.Sorted(maps.Keys(g.TaskNeed)) {
		if got := len(where(placed, func(p *pod) bool { return gang.TaskOf(p.Pod) == task })); got < g.TaskNeed[task] {
			return object(GangMinimum, "task %q of %q is %d short", task, g.Key, g.TaskNeed[task]-got)
		}
	}
	return nil
}

// checkGangEvictions is for a gang that ends up short. That is the plan's fault
// if the gang was whole before, and some of it is left running.
func (o *Outcome) checkGangEvictions(key gang.Key, members []*pod) {
	evicted := where(members, func(p *pod) bool { return p.evicted })
	staying := where(members, func(p *pod) bool { return p.bound() && !p.evicted && p.DeletionTimestamp == nil })
	if len(evicted) == 0 || len(staying) == 0 {
		return
	}
	if before, err := o.resolve(key, members); err != nil || before == nil || before.Need > 0 {
		return
	}
	for _, p := range evicted {
		o.report(p, p.Spec.NodeName, object(GangEviction, "%q is left short, with %q still running", key, staying[0].key))
	}
}

func (o *Outcome) checkTopology(g *gang.Gang, state *gangState, members, placed []*pod) {
	state.domains = map[string][]string{}
	for _, key := range g.Required {
		var open []string
		for _, p := range where(members, func(p *pod) bool { return p.node != nil && !p.placed }) {
			if value, ok := p.node.Labels[key]; ok {
				open = append(open, value)
			}
		}
		open = slices.Compact(slices.Sorted(slices.Values(open)))
		for _, p := range placed {
			switch value, ok := p.node.Labels[key]; {
			case !ok:
				o.report(p, p.node.Name, object(GangTopology, "the node lacks the label %q, which %q needs", key, g.Key))
			case len(open) > 0 && !slices.Contains(open, value):
				o.report(p, p.node.Name, object(GangTopology, "%q is %q here, but %q is in %q", key, value, g.Key, open))
			default:
				open = []string{value}
			}
		}
		state.domains[key] = open
	}
}

// admits reports whether one more member is owed a place on the node. A gang that
// is already split over several domains is owed none until the plan picks one.
func (s *gangState) admits(n *node) bool {
	for key, open := range s.domains {
		if value, ok := n.Labels[key]; !ok || len(open) > 1 || len(open) == 1 && open[0] != value {
			return false
		}
	}
	return s.satisfied
}

// checkMinResources wants a starting gang's minResources to have been free, or in
// its own members' hands, before the plan's placements.
func (o *Outcome) checkMinResources(g *gang.Gang, members, placed []*pod) {
	if len(placed) == 0 || g.Need == 0 {
		return
	}
	wanted := amountsOf(g.MinResources)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		holds := func(p *pod) int64 {
			switch {
			case !p.bound() || p.evicted:
				return 0
			case name == v1.ResourcePods:
				return 1
			}
			return p.holds[name]
		}
		missing := left(wanted[name], members, holds)
		for _, n := range o.nodes {
			missing = max(0, missing-left(n.allocatable[name], n.pods, holds))
		}
		if missing > 0 {
			o.report(placed[0], placed[0].node.Name, object(GangMinimum, "the cluster lacks the minResources of %q in %q", g.Key, name))
		}
	}
}
