package flowsched_test

import (
	"errors"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
)

func TestFilterAndCostHooks(t *testing.T) {
	calls := 0
	hooks := flowsched.Hooks{
		Filter: func(pod *v1.Pod, node *v1.Node) error {
			calls++
			if pod.Annotations["licence"] != "" && node.Labels[zone] != "a" {
				return errors.New("node(s) were not licensed")
			}
			return nil
		},
		Cost: func(_ *v1.Pod, node *v1.Node) int32 { return map[string]int32{"b": 5, "c": -5}[node.Labels[zone]] },
	}
	licensed := func(p podBuilder) podBuilder { return p.annotate("licence", "yes") }
	cluster := snapshotOf(zoned(zone, 1, 4, "a", "b", "c"), replicas(5, "cad", 1, licensed), replicas(2, "web", 1), replicas(2, "api", 1))

	plan := checkedPlan(t, cluster, flowsched.Config{Hooks: hooks})
	want(t, "places", counts{"cad@a": 4, "web@c": 2, "api@c": 2}, byPlace(plan))
	want(t, "message", "0/3 nodes are available: 2 node(s) were not licensed, 1 Insufficient cpu.", plan.Pending[0].Message)
	want(t, "calls for three workloads on three nodes", 9, calls)

	calls, hooks.Key = 0, func(pod *v1.Pod) string { return pod.Annotations["licence"] }
	want(t, "places with a key", byPlace(plan), byPlace(checkedPlan(t, cluster, flowsched.Config{Hooks: hooks})))
	want(t, "calls for two keys", 6, calls)
}

// podQuota admits so many pods.
func podQuota(limit int) flowsched.Hooks {
	return flowsched.Hooks{Admit: func() func([]*v1.Pod) error {
		left := limit
		return func(pods []*v1.Pod) error {
			if len(pods) > left {
				return errors.New("over quota")
			}
			left -= len(pods)
			return nil
		}
	}}
}

func TestAdmissionHook(t *testing.T) {
	for _, c := range []struct {
		name    string
		cluster fixtures
		placed  counts
	}{
		{"the queue decides who is within the quota", fixtures{replicas(2, "first", 1), replicas(3, "second", 1, later)}, counts{"first": 2, "second": 1}},
		{"a pod that cannot fit draws nothing", fixtures{replicas(9, "giant", 99), replicas(4, "small", 1, later)}, counts{"small": 3}},
		{"nor does one that finds no room", fixtures{replicas(3, "large", 6), replicas(4, "small", 1, later)}, counts{"large": 1, "small": 2}},
		{"a gang's minimum is admitted whole or not at all", fixtures{group("g", 4, 0), replicas(5, "member", 1, in("g")), pod("single", 1).created(9)}, counts{"single": 1}},
		{"and its spare members one by one", fixtures{group("g", 2, 9), replicas(5, "member", 1, in("g"))}, counts{"member": 3}},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan := planInAnyOrder(t, flowsched.Config{Hooks: podQuota(3)}, node("a", 9), c.cluster)
			want(t, "placed", c.placed, byApp(plan))
			want(t, "reason", flowsched.NotAdmitted, plan.Pending[len(plan.Pending)-1].Reason)
		})
	}
}
