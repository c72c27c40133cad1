package gang

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

// Lookup finds the objects that state minimums. A nil function, or a nil result,
// means that the object is missing.
type Lookup struct {
	Group       func(Key) *Group
	ReplicaSet  func(namespace, name string) *appsv1.ReplicaSet
	Deployment  func(namespace, name string) *appsv1.Deployment
	StatefulSet func(namespace, name string) *appsv1.StatefulSet
	DaemonSet   func(namespace, name string) *appsv1.DaemonSet
	Job         func(namespace, name string) *batchv1.Job

	PriorityClass func(name string) *schedulingv1.PriorityClass
	// Node tells which running members of a Kueue pod set share a slice.
	Node func(name string) *v1.Node
}

// GroupOf returns the group object of the gang with that key, or nil.
func (l Lookup) GroupOf(key Key) *Group {
	switch {
	case l.Group == nil:
		return nil
	case key.Source == Workload:
		return workloadGroup(key, l)
	}
	return l.Group(key)
}

// Gang is what a gang needs in one round of scheduling.
type Gang struct {
	Key     Key
	Minimum int
	// Counted members are bound and unfinished, or have succeeded, and are not being deleted.
	Counted int
	// Need is the fewest candidates that must be placed for any placement to stand. It
	// is at least Minimum - Counted, the sum of TaskNeed, and what the Quorums lack.
	Need int
	// TaskNeed is how many of those must come from each task that is short.
	TaskNeed map[string]int
	// TaskSpare is how many counted members each task with a minimum could lose.
	TaskSpare map[string]int
	// Candidates are the unbound members that may be placed, in the order of
	// [CompareMembers]. They point to the caller's pods.
	Candidates []Member
	// Absent is how many more members are to be created, which it does not wait for.
	Absent int

	// Parts are the sets of members with a minimum or a topology of their own. Each comes
	// after its parent.
	Parts []*Part
	// Quorums say how many of the parts must be whole.
	Quorums []*Quorum

	// Priority and Created are the group's where it has them, and otherwise those
	// of the most urgent and of the oldest member.
	Priority int32
	Created  time.Time
	// NeverPreempts is set if the group forbids evicting for it.
	NeverPreempts bool
	// Queue is the queue that it names, if any.
	Queue string

	// MinResources must be free across the cluster before the gang starts.
	MinResources v1.ResourceList
	// Required and Preferred are sorted, distinct node label keys. The whole gang
	// must, or would like to, share one value of each. No key is in both.
	Required, Preferred []string
}

// Resolve works out what the gang with the given key needs. The members are all the
// pods with that key, in any order and phase. It takes O(n log n) time.
//
// It returns nil, nil if the pods are no gang after all: a basic policy, or a
// percent or size of 0. If there is still some rule for such pods together, such as a
// topology, they are a gang of minimum 1. An error matches [ErrWaiting] or
// [ErrInvalid], and means that no member may be placed.
func Resolve(key Key, members []*v1.Pod, lookup Lookup) (*Gang, error) {
	g, err := resolve(key, inOrder(members), lookup)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", key, err)
	}
	return g, nil
}

