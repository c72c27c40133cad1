package flowsched_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

func ExampleSetCondition() {
	var status v1.PodStatus
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, c := range []v1.PodCondition{
		flowsched.Pending{Reason: flowsched.SchedulingGated, Message: "gated"}.Condition(),
		flowsched.Pending{Reason: flowsched.NoRoom, Message: "3 lack cpu"}.Condition(),
		flowsched.Pending{Reason: flowsched.NoRoom, Message: "3 lack cpu"}.Condition(),
		flowsched.Pending{Reason: flowsched.CannotFit, Message: "2 lack cpu"}.Condition(),
		flowsched.Placement{Node: "a"}.Condition(),
		flowsched.Placement{Node: "a"}.Condition(),
	} {
		event := flowsched.EventReason(&status, c)
		conditions, write := flowsched.SetCondition(&status, c, now)
		status.Conditions, now = conditions, now.Add(time.Minute)
		fmt.Printf("%s %q since %s, write %t, event %q\n", c.Status, c.Reason, conditions[0].LastTransitionTime.Format("15:04"), write, event)
	}
	// Output:
	// False "SchedulingGated" since 12:00, write true, event ""
	// False "Unschedulable" since 12:00, write true, event "FailedScheduling"
	// False "Unschedulable" since 12:00, write false, event ""
	// False "Unschedulable" since 12:00, write true, event ""
	// True "" since 12:04, write true, event "Scheduled"
	// True "" since 12:04, write false, event ""
}

func TestFindCondition(t *testing.T) {
	status := &v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.PodReady}, {Type: v1.PodScheduled}}}
	got := []int{
		flowsched.FindCondition(status, v1.PodScheduled),
		flowsched.FindCondition(status, v1.PodInitialized),
		flowsched.FindCondition(nil, v1.PodScheduled),
	}
	if diff := cmp.Diff([]int{1, -1, -1}, got); diff != "" {
		t.Errorf("indexes (-want +got):\n%s", diff)
	}
}

func TestSetCondition(t *testing.T) {
	then, now := metav1.Unix(100, 0), metav1.Unix(200, 0)
	ready := v1.PodCondition{Type: v1.PodReady}
	waiting := v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, LastTransitionTime: then}
	probed, placed := waiting, waiting
	probed.LastProbeTime = now
	placed.Status, placed.LastTransitionTime = v1.ConditionTrue, now
	for name, tc := range map[string]struct {
		status  *v1.PodStatus
		set     v1.PodCondition
		want    []v1.PodCondition
		changed bool
	}{
		"nil status":      {nil, placed, []v1.PodCondition{placed}, true},
		"appends":         {&v1.PodStatus{Conditions: []v1.PodCondition{ready}}, placed, []v1.PodCondition{ready, placed}, true},
		"keeps its place": {&v1.PodStatus{Conditions: []v1.PodCondition{waiting, ready}}, placed, []v1.PodCondition{placed, ready}, true},
		"new probe time":  {&v1.PodStatus{Conditions: []v1.PodCondition{waiting}}, probed, []v1.PodCondition{probed}, true},
		"no change":       {&v1.PodStatus{Conditions: []v1.PodCondition{waiting}}, waiting, []v1.PodCondition{waiting}, false},
	} {
		t.Run(name, func(t *testing.T) {
			before := tc.status.DeepCopy()
			tc.set.LastTransitionTime = metav1.Unix(1, 0)
			got, changed := flowsched.SetCondition(tc.status, tc.set, now.Time)
			if diff := cmp.Diff(tc.want, got); diff != "" || changed != tc.changed {
				t.Errorf("changed = %t, want %t; conditions (-want +got):\n%s", changed, tc.changed, diff)
			}
			got[0].Message = "the result is the caller's to edit"
			if diff := cmp.Diff(before, tc.status); diff != "" {
				t.Errorf("status was modified (-before +after):\n%s", diff)
			}
		})
	}
}
