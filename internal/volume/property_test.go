package volume

import (
	"reflect"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/affinity"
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

func step(pod *v1.Pod, node string, bindings []Binding) verify.Step {
	s := verify.Step{Pod: verify.Ref{Namespace: pod.Namespace, Name: pod.Name}, Node: node}
	for _, b := range bindings {
		s.Claims = append(s.Claims, verify.Binding(b))
	}
	return s
}

// Through any evictions, placements and undos, a book allows the nodes that the
// verifier does.
func TestBookAgreesWithVerifier(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := storageCluster(t)
		store := storeOf(objectsOf(s)...)
		rules := store.NewRules(s.Nodes, affinity.NewNodes(s.Nodes))
		waiting := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" || !Uses(pod) })
		if rapid.Bool().Draw(t, "expect") {
			for _, pod := range waiting {
				rules.Expect(pod)
			}
		}
		needs := map[*v1.Pod]*Need{}
		for _, pod := range waiting {
			needs[pod], _ = rules.Need(pod, nil) // nil if it waits
		}
		empty(store, s)

		book, plan := rules.NewBook(), verify.Plan{}
		for _, pod := range s.Pods {
			if node, ok := rules.index.Position(pod.Spec.NodeName); ok && rapid.IntRange(0, 3).Draw(t, "evict") == 3 {
				if book.Evict(pod, int32(node)); rapid.Bool().Draw(t, "restore") {
					book.Restore(pod, int32(node))
				} else {
					plan.Evictions = append(plan.Evictions, step(pod, pod.Spec.NodeName, nil))
				}
			}
		}
		for moves := compare(t, s, plan, book, waiting, needs); len(moves) > 0; moves = compare(t, s, plan, book, waiting, needs) {
			m := moves[rapid.IntRange(0, len(moves)-1).Draw(t, "move")]
			bindings := slices.Concat(book.Add(needs[m.pod], m.node), rules.Provisions(m.pod))
			if rapid.IntRange(0, 3).Draw(t, "undo") == 3 {
				book.Remove(needs[m.pod], m.node)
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
func compare(t *rapid.T, s *model.Snapshot, plan verify.Plan, book *Book, waiting []*v1.Pod, needs map[*v1.Pod]*Need) (moves []move) {
	outcome, err := verify.Replay(s, plan)
	if err != nil || len(outcome.Violations) > 0 {
		t.Fatalf("replay of %+v: %v, %+v", plan, err, outcome)
	}
	for _, pod := range waiting {
		var got []string
		if needs[pod] != nil {
			for node, reason := range verdicts(book, needs[pod]) {
				masked := slices.ContainsFunc(needs[pod].Allowed, func(m Mask) bool { return !m.Nodes.Has(node) })
				same(t, "Allows on "+s.Nodes[node].Name, reason == "", !masked && book.Allows(needs[pod], int32(node)))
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

func empty(store *Store, s *model.Snapshot) {
	for _, obj := range objectsOf(s) {
		if pod, ok := obj.(*v1.Pod); ok {
			store.RemovePod(pod)
		} else {
			store.Delete(obj)
		}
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
		fork := store.Fork()
		held := leftovers(store)
		for _, s := range []*model.Snapshot{first, second, first} {
			empty(store, s)
		}
		same(t, "maps in use", nil, leftovers(store))
		same(t, "maps in use in the fork", held, leftovers(&fork))
	})
}
