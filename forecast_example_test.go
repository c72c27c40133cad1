package flowsched_test

import (
	"context"
	"fmt"
	"log"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/manifest"
)

// Three replicas, one to a host, on three nodes: the surge pod has nowhere to go.
func ExampleForecastRollouts() {
	input, err := manifest.Load(manifest.Options{}, manifest.Path("examples/forecast/demo.yaml"))
	if err != nil {
		log.Fatal(err)
	}
	snapshot, err := flowsched.NewSnapshot(input.Objects...)
	if err != nil {
		log.Fatal(err)
	}
	forecasts, err := flowsched.ForecastRollouts(context.Background(), snapshot, flowsched.ForecastConfig{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range forecasts {
		fmt.Println(f.Name, "is", f.Outcome)
		for _, fix := range f.Fixes {
			fmt.Println("fix:", fix.Message)
		}
	}
	// Output:
	// web is stuck
	// fix: set maxUnavailable to 1
	// fix: add a node like node-a
}
