package cluster

import (
	"runtime"

	v1 "k8s.io/api/core/v1"
)

// fetchBatch is how many pods are fetched together. They must stay in the nearest caches until they are read.
const fetchBatch = 16

// fetch brings into the processor's cache what reading some pods will touch. A pod lies in a dozen
// pieces of memory, each found through another, and to read it is to wait for them one by one. Short
// loops over several pods wait for many at once. See BenchmarkSchedule/basic.
func fetch(pods []*v1.Pod) {
	sum := 0
	for _, pod := range pods {
		if pod != nil {
			spec, status := &pod.Spec, &pod.Status
			sum += len(pod.Name) + len(pod.UID) + int(pod.Generation) + len(pod.OwnerReferences) + len(spec.Volumes) + len(spec.Containers) + len(spec.RestartPolicy) + len(spec.NodeName) +
				len(spec.SchedulerName) + len(spec.PriorityClassName) + len(spec.TopologySpreadConstraints) + len(spec.ResourceClaims) +
				len(status.Phase) + len(status.NominatedNodeName) + len(status.ContainerStatuses)
		}
	}
	for _, pod := range pods {
		if pod == nil {
			continue
		}
		sum += len(pod.Labels) + len(pod.Annotations) + first(pod.Name) + first(pod.Namespace) + first(pod.Spec.NodeName) + first(string(pod.Status.Phase))
		for i := range pod.Spec.Containers {
			c := &pod.Spec.Containers[i]
			sum += len(c.Ports) + len(c.Resources.Claims) + len(c.VolumeMounts)
		}
		for i := range pod.Spec.Volumes {
			sum += len(pod.Spec.Volumes[i].Name)
		}
	}
	for _, pod := range pods {
		for i := 0; pod != nil && i < len(pod.Spec.Containers); i++ {
			c := &pod.Spec.Containers[i]
			sum += len(c.Resources.Requests) + len(c.Resources.Limits)
			if len(c.Ports) > 0 {
				sum += int(c.Ports[0].HostPort)
			}
		}
	}
	runtime.KeepAlive(sum)
}

func first(text string) int {
	if text == "" {
		return 0
	}
	return int(text[0])
}
