package flowsched_test

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

// One team has borrowed a whole node, and another of three times its weight takes its share back.
func Example_queues() {
	const gpu = "nvidia.com/gpu"
	snapshot := &flowsched.Snapshot{
		Nodes: []*v1.Node{{
			ObjectMeta: metav1.ObjectMeta{Name: "big"},
			Status:     v1.NodeStatus{Allocatable: v1.ResourceList{gpu: resource.MustParse("8"), "pods": resource.MustParse("110")}},
		}},
		Queues: []*gang.Queue{
			{ObjectMeta: metav1.ObjectMeta{Name: "vision"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "speech"}, Weight: new(3.0)},
		},
	}
	twoGPUs := []v1.Container{{Resources: v1.ResourceRequirements{Limits: v1.ResourceList{gpu: resource.MustParse("2")}}}}
	for team, node := range map[string]string{"vision": "big", "speech": ""} {
		for i := range 4 {
			snapshot.Pods = append(snapshot.Pods, &v1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(team, "-", i), Labels: map[string]string{gang.QueueLabel: team}},
				Spec:       v1.PodSpec{NodeName: node, Containers: twoGPUs},
			})
		}
	}

	plan, err := flowsched.Schedule(context.Background(), snapshot, flowsched.Config{Preempt: true})
	if err != nil {
		panic(err)
	}
	fmt.Println(len(plan.Evictions), "evicted,", len(plan.Placements), "placed")
	for _, q := range plan.Queues {
		fmt.Printf("%s uses %v and wants %v\n", q.Name, new(q.Use[gpu]), new(q.Demand[gpu]))
	}
	// Output:
	// 3 evicted, 3 placed
	// queue speech uses 6 and wants 8
	// queue vision uses 2 and wants 8
}
