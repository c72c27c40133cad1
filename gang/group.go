package gang

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Group states a gang's minimum. [FromUnstructured] makes one from a PodGroup or a
// Volcano Job.
//
// To build a gang directly, give a Group a name and a Minimum, leave Source at
// Native, and put the name in each member's spec.schedulingGroup.podGroupName. For
// TaskMinimums, also label the members with [VolcanoTaskKey].
type Group struct {
	metav1.TypeMeta // of the object it was read from, if any
	metav1.ObjectMeta

	// Source is neither Kueue, Percent nor YuniKorn, which have no group object.
	Source Source
	// Basic groups are not all-or-nothing. Their topology still holds.
	Basic bool
	// Minimum is at least 1, unless the group is Basic.
	Minimum int
	// TaskMinimums apply only if their sum is at most Minimum.
	TaskMinimums map[string]int
	// MinResources must be free across the cluster before the gang starts.
	MinResources v1.ResourceList
	// SubGroups are sets of members with minimums or a topology of their own.
	SubGroups []SubGroup
	// Required and Preferred are node label keys. The whole gang must, or would
	// like to, share one value of each.
	Required, Preferred []string

	// Priority, if set, takes the place of each member's own. Failing that, the value
	// of the class does, if the class is known.
	Priority          *int32
	PriorityClassName string
	// PreemptionPolicy, or else that of the class, keeps the gang from evicting
	// others if it is Never.
	PreemptionPolicy v1.PreemptionPolicy
	// Preemptible, if false, keeps others from evicting the members. If it is nil they
	// may, except that KAI spares a group whose priority is 100 or more.
	Preemptible *bool
	// Disruption says which members may be evicted without the rest.
	Disruption Disruption
	// Queue names the [Queue], of the same source, that its members are in.
	Queue string

	// PodGroups are the groups that a Workload lists, by name. A Workload has no
	// minimum of its own.
	PodGroups map[string]*Group

	// Err is what was wrong with the object that the group was read from.
	// [Resolve] returns it, which holds the members.
	Err error
}

// Disruption says which members of a running gang may be evicted without the rest.
type Disruption uint8

// The modes of disruption.
const (
	DisruptSpare  Disruption = iota // those that it has beyond its minimums
	DisruptSingle                   // any
	DisruptAll                      // none
)

// SubGroup divides some members of a group into parts. Each part starts with Size
// members or not at all, and has the topology to itself.
//
// A sub-group that is the Parent of others selects nobody. It is one part made of
// theirs, which gives them a common topology or a common Minimum.
type SubGroup struct {
	Name, Parent string
	// Selector picks the members, and nil picks all. A member belongs to the first
	// sub-group that picks it.
	Selector *metav1.LabelSelector
	// MatchLabelKeys make a part of each combination of their values. A member that lacks
	// one is not picked. Without keys the sub-group is one part.
	MatchLabelKeys []string
	Size           int
	// Minimum is how many of its parts, or of those of its children, the gang needs.
	Minimum             int
	Required, Preferred []string
}

// FromJob reports whether the group was read from a Volcano Job. A Job and the
// PodGroup that Volcano makes for it have the same key; prefer the PodGroup.
func (g *Group) FromJob() bool { return g.Source == Volcano && g.Kind == "Job" }

// Key returns the key of the group's members.
func (g *Group) Key() Key {
	key := Key{Source: g.Source, Namespace: namespaceOf(&g.ObjectMeta), Name: g.Name}
	if g.FromJob() {
		key.Name = jobGroupName(&g.ObjectMeta)
	}
	return key
}

func (g *Group) validate() error {
	if g.Err != nil {
		return &holdError{g.Err.Error(), []error{ErrInvalid, g.Err}}
	}
	if !g.Basic && g.Minimum < 1 {
		return invalid("minimum is %d, must be at least 1", g.Minimum)
	}
	for _, task := range slices.Sorted(maps.Keys(g.TaskMinimums)) {
		if n := g.TaskMinimums[task]; n < 0 {
			return invalid("minimum of task %q is negative (%d)", task, n)
		}
	}
	return cmp.Or(notNegative("minResources", g.MinResources), validateSubGroups(g.SubGroups))
}

// taskMinimumsApply follows Volcano: a gang that is content with fewer members than
// its tasks add up to does not care which they are.
func (g *Group) taskMinimumsApply() bool {
	left := g.Minimum
	for _, n := range g.TaskMinimums {
		if n > left {
			return false
		}
		left -= n
	}
	return !g.Basic
}
