package cluster_test

import (
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/testkit/stage"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	os.Exit(m.Run())
}

func TestForgettingUndoesAssuming(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stage.Draw(t, testkit.All)
		s.Scatter(t)
		state := cluster.New("", &volume.Store{})
		if err := state.Load(t.Context(), s.Snapshot); err != nil {
			t.Fatal(err)
		}
		before, fork := state.Snapshot(), state.Fork()
		running := slices.Concat(s.Running.OnNode...)
		for _, rank := range s.Order() {
			state.Assume(state.Pod(s.Pods[rank].Key), s.Nodes[s.Node(rank)].Name, new(s.Bindings(s.Pods[rank].Pod, rank)))
		}
		for _, pod := range running {
			state.AssumeEviction(state.Pod(pod.Key))
		}
		if got := len(s.Pods) - len(state.Pending()); got != s.Size() {
			t.Fatalf("%d pods are assumed, not %d", got, s.Size())
		}
		for _, pod := range s.Snapshot.Pods {
			state.Forget(state.Pod(model.KeyOf(pod)))
			state.ForgetEviction(state.Pod(model.KeyOf(pod)))
		}
		// The very objects that were given are back, and the fork never saw any others.
		for _, each := range []*cluster.State{state, fork} {
			if !slices.Equal(before.Objects(), each.Snapshot().Objects()) {
				t.Fatal("the objects differ")
			}
		}
	})
}
