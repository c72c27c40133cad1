package flowsched

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition returns the PodScheduled condition of a placed pod.
func (Placement) Condition() v1.PodCondition {
	return v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionTrue}
}

// Condition returns the PodScheduled condition of a pod that waits. Its reason is
// SchedulingGated or Unschedulable, the two that other controllers look for.
func (p Pending) Condition() v1.PodCondition {
	reason := v1.PodReasonUnschedulable
	if p.Reason == SchedulingGated {
		reason = v1.PodReasonSchedulingGated
	}
	return v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: reason, Message: p.Message}
}

// FindCondition returns the index of the condition of this type, or -1. Status may
// be nil.
func FindCondition(status *v1.PodStatus, kind v1.PodConditionType) int {
	if status == nil {
		return -1
	}
	return slices.IndexFunc(status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind })
}

// SetCondition returns a copy of status's conditions in which c is appended, or
// takes the place of the one of its type. Status may be nil, and is not modified.
// The transition time is now if the condition is new or its status changed, and
// is otherwise kept.
//
// Changed reports a new status, reason, message or probe time. Only then is a write
// to the API server due.
func SetCondition(status *v1.PodStatus, c v1.PodCondition, now time.Time) (conditions []v1.PodCondition, changed bool) {
	if status != nil {
		conditions = slices.Clone(status.Conditions)
	}
	c.LastTransitionTime = metav1.NewTime(now)
	i := FindCondition(status, c.Type)
	if i < 0 {
		return append(conditions, c), true
	}
	old := conditions[i]
	if c.Status == old.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	conditions[i] = c
	return conditions, c.Status != old.Status || c.Reason != old.Reason || c.Message != old.Message || !c.LastProbeTime.Equal(&old.LastProbeTime)
}

// EventReason returns the reason of the event to record when a pod with this status
// gets the PodScheduled condition c: "Scheduled" when it is placed,
// "FailedScheduling" when it first turns out unschedulable, and otherwise "".
func EventReason(status *v1.PodStatus, c v1.PodCondition) string {
	var old v1.PodCondition
	if i := FindCondition(status, v1.PodScheduled); i >= 0 {
		old = status.Conditions[i]
	}
	switch {
	case c.Type != v1.PodScheduled:
	case c.Status == v1.ConditionTrue && old.Status != v1.ConditionTrue:
		return "Scheduled"
	case c.Reason == v1.PodReasonUnschedulable && old.Reason != v1.PodReasonUnschedulable:
		return "FailedScheduling"
	}
	return ""
}
