package conformance_test

import (
	"math"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/conformance"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/synth"
)

// BenchmarkLoad shows how evenly pods that come one at a time are spread over a lightly used
// cluster. A node's load is the higher of the shares of its CPU and memory that are requested.
func BenchmarkLoad(b *testing.B) {
	s, err := synth.Build("services", 1, 1)
	if err == nil {
		s, err = conformance.Admit(s)
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Run("kube-scheduler", func(b *testing.B) {
		nodes := map[types.UID]string{}
		for b.Loop() {
			for _, p := range scheduleUpstream(b, s) {
				nodes[p.UID] = p.Node
			}
		}
		reportLoad(b, s, nodes)
	})
	for _, policy := range []flowsched.Policy{flowsched.LookAhead, flowsched.Spread, flowsched.Pack} {
		b.Run(policy.String(), func(b *testing.B) {
			nodes := map[types.UID]string{}
			for b.Loop() {
				plan, err := conformance.InRounds(b.Context(), s, flowsched.Config{Policy: policy}, 1)
				if err != nil {
					b.Fatal(err)
				}
				for _, p := range plan.Placements {
					nodes[p.UID] = p.Node
				}
			}
			reportLoad(b, s, nodes)
		})
	}
}

func scheduleUpstream(b *testing.B, s *model.Snapshot) (placed []model.Placement) {
	b.Helper()
	upstream, err := conformance.NewUpstream(b.Context())
	if err == nil {
		err = upstream.Load(s)
	}
	if err == nil {
		placed, err = upstream.Schedule()
	}
	if err != nil {
		b.Fatal(err)
	}
	return placed
}

func reportLoad(b *testing.B, s *model.Snapshot, nodes map[types.UID]string) {
	b.Helper()
	cpu, memory := map[string]float64{}, map[string]float64{}
	share := func(list v1.ResourceList) (cpu, memory float64) {
		return list.Cpu().AsApproximateFloat64(), list.Memory().AsApproximateFloat64()
	}
	for _, pod := range s.Pods {
		c, m := share(resource.PodRequests(pod, resource.PodResourcesOptions{}))
		cpu[nodes[pod.UID]] += c
		memory[nodes[pod.UID]] += m
	}
	var loads []float64
	var sum, squares float64
	for _, node := range s.Nodes {
		c, m := share(node.Status.Allocatable)
		load := 100 * max(cpu[node.Name]/c, memory[node.Name]/m)
		loads, sum, squares = append(loads, load), sum+load, squares+load*load
	}
	mean := sum / float64(len(loads))
	b.ReportMetric(slices.Min(loads), "least-%")
	b.ReportMetric(mean, "mean-%")
	b.ReportMetric(slices.Max(loads), "most-%")
	b.ReportMetric(math.Sqrt(squares/float64(len(loads))-mean*mean), "deviation-%")
}
