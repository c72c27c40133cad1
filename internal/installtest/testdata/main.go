// This program stands for a user's: it is built in a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/manifest"
)

func main() {
	input, err := manifest.Load(manifest.Options{Expand: true}, manifest.Path(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	snapshot, err := flowsched.NewSnapshot(input.Objects...)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := flowsched.Schedule(context.Background(), snapshot, flowsched.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := flowsched.Verify(snapshot, plan); err != nil {
		log.Fatal(err)
	}
	for _, p := range plan.Placements {
		fmt.Println(p.Name, p.Node)
	}
}
