package volume

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/synth"
)

// BenchmarkPlan makes the needs of pending pods, and checks each distinct one on
// every node. Every node limits the driver, which is the costly case.
func BenchmarkPlan(b *testing.B) {
	s, err := synth.Build("mixed", 1, 1)
	if err != nil {
		b.Fatal(err)
	}
	objects := objectsOf(s)
	for _, node := range s.Nodes {
		objects = append(objects, limitOn(node.Name, s.PersistentVolumes[0].Spec.CSI.Driver, 25))
	}
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			storeOf(objects...)
		}
	})
	store, index := storeOf(objects...), affinity.NewNodes(s.Nodes)
	b.Run("fork", func(b *testing.B) {
		for b.Loop() {
			store.Fork()
		}
	})
	waiting := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" || !Uses(pod) })
	for _, pods := range [][]*v1.Pod{waiting[:1], waiting} {
		b.Run(fmt.Sprintf("nodes=%d/volumes=%d/pods=%d", len(s.Nodes), len(s.PersistentVolumes), len(pods)), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				rules, needs := store.NewRules(s.Nodes, index), map[*Need]bool{}
				for _, pod := range pods {
					rules.Expect(pod)
				}
				for _, pod := range pods {
					n, err := rules.Need(pod, nil)
					if err != nil {
						b.Fatal(err)
					}
					needs[n] = true
				}
				book := rules.NewBook()
				for n := range needs {
					for node := range s.Nodes {
						book.Check(n, int32(node))
					}
				}
			}
		})
	}
}

// BenchmarkLocalVolumes is the awkward shape: every node has a free volume of its
// own, and a plan with an unbound claim of that class reads them all.
func BenchmarkLocalVolumes(b *testing.B) {
	store := storeOf(lateClass(""), lateClaim("data", 1))
	nodes := make([]*v1.Node, 5000)
	for i := range nodes {
		name := fmt.Sprint("node-", i)
		nodes[i] = parse[v1.Node](`metadata: {name: %s, labels: {host: %[1]s}}`, name)
		store.Upsert(freeVolume(name, 1, onHost(name)))
	}
	pod := pending("data")
	for b.Loop() {
		rules, needs := plan(b, store, nodes, pod)
		verdicts(rules.NewBook(), needs[0])
	}
}
