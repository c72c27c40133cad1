package manifest_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/manifest"
)

func TestWorkloadRefIsKept(t *testing.T) {
	const spec = "spec: {containers: [{name: c, image: i}], workloadRef: {name: w, podGroup: g, podGroupReplicaKey: r}}"
	result := expand(t,
		object("Pod", "name: written", spec), object("Pod", "name: dumped"+live, spec),
		object("Job", "name: job", "spec: {template: {"+spec+"}}"),
		object("scheduling.k8s.io/v1alpha1/Workload", "name: w", "spec: {podGroups: [{name: g, policy: {basic: {}}}]}"))
	var gangs []string
	for _, pod := range only[*v1.Pod](result) {
		key, _ := gang.KeyOf(pod)
		gangs = append(gangs, key.Name)
	}
	check(t, "gangs", []string{"w/g/r", "w/g/r", "w/g/r"}, gangs)
	check(t, "warnings", 0, len(result.Warnings))
	check(t, "objects", 5, len(result.Objects))
}

func TestMalformedWorkloadRefIsNamed(t *testing.T) {
	_, err := try(manifest.Options{}, object("Job", "name: job", "spec: {template: {spec: {containers: [{name: c, image: i}], workloadRef: {name: w}}}}"))
	checkError(t, err, "workloadRef")
}

func TestVolcanoJobLabelsItsPartitions(t *testing.T) {
	result := expand(t, object("batch.volcano.sh/v1alpha1/Job", "name: job",
		"spec: {tasks: [{name: w, replicas: 4, partitionPolicy: {totalPartitions: 2, partitionSize: 2}, template: {spec: {containers: [{name: c, image: i}]}}}]}"))
	var partitions []string
	for _, pod := range only[*v1.Pod](result) {
		partitions = append(partitions, pod.Labels[gang.VolcanoPartitionKey])
	}
	check(t, "partitions", []string{"0", "0", "1", "1"}, partitions)
}
