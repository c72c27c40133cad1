package manifest_test

import (
	"fmt"
	"strings"

	"github.com/flowsched/flowsched/manifest"
)

func ExampleLoad() {
	const chart = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db}]}
  volumeClaimTemplates: [{metadata: {name: data}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: db}
---
apiVersion: v1
kind: Pod
metadata: {name: backup}
spec: {nodeselector: {disk: ssd}, containers: [{name: backup}]}
`
	input, err := manifest.Load(manifest.Options{Expand: true}, manifest.Stream("chart.yaml", strings.NewReader(chart)))
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, object := range input.Objects {
		fmt.Printf("%T %s\n", object, object.GetName())
	}
	fmt.Println("skipped:", input.Skipped)
	fmt.Println(input.Rejected[0].Err)
	// Output:
	// *v1.StatefulSet db
	// *v1.Pod db-0
	// *v1.PersistentVolumeClaim data-db-0
	// *v1.Pod db-1
	// *v1.PersistentVolumeClaim data-db-1
	// skipped: map[ConfigMap:1]
	// chart.yaml:17: document 3 (Pod default/backup): spec.nodeselector: unknown field; did you mean "nodeSelector"?
}
