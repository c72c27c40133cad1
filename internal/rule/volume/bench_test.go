package volume

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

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
	store := storeOf(objects...)
	b.Run("fork", func(b *testing.B) {
		for b.Loop() {
			store.Fork()
		}
	})
	waiting := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" || !new(Store).Concerns(pod) })
	for _, pods := range [][]*v1.Pod{waiting[:1], waiting} {
		b.Run(fmt.Sprintf("nodes=%d/volumes=%d/pods=%d", len(s.Nodes), len(s.PersistentVolumes), len(pods)), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				rules, needs := store.begin(s.Nodes, pods...), map[*Need]bool{}
				for _, pod := range pods {
					n, err := rules.need(pod)
					if err != nil {
						b.Fatal(err)
					}
					needs[n] = true
				}
				state := start(rules)
				for n := range needs {
					for node := range s.Nodes {
						state.Check(n, int32(node))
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
		store.add(freeVolume(name, 1, onHost(name)))
	}
	pod := pending("data")
	for b.Loop() {
		rules, needs := plan(b, store, nodes, pod)
		verdicts(start(rules), needs[0])
	}
}
