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
	"k8s.io/apimachinery/pkg/api/validate/content"
)

// Lookup finds the objects that state minimums. A nil function, or a nil result,
// means that the object is missing.
type Lookup struct {
	Group      func(Key) *Group
	ReplicaSet func(namespace, name string) *appsv1.ReplicaSet
	Deployment func(namespace, name string) *appsv1.Deployment
	Job        func(namespace, name string) *batchv1.Job
}

// Gang is what a gang needs in one round of scheduling.
type Gang struct {
	Key     Key
	Minimum int
	// Counted members are bound and unfinished, or have succeeded.
	Counted int
	// Need is how many candidates must be placed for any placement to stand. It is
	// at least Minimum - Counted and at least the sum of TaskNeed.
	Need int
	// TaskNeed is how many of those must come from each task that is short.
	TaskNeed map[string]int
	// TaskSpare is how many counted members each task with a minimum could lose.
	TaskSpare map[string]int
	// Candidates are the unbound members that may be placed, in the order of
	// [CompareMembers]. They point to the caller's pods.
	Candidates []Member

	// Priority and Created are the group's where it has them, and otherwise those
	// of the most urgent and of the oldest member.
	Priority int32
	Created  time.Time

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
// percent or size of 0. If such pods must or would share a topology domain, they are
// a gang of minimum 1. An error matches [ErrWaiting] or [ErrInvalid], and means
// that no member may be placed.
func Resolve(key Key, members []*v1.Pod, lookup Lookup) (*Gang, error) {
	g, err := resolve(key, inOrder(members), lookup)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", key, err)
	}
	return g, nil
}

func resolve(key Key, members []*v1.Pod, lookup Lookup) (*Gang, error) {
	group, succeeded, err := findGroup(key, members, lookup)
	if err != nil {
		return nil, err
	}
	g := &Gang{Key: key, Minimum: group.Minimum, MinResources: group.MinResources.DeepCopy()}
	if err := g.setTopology(group, members); err != nil {
		return nil, err
	}
	if group.Basic {
		if len(g.Required)+len(g.Preferred) == 0 {
			return nil, nil
		}
		g.Minimum = 1
	}
	g.setRank(group, members)
	g.count(members, succeeded)
	if have := len(g.Candidates); have < g.Need {
		return nil, waiting("has %d of the %d members it needs", g.Counted+have, g.Minimum)
	}
	if len(group.TaskMinimums) > 0 && group.taskMinimumsApply() {
		if err := g.countTasks(group.TaskMinimums, members); err != nil {
			return nil, err
		}
	}
	return g, nil
}

func findGroup(key Key, members []*v1.Pod, lookup Lookup) (group *Group, succeeded int, err error) {
	switch {
	case key.Source == Percent:
		return percentGroup(key, members, lookup)
	case key.Source == Kueue:
		group, err = kueueGroup(members)
		return group, 0, err
	case key.Name == "":
		return nil, 0, invalid("spec.schedulingGroup.podGroupName is empty")
	case lookup.Group != nil:
		group = lookup.Group(key)
	}
	if group == nil {
		return nil, 0, waiting("its PodGroup is not found")
	}
	return group, 0, group.validate()
}

func (g *Gang) setTopology(group *Group, members []*v1.Pod) (err error) {
	if g.Required, err = topologyKeys(group.Required, members, RequiredTopologyKey); err != nil {
		return err
	}
	g.Preferred, err = topologyKeys(group.Preferred, members, PreferredTopologyKey)
	g.Preferred = slices.DeleteFunc(g.Preferred, func(key string) bool {
		_, required := slices.BinarySearch(g.Required, key)
		return required
	})
	return err
}

func topologyKeys(ofGroup []string, members []*v1.Pod, annotation string) ([]string, error) {
	keys := slices.Clone(ofGroup)
	for _, pod := range members {
		if key, ok := pod.Annotations[annotation]; ok && (len(keys) == 0 || key != keys[len(keys)-1]) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	for _, key := range keys {
		if len(content.IsLabelKey(key)) > 0 {
			return nil, invalid("topology key %q is not a label key", key)
		}
	}
	return keys, nil
}

func (g *Gang) setRank(group *Group, members []*v1.Pod) {
	for i, pod := range members {
		var priority int32
		if pod.Spec.Priority != nil {
			priority = *pod.Spec.Priority
		}
		if i == 0 || priority > g.Priority {
			g.Priority = priority
		}
		if i == 0 || pod.CreationTimestamp.Time.Before(g.Created) {
			g.Created = pod.CreationTimestamp.Time
		}
	}
	if group.Priority != nil {
		g.Priority = *group.Priority
	}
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
		case pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0:
			if g.Candidates == nil {
				g.Candidates = make([]Member, 0, len(members)-i)
			}
			g.Candidates = append(g.Candidates, Member{pod, TaskOf(pod)})
		}
	}
	g.Counted = int(min(running+max(succeeded, int64(recorded)), math.MaxInt32))
	g.Need = max(0, g.Minimum-g.Counted)
}

func (g *Gang) countTasks(minimums map[string]int, members []*v1.Pod) error {
	counted, candidates := map[string]int{}, map[string]int{}
	for _, pod := range members {
		if pod.Status.Phase == v1.PodSucceeded || pod.Spec.NodeName != "" {
			counted[TaskOf(pod)]++
		}
	}
	for _, member := range g.Candidates {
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
// the gang to every one of its minimums.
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
	return len(placed) >= g.Need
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
