package flowsched_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/manifest"
)

// Three pods want a large GPU each, and the node has two.
func Example_devices() {
	loaded, err := manifest.Load(manifest.Options{Expand: true}, manifest.Path("testdata/devices.yaml"))
	if err != nil {
		log.Fatal(err)
	}
	scheduler, err := flowsched.New(flowsched.Config{Selectors: cel.NewCompiler()})
	if err != nil {
		log.Fatal(err)
	}
	for _, object := range loaded.Objects {
		err = scheduler.Upsert(object)
		if err != nil {
			log.Fatal(err)
		}
	}
	plan, err := scheduler.Plan(context.Background())
	if err != nil {
		log.Fatal(err)
	}

	for _, p := range plan.Placements {
		writes, err := scheduler.ClaimWrites(p)
		if err != nil {
			log.Fatal(err)
		}
		claim, err := writes[0].Reserve(writes[0].Claim, time.Now()) // a binder passes the API server's copy, and saves this
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(p.Name, "gets", p.Devices[0].Device, "for", claim.Status.ReservedFor[0].Name, claim.Finalizers)
	}
	for _, p := range plan.Pending {
		if p.Reason == flowsched.WaitingForDevice || p.Rejections[0].Cause == flowsched.CauseDevice {
			fmt.Println(p.Name, p.Message)
		}
	}
	// Output:
	// serve-0 gets gpu-1 for serve-0 [resource.kubernetes.io/delete-protection]
	// serve-1 gets gpu-2 for serve-1 [resource.kubernetes.io/delete-protection]
	// serve-2 0/1 nodes are available: 1 node(s) had too few free devices for request "gpu" (1 of gpu.example.com).
}
