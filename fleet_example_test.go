package flowsched_test

import (
	"context"
	"fmt"
	"log"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/manifest"
)

// demoFleet reads three nodes that are under half full, two pods that wait, and a catalog.
func demoFleet() (*flowsched.Snapshot, flowsched.FleetOptions) {
	read := func(path string) *manifest.Result {
		loaded, err := manifest.Load(manifest.Options{}, manifest.Path(path))
		if err != nil {
			log.Fatal(err)
		}
		return loaded
	}
	snapshot, err := flowsched.NewSnapshot(read("examples/fleet/demo.yaml").Objects...)
	if err != nil {
		log.Fatal(err)
	}
	catalog, err := flowsched.ReadCatalog(read("examples/fleet/catalog.yaml").Objects...)
	if err != nil {
		log.Fatal(err)
	}
	return snapshot, flowsched.FleetOptions{Catalog: catalog}
}

func ExampleProvision() {
	snapshot, options := demoFleet()
	answer, err := flowsched.Provision(context.Background(), snapshot, flowsched.Config{}, options)
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range answer.Nodes {
		fmt.Println("buy a", node.Template, "for", node.Price)
	}
	for _, p := range answer.Pending {
		fmt.Println(p.Name, p.Message)
	}
	// Output:
	// buy a medium for 0.38
	// train 0/4 nodes are available: 4 Insufficient nvidia.com/gpu. No template helps: 0/3 would take it: 3 Insufficient nvidia.com/gpu.
}

// The node runs two replicas, whose budget lets one go at a time.
func ExampleDrain() {
	snapshot, options := demoFleet()
	answer, err := flowsched.Drain(context.Background(), snapshot, flowsched.Config{}, []string{"node-b"}, options)
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range answer.Steps {
		fmt.Println("evict", step.Evictions, "and remove", step.Removed)
	}
	for _, p := range answer.Pending {
		if p.Reason == flowsched.CannotLeave {
			fmt.Println(p.Name, "stays:", p.Message)
		}
	}
	// Output:
	// evict [default/web-3] and remove []
	// evict [default/web-4] and remove [node-b]
}

func ExampleConsolidate() {
	snapshot, options := demoFleet()
	options.MaxMoves = new(1)
	answer, err := flowsched.Consolidate(context.Background(), snapshot, flowsched.Config{}, options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("remove %v to save %.2f; limited: %v\n", answer.Removed, answer.CostBefore-answer.CostAfter, answer.Limited)
	fmt.Println(flowsched.VerifyFleet(snapshot, flowsched.Config{}, options, answer))
	// Output:
	// remove [node-c] to save 0.38; limited: true
	// <nil>
}

func ExampleDefragment() {
	snapshot, options := demoFleet()
	answer, err := flowsched.Defragment(context.Background(), snapshot, flowsched.Config{}, options)
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range answer.Placements {
		fmt.Println(p.Name, "->", p.Node)
	}
	// Output:
	// web-2 -> node-b
	// report -> node-a
}
