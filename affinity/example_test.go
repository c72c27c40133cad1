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

// Which taints keep a pod off which nodes.
func ExampleNodes_Untolerated() {
	nodes := affinity.NewNodes([]*v1.Node{
		{ObjectMeta: metav1.ObjectMeta{Name: "plain"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: "gpu", Effect: v1.TaintEffectNoSchedule}}}},
	})
	position, _ := nodes.Position("gpu")
	for _, tainted := range nodes.Untolerated(nil) {
		fmt.Println(tainted.Taint.ToString(), tainted.Nodes.Count(), tainted.Nodes.Has(position))
	}
	// Output: gpu:NoSchedule 1 true
}

// What a running pod takes of its node, and whether another could have its port.
func ExampleFootprintOf() {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{affinity.BandwidthLabel: "500"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Ports: []v1.ContainerPort{{HostPort: 80}}}}},
	}
	footprint := affinity.FootprintOf(pod)
	fmt.Println(footprint.Bandwidth, footprint.Ports[0].Conflicts(footprint.Ports[0]))
	// Output: 500 true
}
