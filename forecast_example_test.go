package flowsched_test

import (
	"context"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// The release lets one replica be unavailable, which would get "web" moving. But it also
// brings a quota that has no room for the new pods' memory.
func ExampleForecastRelease() {
	input, err := manifest.Load(manifest.Options{}, manifest.Path("examples/forecast/demo.yaml"))
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := flowsched.NewSnapshot(input.Objects...)
	if err != nil {
		log.Fatal(err)
	}
	web := cluster.Deployments[0].DeepCopy()
	web.Spec.Strategy.RollingUpdate.MaxUnavailable.StrVal = "50%"
	quota := &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
	quota.Spec.Hard = v1.ResourceList{v1.ResourceRequestsMemory: resource.MustParse("2Gi")}

	forecasts, err := flowsched.ForecastRelease(context.Background(), cluster, []metav1.Object{web, quota}, flowsched.ForecastConfig{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range forecasts {
		fmt.Println(f.Kind, f.Name, "is", f.Outcome+":", f.Blocked.Reason)
	}
	// Output:
	// Deployment web is stuck: NotAdmitted
}
