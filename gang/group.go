package gang

import (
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

	// Source is Native, Volcano or Coscheduling. The others have no group object.
	Source Source
	// Basic groups are not all-or-nothing. Their topology still holds.
	Basic bool
	// Minimum is at least 1, unless the group is Basic.
	Minimum int
	// TaskMinimums apply only if their sum is at most Minimum.
	TaskMinimums map[string]int
	// MinResources must be free across the cluster before the gang starts.
	MinResources v1.ResourceList
	// Priority, if set, takes the place of the members' highest.
	Priority *int32
	// Required and Preferred are node label keys. The whole gang must, or would
	// like to, share one value of each.
	Required, Preferred []string

	// Err is what was wrong with the object that the group was read from.
	// [Resolve] returns it, which holds the members.
	Err error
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
	for _, name := range slices.Sorted(maps.Keys(g.MinResources)) {
		if amount := g.MinResources[name]; amount.Sign() < 0 {
			return invalid("minResources[%q] is negative", name)
		}
	}
	return nil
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
