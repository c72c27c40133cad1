package flowsched_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
)

func genRolloutStory(t *rapid.T) *rolloutStory {
	nodes, cpus := rapid.IntRange(1, 5).Draw(t, "nodes"), rapid.IntRange(1, 4).Draw(t, "cpus")
	s := newRolloutStory(nodes, int64(cpus), int32(rapid.IntRange(1, nodes*cpus).Draw(t, "replicas")))
	surge := rapid.IntRange(0, 2).Draw(t, "surge")
	s.bounds(strconv.Itoa(surge), strconv.Itoa(rapid.IntRange(1-min(surge, 1), 2).Draw(t, "unavailable")))
	rules := []func(*v1.PodSpec){
		func(*v1.PodSpec) {}, requestCPUs(2), keepApart(v1.LabelHostname), keepApart(v1.LabelTopologyZone),
		spreadOver(v1.LabelHostname), spreadOver(v1.LabelTopologyZone),
	}
	s.next(rules[rapid.IntRange(0, len(rules)-1).Draw(t, "rule")])
	for i := range rapid.IntRange(0, 2).Draw(t, "rivals") {
		s.bystander(fmt.Sprint("rival-", i), "", 9) // more than any node has
	}
	return s
}

// Each step is replayed through the independent verifier, and each fix is made by
// hand and forecast again.
func TestForecastProperties(t *testing.T) {
	t.Parallel()
	run := func(t *rapid.T, s *rolloutStory, snapshot *flowsched.Snapshot) *flowsched.Forecast {
		before, _ := json.Marshal(snapshot)
		f, err := flowsched.ForecastRollout(t.Context(), snapshot, s.d, s.config)
		if after, _ := json.Marshal(snapshot); err != nil || string(before) != string(after) {
			t.Fatalf("error %v, or the snapshot changed", err)
		}
		return f
	}
	rapid.Check(t, func(t *rapid.T) {
		s := genRolloutStory(t)
		f := run(t, s, s.build())
		replayForecast(t, s, f)

		shuffled := s.build()
		shuffled.Pods = slices.DeleteFunc(shuffled.Pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" })
		slices.Reverse(shuffled.Pods)
		shuffled.Nodes = slices.Clone(shuffled.Nodes)
		slices.Reverse(shuffled.Nodes)
		if diff := cmp.Diff(f, run(t, s, shuffled)); diff != "" {
			t.Fatalf("the order, or pods that cannot fit, changed the forecast:\n%s", diff)
		}

		for _, fix := range f.Fixes {
			snapshot := s.build()
			s.bounds(strconv.Itoa(int(f.MaxSurge)), strconv.Itoa(int(max(f.MaxUnavailable, fix.MaxUnavailable))))
			for i := range fix.AddNodes {
				node := snapshot.Nodes[slices.IndexFunc(snapshot.Nodes, func(n *v1.Node) bool { return n.Name == fix.Like })].DeepCopy()
				node.Name = fmt.Sprint("added-", i+1)
				node.Labels[v1.LabelHostname] = node.Name
				snapshot.Nodes = append(snapshot.Nodes, node)
			}
			if again := run(t, s, snapshot); again.Outcome != flowsched.RolloutComplete {
				t.Fatalf("%q does not help: %+v", fix.Message, again.Blocked)
			}
		}
	})
}

func replayForecast(t *rapid.T, s *rolloutStory, f *flowsched.Forecast) {
	snapshot := s.build()
	snapshot.Pods = slices.DeleteFunc(snapshot.Pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" })
	for i, step := range f.Steps {
		if step.Old+step.New > int(f.Replicas+f.MaxSurge) || step.Available < int(f.Replicas-f.MaxUnavailable) {
			t.Fatalf("step %d is out of bounds: %+v", i, step)
		}
		for _, removed := range step.Removed {
			snapshot.Pods = slices.DeleteFunc(snapshot.Pods, func(pod *v1.Pod) bool { return pod.Name == removed.Name })
		}
		first := len(snapshot.Pods)
		for _, placed := range step.Placed {
			pod := &v1.Pod{ObjectMeta: s.d.Spec.Template.ObjectMeta, Spec: s.d.Spec.Template.Spec}
			pod.Namespace, pod.Name, pod.UID = placed.Namespace, placed.Name, placed.UID
			snapshot.Pods = append(snapshot.Pods, pod)
		}
		if err := flowsched.Verify(snapshot, &flowsched.Plan{Placements: step.Placed}); err != nil {
			t.Fatalf("step %d: %v", i, err)
		}
		for j, placed := range step.Placed {
			snapshot.Pods[first+j].Spec.NodeName = placed.Node
		}
	}
	updated := 0
	for _, pod := range snapshot.Pods {
		if pod.Spec.Containers[0].Image == "web:2" {
			updated++
		}
	}
	done := updated == int(f.Replicas) && updated == len(snapshot.Pods)
	if done != (f.Outcome == flowsched.RolloutComplete) || done != (f.Blocked == nil) {
		t.Fatalf("%s with %d new pods of %d, blocked by %+v", f.Outcome, updated, len(snapshot.Pods), f.Blocked)
	}
}
