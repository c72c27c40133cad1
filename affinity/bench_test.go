package affinity_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/resource"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/synth"
)

// The peer is Kubernetes' own PodRequests, which does only the requests.
func BenchmarkRead(b *testing.B) {
	buffer := make([]byte, 0, 4096)
	for _, shape := range []struct {
		name string
		pod  *v1.Pod
	}{{"plain", plainPod()}, {"running", runningPod()}, {"full", fullPod()}} {
		run := func(name string, read func(*v1.Pod)) {
			b.Run("pod="+shape.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					read(shape.pod)
				}
			})
		}
		run("AppendKey", func(pod *v1.Pod) { affinity.AppendKey(buffer, pod) })
		run("AppendFootprintKey", func(pod *v1.Pod) { affinity.AppendFootprintKey(buffer, pod) })
		run("Translate", func(pod *v1.Pod) { _, _ = affinity.Translate(pod) })
		run("PodRequests", func(pod *v1.Pod) { helpers.PodRequests(pod, helpers.PodResourcesOptions{UseStatusResources: true}) })
	}
}

// A whole cluster does not fit in the processor's caches.
func BenchmarkCluster(b *testing.B) {
	s, err := synth.Build("mixed", 1, 1)
	if err != nil {
		b.Fatal(err)
	}
	b.Run("keys", func(b *testing.B) {
		buffer := make([]byte, 0, 4096)
		for b.Loop() {
			for _, pod := range s.Pods {
				if pod.Spec.NodeName == "" {
					affinity.AppendKey(buffer, pod)
				} else {
					affinity.AppendFootprintKey(buffer, pod)
				}
			}
		}
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(s.Pods)), "ns/pod")
	})
	b.Run("NewNodes", func(b *testing.B) {
		for b.Loop() {
			affinity.NewNodes(s.Nodes).Feasible(&affinity.Constraints{})
		}
	})
}
