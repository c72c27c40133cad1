package volume

import (
	"reflect"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/internal/verify"
)

// storageCluster draws a cluster in which only volumes keep a pod off a node.
func storageCluster(t *rapid.T) *model.Snapshot {
	s := testkit.Draw(t, testkit.Cluster(testkit.Volumes))
	plenty := resource.MustParse("1P")
	for _, node := range s.Nodes {
		node.Status.Allocatable = v1.ResourceList{v1.ResourcePods: resource.MustParse("100"), v1.ResourceCPU: plenty, v1.ResourceMemory: plenty}
	}
	return s
}

func step(pod *v1.Pod, node string, bindings []binding) model.Placement {
	s := model.Placement{Ref: model.Ref{Namespace: pod.Namespace, Name: pod.Name}, Node: node}
	for _, b := range bindings {
		s.Claims = append(s.Claims, model.ClaimBinding(b))
	}
	return s
}

// Through any evictions, placements and undos, a state allows the nodes that the
// verifier does.
func TestStateAgreesWithVerifier(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := storageCluster(t)
		store := storeOf(objectsOf(s)...)
		waiting := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" || !new(Store).Concerns(pod) })
		rules := store.begin(s.Nodes, waiting...)
		needs := map[*v1.Pod]*Need{}
		for _, pod := range waiting {
			needs[pod], _ = rules.need(pod) // nil if it waits
		}
		empty(store, s)

		state, plan := start(rules), verify.Plan{}
		for _, pod := range s.Pods {
			if node, ok := rules.Index.Position(pod.Spec.NodeName); ok && rapid.IntRange(0, 3).Draw(t, "evict") == 3 {
				state.Reside(pod, int32(node), -1)
				if rapid.Bool().Draw(t, "restore") {
					state.Reside(pod, int32(node), 1)
				} else {
					plan.Evictions = append(plan.Evictions, model.Eviction{Ref: step(pod, "", nil).Ref})
				}
			}
		}
		for moves := compare(t, s, plan, state, waiting, needs); len(moves) > 0; moves = compare(t, s, plan, state, waiting, needs) {
			m := moves[rapid.IntRange(0, len(moves)-1).Draw(t, "move")]
			bindings := state.Add(m.pod, needs[m.pod], m.node)
			if rapid.IntRange(0, 3).Draw(t, "undo") == 3 {
				state.Remove(needs[m.pod], m.node)
				continue
			}
			plan.Placements = append(plan.Placements, step(m.pod, s.Nodes[m.node].Name, bindings))
			waiting = slices.DeleteFunc(waiting, func(pod *v1.Pod) bool { return pod == m.pod })
		}
	})
}

type move struct {
	pod  *v1.Pod
	node int32
}

// compare returns the placements that both sides allow next.
func compare(t *rapid.T, s *model.Snapshot, plan verify.Plan, state *attempt, waiting []*v1.Pod, needs map[*v1.Pod]*Need) (moves []move) {
	outcome, err := verify.Replay(s, plan)
	if err != nil || len(outcome.Violations) > 0 {
		t.Fatalf("replay of %+v: %v, %+v", plan, err, outcome)
	}
	for _, pod := range waiting {
		var got []string
		if needs[pod] != nil {
			for node, reason := range verdicts(state, needs[pod]) {
				if candidates := state.Candidates(needs[pod]); reason == "" && candidates != nil && !candidates.Has(node) {
					t.Fatalf("%s passes, but is no candidate", s.Nodes[node].Name)
				}
				if reason == "" {
					got, moves = append(got, s.Nodes[node].Name), append(moves, move{pod, int32(node)})
				}
			}
		}
		slices.Sort(got)
		same(t, "nodes for "+pod.Name, outcome.Feasible(pod), got)
	}
	return moves
}

func empty(store *world, s *model.Snapshot) {
	for _, obj := range objectsOf(s) {
		store.remove(obj)
	}
}

// leftovers names the maps of the store that have entries.
func leftovers(s *Store) (names []string) {
	for field, m := range reflect.ValueOf(s).Elem().Fields() {
		if sets := m.FieldByName("sets"); sets.IsValid() {
			m = sets
		}
		if m.FieldByName("len").Int() != 0 {
			names = append(names, field.Name)
		}
	}
	return names
}

// The objects of two clusters share names, so those of the second replace some.
func TestStoreForgetsEverything(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second := storageCluster(t), storageCluster(t)
		store := storeOf(slices.Concat(objectsOf(first), objectsOf(second))...)
		fork := store.fork()
		held := leftovers(store.Store)
		for _, s := range []*model.Snapshot{first, second, first} {
			empty(store, s)
		}
		same(t, "maps in use", nil, leftovers(store.Store))
		same(t, "maps in use in the fork", held, leftovers(fork))
	})
}
