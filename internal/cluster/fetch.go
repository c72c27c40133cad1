package cluster

import (
	"runtime"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// fetchBatch is how many pods are fetched together. They must stay in the nearest caches until they are read.
const fetchBatch = 16

// fetch brings into the processor's cache what reading some pods will touch. A pod lies in a dozen
// pieces of memory, each found through another, and to read it is to wait for them one by one. Short
// loops over several pods wait for many at once. See BenchmarkSchedule/basic.
func fetch(pods []*v1.Pod) {
	if slices.Contains(pods, nil) {
		return
	}
	sum := 0
	for _, pod := range pods {
		spec, status := &pod.Spec, &pod.Status
		sum += len(pod.Name) + len(pod.UID) + int(pod.Generation) + len(pod.OwnerReferences)
		sum += len(spec.Volumes) + len(spec.Containers) + len(spec.RestartPolicy) + len(spec.NodeName) + len(spec.Subdomain)
		sum += len(spec.SchedulerName) + len(spec.PriorityClassName) + len(spec.TopologySpreadConstraints) + len(spec.ResourceClaims)
		sum += len(status.Phase) + len(status.NominatedNodeName) + len(status.ContainerStatuses) + len(status.Conditions)
	}
	for _, pod := range pods {
		spec := &pod.Spec
		sum += len(pod.Labels) + len(pod.Annotations) + first(pod.Name) + first(pod.Namespace) + first(spec.NodeName) + first(string(pod.Status.Phase))
		sum += len(spec.NodeSelector) + len(spec.Overhead)
		if spec.Priority != nil {
			sum += int(*spec.Priority)
		}
		if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
			sum++
		}
		for i := range pod.Status.Conditions {
			sum += len(pod.Status.Conditions[i].Type)
		}
		for i := range spec.Containers {
			sum += len(spec.Containers[i].Ports) + len(spec.Containers[i].Resources.Claims) + len(spec.Containers[i].VolumeMounts)
		}
		for i := range spec.Volumes {
			if v := &spec.Volumes[i]; v.AWSElasticBlockStore != nil || v.PersistentVolumeClaim != nil || v.AzureDisk != nil || v.Ephemeral != nil {
				sum++
			}
		}
	}
	for _, pod := range pods {
		for i := range pod.Spec.Containers {
			c := &pod.Spec.Containers[i]
			sum += len(c.Resources.Requests) + len(c.Resources.Limits)
			if len(c.Ports) > 0 {
				sum += int(c.Ports[0].HostPort)
			}
		}
	}
	for _, pod := range pods { // no key is empty, so this reads of each map only where its keys are
		sum += len(pod.Labels[""]) + len(pod.Spec.NodeSelector[""])
		for i := range pod.Spec.Containers {
			resources := &pod.Spec.Containers[i].Resources
			sum += len(resources.Requests[""].Format) + len(resources.Limits[""].Format)
		}
	}
	for _, pod := range pods {
		for i := range pod.Spec.Containers {
			resources := &pod.Spec.Containers[i].Resources
			sum += len(resources.Requests[v1.ResourceMemory].Format) + len(resources.Limits[v1.ResourceMemory].Format)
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

// fetchHosts is fetch for what entering some pods will touch. See BenchmarkHuge.
func (s *State) fetchHosts(pods []*Pod) {
	sum := 0
	for _, pod := range pods {
		if pod.Phase == Bound {
			sum += len(s.hosts[pod.host].pods) + int(pod.Shape.Demand.Pods) + len(pod.Shape.Takes)
		}
	}
	for _, pod := range pods {
		if pod.Phase != Bound {
			continue
		}
		if others := s.hosts[pod.host].pods; len(others) > 0 && others[len(others)-1] != nil {
			sum++
		}
	}
	runtime.KeepAlive(sum)
}
