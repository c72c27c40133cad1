package conformance_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/verify"
)

// The verifier and kube-scheduler agree on every pod and node at every step of a
// random plan, so the verifier accepts exactly the plans that kube-scheduler does.
func TestVerifierAgreesWithUpstream(t *testing.T) {
	check(t, verifierAgrees)
}

func verifierAgrees(t *rapid.T, c *testCase) {
	if err := c.load(nil); err != nil {
		t.Fatal(err)
	}
	plan := verify.Plan{Selectors: selectors}
	for waiting := slices.Clone(c.upstream.Pending()); ; {
		outcome, err := verify.Replay(c.snapshot, plan)
		if err != nil {
			t.Fatal(err)
		}
		for _, v := range outcome.Violations {
			if v.Rule != verify.GangMinimum && v.Rule != verify.GangTopology {
				t.Fatalf("after %v: the verifier rejects what kube-scheduler accepts: %+v", plan.Placements, v)
			}
		}
		var moves []model.Placement
		for _, pod := range waiting {
			nodes := outcome.Feasible(c.original[pod.UID])
			if diff := c.diffFeasible(pod, nodes, waiting); diff != "" {
				t.Fatalf("after %v: nodes for %s (-upstream +verifier):\n%s", plan.Placements, pod.Name, diff)
			}
			for _, node := range nodes {
				moves = append(moves, model.Placement{Ref: model.Ref{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, Node: node})
			}
		}
		if len(moves) == 0 {
			return
		}
		move := rapid.SampledFrom(moves).Draw(t, "move")
		i := slices.Index(waiting, c.admitted[move.UID])
		if _, err := c.upstream.Place(waiting[i], move.Node, nil); err != nil {
			t.Fatal(err)
		}
		plan.Placements, waiting = append(plan.Placements, move), slices.Delete(waiting, i, i+1)
	}
}
