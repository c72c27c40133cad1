package flowsched_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/synth"
)

// fleetScenario prices a synthetic cluster's nodes by their resources, and makes a catalog of four
// sizes of the first nodes. It then takes away some share of the nodes, with their pods.
func fleetScenario(name string, scale, gone float64) fleetCase {
	c := fleetCase{Snapshot: scenario(name, scale), config: flowsched.Config{Selectors: flowsched.Selectors}}
	price := func(room v1.ResourceList) float64 {
		gpus := room[gpu]
		return 0.02 + 0.03*room.Cpu().AsApproximateFloat64() + 0.004*room.Memory().AsApproximateFloat64()/(1<<30) + gpus.AsApproximateFloat64()
	}
	for i, node := range c.Nodes {
		node.Annotations = map[string]string{priceKey: strconv.FormatFloat(price(node.Status.Allocatable), 'f', 4, 64)}
		for halvings := 0; i < 40 && halvings < 4; halvings++ {
			template := node.DeepCopy()
			template.Name = fmt.Sprint("like-", node.Name, "-", halvings)
			for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, gpu} {
				if amount, has := template.Status.Allocatable[name]; has {
					template.Status.Allocatable[name] = *resource.NewQuantity(amount.Value()>>halvings, amount.Format)
				}
			}
			c.options.Catalog = append(c.options.Catalog, flowsched.NodeTemplate{Node: template, Price: price(template.Status.Allocatable), Objects: devicesOf(c.Snapshot, node)})
		}
	}
	kept := map[string]bool{"": true}
	c.Nodes = c.Nodes[:len(c.Nodes)-int(gone*float64(len(c.Nodes)))]
	for i, node := range c.Nodes {
		kept[node.Name] = true
		if i%20 == 0 {
			c.drained = append(c.drained, node.Name)
		}
	}
	c.Pods = slices.DeleteFunc(c.Pods, func(pod *v1.Pod) bool { return !kept[pod.Spec.NodeName] })
	c.options.MoveBare, c.options.MoveLocalStorage = true, true
	return c
}

func TestFleetScenarios(t *testing.T) {
	t.Parallel()
	for _, name := range synth.Names() {
		c := fleetScenario(name, 0.02, 0.3)
		for _, question := range fleetQuestions {
			t.Run(name+"/"+question, func(t *testing.T) {
				if answer := c.answer(t, question); question == "provision" && name != "mixed" && name != "gangs" {
					want(t, "pending", 0, len(answer.Pending))
				}
			})
		}
	}
}

func BenchmarkFleet(b *testing.B) {
	for _, name := range []string{"mixed", "gangs", "tight", "spread", "unique"} {
		for _, question := range fleetQuestions {
			b.Run(name+"/"+question, func(b *testing.B) {
				c := fleetScenario(name, 0.2, map[string]float64{"provision": 0.9, "defragment": 0.1}[question])
				b.ReportAllocs()
				var plan *flowsched.FleetPlan
				for b.Loop() {
					plan = must(c.ask(b.Context(), question))
				}
				b.ReportMetric(plan.CostAfter-plan.CostBefore, "cost")
				b.ReportMetric(plan.LowerBound, "bound")
				b.ReportMetric(float64(plan.Moves), "moves")
				b.ReportMetric(float64(len(plan.Pending)), "pending")
			})
		}
	}
}
