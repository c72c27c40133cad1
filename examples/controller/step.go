package main

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched"
)

// step is a part of a plan that stands or falls together: one pod, or a gang.
type step struct {
	members []*member
	victims []*victim // to be evicted first
	// version is that of the cluster when the plan was made, or 0 if the placements must be
	// checked again even though nothing has happened to their nodes.
	version uint64
	// rationed means that the cluster has queues.
	rationed bool

	// prepared means that all its writes are done, and that its pods must wait for them to take effect.
	prepared bool

	// These are the queue's.
	state   state
	earlier []*step // that come before it, until it is known which of them it relies on
	after   []*step // that it relies on
}

// member is a placement, and what came of it.
type member struct {
	flowsched.Placement
	pod           seenPod
	prerequisites []prerequisite
	completes     bool // its gang was left half bound before

	reserved []flowsched.ClaimWrite // that may have been written
	bound    bool
	err      error // of its own request, if that failed
}

// prerequisite is a write that a placement needs before its pod is bound, such as a claim's.
type prerequisite struct {
	// what names the object, as in `claim "data"`.
	what string
	// write must do nothing if it has been done already, since a pod may be planned many times.
	write func(ctx context.Context) error
	// met reports whether another controller has acted on the write. Until then the pod is
	// held, and afterwards it is planned again. If met is nil, the bind follows the write at once.
	met func() bool
}

// prerequisites lists a placement's writes. Each kind of them adds its own here.
func (c *controller) prerequisites(p flowsched.Placement) []prerequisite {
	return c.claimWrites(p)
}

// steps cuts a plan into steps, in an order in which they can be bound.
func (c *controller) steps(plan *flowsched.Plan, version uint64) (steps []*step) {
	members := make([]*member, len(plan.Placements))
	for i, p := range plan.Placements {
		members[i] = &member{Placement: p, pod: c.cluster.pod(p.PodRef), prerequisites: c.prerequisites(p)}
		if members[i].pod.Pod == nil { // just deleted, as its step will find
			members[i].pod.Pod = &v1.Pod{}
		}
	}
	c.awaitVictimsDevices(members, plan.Evictions)
	gatherGangs(members)
	last := map[types.NamespacedName]int{}
	for i, m := range members {
		if m.Gang != "" {
			last[m.gang()] = i
		}
	}
	short, start, end := shortGangs(plan), 0, 0
	for i, m := range members {
		m.completes, end = short[m.gang()], max(end, last[m.gang()])
		if i >= end {
			steps, start = append(steps, &step{members: members[start : i+1], version: version, rationed: len(plan.Queues) > 0}), i+1
		}
	}
	c.assignVictims(steps, plan.Evictions)
	return steps
}

func (m *member) gang() types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Gang}
}

// gatherGangs moves members up to the first of their gang, unless they may rely on a pod in between.
func gatherGangs(members []*member) {
	position, first := make(map[*member]int, len(members)), map[types.NamespacedName]int{}
	for i, m := range members {
		position[m] = i
		if at, seen := first[m.gang()]; seen && len(m.selectors()) == 0 {
			position[m] = at
		} else if !seen && m.Gang != "" {
			first[m.gang()] = i
		}
	}
	slices.SortStableFunc(members, func(a, b *member) int { return cmp.Compare(position[a], position[b]) })
}

// selectors returns those of the rules by which the pod may need other pods to be bound first.
// They select more than the rules do, as they leave out namespaces and matchLabelKeys.
func (m *member) selectors() (all []labels.Selector) {
	add := func(s *metav1.LabelSelector) {
		selector, err := metav1.LabelSelectorAsSelector(s)
		if err != nil {
			selector = labels.Everything()
		}
		all = append(all, selector)
	}
	spec := &m.pod.Spec
	if spec.Affinity != nil && spec.Affinity.PodAffinity != nil {
		for _, term := range spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			add(term.LabelSelector)
		}
	}
	for _, spread := range spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == v1.DoNotSchedule {
			add(spread.LabelSelector)
		}
	}
	return all
}

// reliesOn returns those of the steps that this one needs to succeed, for its affinity, its
// spread or its gang's minimum, or because their pods must be bound before they are evicted.
func (s *step) reliesOn(steps []*step) (needed []*step) {
	selectors, gangs := map[string]labels.Selector{}, map[types.NamespacedName]bool{}
	for _, m := range s.members {
		for _, selector := range m.selectors() {
			selectors[selector.String()] = selector
		}
		if m.Gang != "" {
			gangs[m.gang()] = true
		}
	}
	if len(selectors) == 0 && len(gangs) == 0 && len(s.victims) == 0 {
		return nil
	}
	selected := func(pod *v1.Pod) bool {
		for _, selector := range selectors {
			if selector.Matches(labels.Set(pod.Labels)) {
				return true
			}
		}
		return false
	}
	matters := func(m *member) bool {
		return gangs[m.gang()] || selected(m.pod.Pod) || slices.ContainsFunc(s.victims, func(v *victim) bool { return v.PodRef == m.PodRef })
	}
	for _, other := range steps {
		if slices.ContainsFunc(other.members, matters) || slices.ContainsFunc(other.victims, func(v *victim) bool { return selected(v.pod) }) {
			needed = append(needed, other)
		}
	}
	return needed
}

// compareSteps puts the more urgent step first, and then the older.
func compareSteps(a, b *step) int {
	x, y := a.members[0].pod, b.members[0].pod
	priority := func(pod seenPod) int32 { return *cmp.Or(pod.Spec.Priority, new(int32)) }
	return cmp.Or(cmp.Compare(priority(y), priority(x)), x.CreationTimestamp.Compare(y.CreationTimestamp.Time), x.since.Compare(y.since))
}
