package flowsched_test

import (
	"context"
	"fmt"
	"log"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/manifest"
)

// The cluster has nodes with 53 and 31 CPUs free. Placed one at a time, the pod of 30
// would take the roomier node and strand the pod of 50.
func Example() {
	loaded, err := manifest.Load(manifest.Options{}, manifest.Path("testdata/cluster.yaml"))
	if err != nil {
		log.Fatal(err)
	}
	snapshot, err := flowsched.NewSnapshot(loaded.Objects...)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := flowsched.Schedule(context.Background(), snapshot, flowsched.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range plan.Placements {
		fmt.Println(p.Name, "->", p.Node)
	}
	for _, p := range plan.Pending {
		fmt.Println(p.Name, p.Reason, p.Message)
	}
	// Output:
	// etl -> small
	// train -> large
	// render CannotFit 0/2 nodes are available: 2 Insufficient nvidia.com/gpu.
}

// Why a pod waits is data as well as text.
func ExamplePending() {
	loaded, err := manifest.Load(manifest.Options{}, manifest.Path("testdata/cluster.yaml"))
	if err != nil {
		log.Fatal(err)
	}
	snapshot, err := flowsched.NewSnapshot(loaded.Objects...)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := flowsched.Schedule(context.Background(), snapshot, flowsched.Config{})
	if err != nil {
		log.Fatal(err)
	}
	waiting := plan.Pending[0]
	for _, rejection := range waiting.Rejections {
		fmt.Println(rejection.Nodes, "nodes:", rejection.Cause, rejection.Detail)
	}
	fmt.Println(waiting.Nearest.Node, "lacks", new(waiting.Nearest.Missing["nvidia.com/gpu"]))
	// Output:
	// 2 nodes: Resource nvidia.com/gpu
	// large lacks 1
}

// A policy is stored, or given as a flag, by its name.
func ExamplePolicy_UnmarshalText() {
	var policy flowsched.Policy
	err := policy.UnmarshalText([]byte("pack"))
	fmt.Println(policy == flowsched.Pack, err)
	// Output: true <nil>
}
