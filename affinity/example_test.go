package affinity_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
)

func Example() {
	ssd := map[string]string{"disk": "ssd"}
	nodes := []*v1.Node{
		{ObjectMeta: metav1.ObjectMeta{Name: "slow"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "fast", Labels: ssd}},
		{ObjectMeta: metav1.ObjectMeta{Name: "cordoned", Labels: ssd}, Spec: v1.NodeSpec{Unschedulable: true}},
	}
	limits := v1.ResourceList{"cpu": resource.MustParse("1.5"), "memory": resource.MustParse("1Gi")}
	pod := &v1.Pod{Spec: v1.PodSpec{
		NodeSelector: ssd,
		Containers:   []v1.Container{{Resources: v1.ResourceRequirements{Limits: limits}}},
	}}

	c, err := affinity.Translate(pod)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("requests:", c.Requests)
	fmt.Println("selects:", c.NodeAffinity[0])
	for i := range affinity.NewNodes(nodes).Feasible(c).All() {
		fmt.Println("may run on:", nodes[i].Name)
	}
	// Output:
	// requests: [{cpu 1500} {memory 1073741824}]
	// selects: ("disk" In ["ssd"])
	// may run on: fast
}