func resolve(key Key, members []*v1.Pod, lookup Lookup) (*Gang, error) {
	group, err := findGroup(key, members, lookup)
	if err != nil {
		return nil, err
	}
	g := &Gang{Key: key, Minimum: group.Minimum, Absent: group.absent, Queue: group.Queue, MinResources: group.MinResources.DeepCopy()}
	g.Required, g.Preferred = slices.Clone(group.Required), slices.Clone(group.Preferred)
	g.setRank(group.Group, members, lookup)
	if err := g.divide(group.Group, members, lookup); err != nil {
		return nil, err
	}
	if group.Basic {
		if len(g.Required)+len(g.Preferred)+len(g.Parts)+len(g.Quorums)+len(g.MinResources) == 0 && !g.NeverPreempts {
			return nil, nil
		}
		g.Minimum = 1
	}
	g.count(members, group.succeeded)
	if err := g.countQuorums(); err != nil {
		return nil, err
	}
	ready := g.startable()
	if len(ready) < g.Need {
		return nil, waiting("has %d of the %d members it needs", g.Counted+len(ready), g.Minimum)
	}
	if len(group.TaskMinimums) > 0 && group.taskMinimumsApply() {
		if err := g.countTasks(group.TaskMinimums, members, ready); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// statement is a group, and what the members' controller knows of pods that are not there.
type statement struct {
	*Group
	succeeded int // of which some may have been deleted
	absent    int // still to be created
}

// noGang is the statement of pods that may be placed one by one.
func noGang() statement { return statement{Group: &Group{Basic: true}} }

func findGroup(key Key, members []*v1.Pod, lookup Lookup) (statement, error) {
	switch {
	case key.Source == Percent:
		return percentGroup(members, lookup)
	case key.Name == "":
		return statement{}, invalid("spec.schedulingGroup.podGroupName is empty")
	}
	if err := checkMembers(key.Source, members); err != nil {
		return statement{}, err
	}
	if key.Source != Kueue && key.Source != YuniKorn {
		if group := lookup.GroupOf(key); group != nil {
			return statement{Group: group}, group.validate()
		}
	}
	if len(members) == 0 {
		return statement{}, waiting("no member states the minimum")
	}
	return impliedGroup(key, members, lookup)
}

// checkMembers returns an error if a member that is still to be placed asks its own
// scheduler for something that cannot be evaluated.
func checkMembers(source Source, members []*v1.Pod) error {
	for _, pod := range members {
		var err error
		switch {
		case source == Volcano && !counts(pod):
			err = checkVolcanoMember(pod)
		case source == KAI && !counts(pod):
			err = checkKAIMember(pod)
		}
		if err != nil {
			return fmt.Errorf("pod %q: %w", pod.Name, err)
		}
	}
	return nil
}

// divide finds the gang's parts, and checks every topology key.
func (g *Gang) divide(group *Group, members []*v1.Pod, lookup Lookup) error {
	if err := g.addSubGroups(group, members); err != nil {
		return err
	}
	if err := g.addPodSets(members, lookup); err != nil {
		return err
	}
	for _, part := range g.Parts {
		part.count()
		if err := settleTopology(&part.Required, &part.Preferred); err != nil {
			return fmt.Errorf("%s: %w", part.Name, err)
		}
	}
	return settleTopology(&g.Required, &g.Preferred)
}

// settleTopology makes both lists sorted and distinct, and leaves a key that is in both
// only among the required.
func settleTopology(required, preferred *[]string) error {
	for _, keys := range []*[]string{required, preferred} {
		slices.Sort(*keys)
		*keys = slices.Compact(*keys)
		for _, key := range *keys {
			if len(content.IsLabelKey(key)) > 0 {
				return invalid("topology key %q is not a label key", key)
			}
		}
	}
	*preferred = slices.DeleteFunc(*preferred, func(key string) bool { return slices.Contains(*required, key) })
	return nil
}

func (g *Gang) setRank(group *Group, members []*v1.Pod, lookup Lookup) {
	for i, pod := range members {
		if i == 0 || ownPriority(pod) > g.Priority {
			g.Priority = ownPriority(pod)
		}
		if i == 0 || pod.CreationTimestamp.Time.Before(g.Created) {
			g.Created = pod.CreationTimestamp.Time
		}
	}
	if priority, stated := group.priority(lookup); stated {
		g.Priority = priority
	}
	g.NeverPreempts = group.neverPreempts(lookup)
	if !group.CreationTimestamp.IsZero() {
		g.Created = group.CreationTimestamp.Time
	}
}

// count sorts the members into counted ones and candidates. The controller's record
// of successes stands in for succeeded pods that have since been deleted.
func (g *Gang) count(members []*v1.Pod, recorded int) {
	var succeeded, running int64
	for i, pod := range members {
		switch {
		case pod.Status.Phase == v1.PodSucceeded:
			succeeded++
		case pod.Spec.NodeName != "":
			running++
		case isCandidate(pod):
			if g.Candidates == nil {
				g.Candidates = make([]Member, 0, len(members)-i)
			}
			g.Candidates = append(g.Candidates, Member{pod, TaskOf(pod)})
		}
	}
	g.Counted = int(min(running+max(succeeded, int64(recorded)), math.MaxInt32))
	g.Need = max(0, g.Minimum-g.Counted)
}

func (g *Gang) countTasks(minimums map[string]int, members []*v1.Pod, ready []Member) error {
	counted, candidates := map[string]int{}, map[string]int{}
	for _, pod := range members {
		if counts(pod) {
			counted[TaskOf(pod)]++
		}
	}
	for _, member := range ready {
		candidates[member.Task]++
	}
	g.TaskNeed, g.TaskSpare = map[string]int{}, map[string]int{}
	sum := 0
	for _, task := range slices.Sorted(maps.Keys(minimums)) {
		need := minimums[task] - counted[task]
		if need > candidates[task] {
			return waiting("task %q has %d of the %d members it needs", task, counted[task]+candidates[task], minimums[task])
		}
		if need > 0 {
			g.TaskNeed[task] = need
			sum += need
		}
		if minimums[task] > 0 {
			g.TaskSpare[task] = max(0, -need)
		}
	}
	g.Need = max(g.Need, sum)
	return nil
}

// Admits reports whether placing these candidates, each listed once, would bring
// the gang to every one of its minimums, and start no part with too few.
func (g *Gang) Admits(placed []Member) bool {
	perTask := map[string]int{}
	for _, member := range placed {
		perTask[member.Task]++
	}
	for task, need := range g.TaskNeed {
		if perTask[task] < need {
			return false
		}
	}
	return len(placed) >= g.Need && g.partsAdmit(placed)
}

// Compare is the order in which gangs are admitted: higher priority first, then
// those short of a minimum before satisfied ones, then the older, then by key.
func Compare(a, b *Gang) int {
	return cmp.Or(
		cmp.Compare(b.Priority, a.Priority),
		cmp.Compare(min(b.Need, 1), min(a.Need, 1)),
		a.Created.Compare(b.Created),
		a.Key.Compare(b.Key),
	)
}
