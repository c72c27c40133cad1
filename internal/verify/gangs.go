package verify

import (
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// gangState is what a gang allows one of its members after the plan.
type gangState struct {
	satisfied bool
	ties      []tie // of the gang, and of the parts that the member is in
}

// admits reports whether the member is owed a place on the node. A gang that
// is already split over several domains is owed none until the plan picks one.
func (s *gangState) admits(n *node) bool {
	for _, t := range s.ties {
		if value, ok := n.Labels[t.key]; !ok || len(t.open) > 1 || len(t.open) == 1 && t.open[0] != value {
			return false
		}
	}
	return s.satisfied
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
	deployments, stateful := index(err, "Deployment", true, s.Deployments), index(err, "StatefulSet", true, s.StatefulSets)
	daemons, classes := index(err, "DaemonSet", true, s.DaemonSets), index(err, "PriorityClass", false, s.PriorityClasses)
	nodes := index(err, "Node", false, s.Nodes)
	return gang.Lookup{
		Group:         func(key gang.Key) *gang.Group { return groups[key] },
		ReplicaSet:    func(namespace, name string) *appsv1.ReplicaSet { return sets[keyOf(namespace, name)] },
		Deployment:    func(namespace, name string) *appsv1.Deployment { return deployments[keyOf(namespace, name)] },
		StatefulSet:   func(namespace, name string) *appsv1.StatefulSet { return stateful[keyOf(namespace, name)] },
		DaemonSet:     func(namespace, name string) *appsv1.DaemonSet { return daemons[keyOf(namespace, name)] },
		Job:           func(namespace, name string) *batchv1.Job { return jobs[keyOf(namespace, name)] },
		PriorityClass: func(name string) *schedulingv1.PriorityClass { return classes[global(name)] },
		Node:          func(name string) *v1.Node { return nodes[global(name)] },
	}
}

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

// roster is some members of a gang, none of which is being deleted.
type roster []*pod

func (r roster) placed() roster  { return where(r, func(p *pod) bool { return p.placed }) }
func (r roster) evicted() roster { return where(r, func(p *pod) bool { return p.evicted }) }
func (r roster) staying() roster {
	return where(r, func(p *pod) bool { return p.bound() && !p.evicted })
}

// gain returns how many more of them count after the plan than before.
func (r roster) gain() int { return len(r.placed()) - len(r.evicted()) }

// gangCheck is one gang as package gang finds it before the plan. What the plan does to it
// is worked out here.
type gangCheck struct {
	*Outcome
	*gang.Gang
	members roster
	parts   map[*gang.Part]roster
}

func (o *Outcome) checkGangs() {
	members := map[gang.Key]roster{}
	for _, p := range o.pods {
		if p.DeletionTimestamp != nil {
			continue
		}
		o.checkPreemptible(p)
		if key, ok := gang.KeyOf(p.Pod); ok {
			members[key] = append(members[key], p)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(members), gang.Key.Compare) {
		o.checkGang(key, members[key])
	}
}

func (o *Outcome) checkGang(key gang.Key, members roster) {
	objects, byObject := make([]*v1.Pod, len(members)), map[*v1.Pod]*pod{}
	for i, p := range members {
		objects[i], byObject[p.Pod] = p.Pod, p
	}
	g, err := gang.Resolve(key, objects, o.lookup)
	if g == nil {
		for _, p := range members {
			if err != nil {
				p.gang = &gangState{}
			}
			if err != nil && p.placed {
				o.report(p, p.node.Name, object(GangMinimum, "%v", err))
			}
		}
		o.checkDisruption(key, members, false)
		return
	}
	c := &gangCheck{o, g, members, map[*gang.Part]roster{}}
	for _, part := range g.Parts {
		for _, obj := range part.Members {
			c.parts[part] = append(c.parts[part], byObject[obj])
		}
	}
	short := c.shortfall()
	for _, p := range members {
		p.gang = &gangState{satisfied: short == nil}
		if short != nil && p.placed {
			o.report(p, p.node.Name, short)
		}
	}
	o.checkDisruption(key, members, short != nil && g.Need == 0)
	c.checkTopology(key.String(), members, g.Required, true)
	c.checkParts()
	c.checkMinResources()
}

// shortfall says which minimum the gang misses after the plan, if any.
func (c *gangCheck) shortfall() *objection {
	if got := c.Counted + c.members.gain(); got < c.Minimum {
		return object(GangMinimum, "%q gets %d of the %d members it needs", c.Key, got, c.Minimum)
	}
	for _, task := range slices.Sorted(maps.Keys(c.TaskSpare)) {
		gain := where(c.members, func(p *pod) bool { return gang.TaskOf(p.Pod) == task })
		if short := c.TaskNeed[task] - c.TaskSpare[task] - roster(gain).gain(); short > 0 {
			return object(GangMinimum, "task %q of %q is %d short", task, c.Key, short)
		}
	}
	for _, quorum := range c.Quorums {
		if got := len(where(quorum.Parts, c.whole)); got < quorum.Minimum {
			return object(GangMinimum, "%s of %q gets %d of the %d whole parts it needs", quorum.Name, c.Key, got, quorum.Minimum)
		}
	}
	return nil
}

// checkMinResources wants a starting gang's minResources to have been free, or in
// its own members' hands, before the plan's placements.
func (c *gangCheck) checkMinResources() {
	placed := c.members.placed()
	if len(placed) == 0 || c.Need == 0 {
		return
	}
	wanted := amountsOf(c.MinResources)
	var members []*pod // with those that are being deleted, whose room is about to be free
	if len(wanted) > 0 {
		members = where(c.pods, func(p *pod) bool { key, _ := gang.KeyOf(p.Pod); return key == c.Key })
	}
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
		for _, n := range c.nodes {
			missing = max(0, missing-left(n.allocatable[name], n.pods, holds))
		}
		if missing > 0 {
			c.report(placed[0], placed[0].node.Name, object(GangMinimum, "the cluster lacks the minResources of %q in %q", c.Key, name))
		}
	}
}
