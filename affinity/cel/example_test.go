package cel_test

import (
	"errors"
	"fmt"
	"log"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/affinity/cel"
)

// A scheduler takes the compiler as Config.Selectors. It also works by itself.
func Example() {
	gpu := &resourcev1.Device{Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("80Gi")}}}
	compile := cel.NewCompiler()
	for _, expression := range []string{
		`device.capacity["gpu.example.com"].memory.compareTo(quantity("40Gi")) >= 0`,
		`lists.range(2000).all(i, lists.range(2000).size() > i)`,
	} {
		selects, err := compile(expression)
		if err != nil {
			log.Fatal(err)
		}
		selected, err := selects("gpu.example.com", gpu)
		fmt.Println(selected, errors.Is(err, affinity.ErrCostLimit))
	}
	// Output:
	// true false
	// false true
}
