package affinity_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/affinity"
)

func asks(list string) string { return `{resources: {requests: {` + list + `}}}` }
func sidecar(list string) string {
	return `{restartPolicy: Always, resources: {requests: {` + list + `}}}`
}

func render(requests []affinity.Request) string {
	var parts []string
	for _, r := range requests {
		parts = append(parts, fmt.Sprintf("%s=%d", r.Name, r.Amount))
	}
	return strings.Join(parts, " ")
}

func TestRequests(t *testing.T) {
	for name, tc := range map[string]struct{ spec, want string }{
		"init containers, sidecars and overhead": {
			`containers: [` + asks("cpu: 100m") + `,` + asks("cpu: 200m") + `], overhead: {cpu: 10m},
			initContainers: [` + sidecar("cpu: 50m") + `,` + asks("cpu: 500m") + `]`, "cpu=560",
		},
		"sidecar before init container": {`containers: [` + asks("cpu: 1") + `], initContainers: [` + sidecar("cpu: 2") + `,` + asks("cpu: 5") + `]`, "cpu=7000"},
		"sidecar after init container":  {`containers: [` + asks("cpu: 1") + `], initContainers: [` + asks("cpu: 5") + `,` + sidecar("cpu: 2") + `]`, "cpu=5000"},
		"extended resource":             {`containers: [` + asks("nvidia.com/gpu: 1") + `]`, "nvidia.com/gpu=1"},
		"memory is in bytes":            {`containers: [` + asks("memory: 1Gi") + `]`, "memory=1073741824"},
		"huge memory does not wrap":     {`containers: [` + asks("memory: 9Pi") + `]`, "memory=10133099161583616"},
		"the largest amount":            {`containers: [` + asks("memory: 4Ei") + `]`, "memory=4611686018427387904"},
		"fractions add up first":        {`containers: [` + asks("memory: 400m") + `,` + asks("memory: 400m") + `]`, "memory=1"},
		"each is stored in thousandths": {`containers: [` + asks("cpu: 100u") + `,` + asks("cpu: 100u") + `]`, "cpu=2"},
		"limit stands in for a request": {`containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 2, memory: 5}}}]`, "cpu=1000 memory=5"},
		"zero request beats the limit":  {`containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 2}}}]`, ""},
		"pod level replaces": {
			`containers: [` + asks("cpu: 1, memory: 5, ephemeral-storage: 7") + `], resources: {requests: {cpu: 3}}, overhead: {cpu: 1}`,
			"cpu=4000 ephemeral-storage=7 memory=5",
		},
		"pod limit fills what containers leave open": {`containers: [` + asks("cpu: 1") + `], resources: {limits: {cpu: 3, memory: 9}}`, "cpu=1000 memory=9"},
		"container's zero beats the pod limit":       {`containers: [` + asks("cpu: 0") + `], resources: {limits: {cpu: 3}}`, ""},
		"pod limit on huge pages beats containers": {
			`containers: [{resources: {limits: {hugepages-2Mi: 2}}}], resources: {limits: {hugepages-2Mi: 8}}`, "hugepages-2Mi=8",
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := podWith(strings.ReplaceAll(tc.spec, "\t", " "))
			same(t, "pending", tc.want, render(translate(t, pod).Requests))
			same(t, "bound", tc.want, render(affinity.FootprintOf(pod).Requests))
		})
	}
}

func TestBoundAmountsAreClamped(t *testing.T) {
	pod := podWith(`containers: [` + asks(`cpu: "1e400", memory: -5, gpu: 1, a/b: 4Ei`) + `,` + asks("memory: 3, a/b: 4Ei") + `]`)
	same(t, "requests", "a/b=4611686018427387904 cpu=4611686018427387904 memory=3", render(affinity.FootprintOf(pod).Requests))
}

func TestAllocatable(t *testing.T) {
	for status, want := range map[string]string{
		`allocatable: {pods: 110, memory: 9Pi, cpu: 1500m}, capacity: {cpu: 2}`: "cpu=1500 memory=10133099161583616 pods=110",
		`capacity: {cpu: 2, x/y: 1}`:                         "cpu=2000 pods=0 x/y=1",
		`allocatable: {cpu: "1e17", memory: -1, pods: 1e30}`: "cpu=4611686018427387904 memory=0 pods=4611686018427387904",
	} {
		same(t, status, want, render(affinity.Allocatable(parse[v1.Node](`status: {`+status+`}`))))
	}
}

// resizingPod draws a pod as the API server stores it, at any stage of a resize.
func resizingPod(t *rapid.T) *v1.Pod {
	quantity := rapid.Map(rapid.SampledFrom([]string{"0", "1", "3", "300m", "1500m", "1.5Gi", "2G", "100Ti"}), resource.MustParse)
	lists := func(names ...v1.ResourceName) *rapid.Generator[v1.ResourceList] {
		return rapid.Map(rapid.MapOf(rapid.SampledFrom(names), quantity), func(m map[v1.ResourceName]resource.Quantity) v1.ResourceList { return m })
	}
	list := lists("cpu", "memory", "ephemeral-storage", "hugepages-2Mi", "a/1", "a/2", "z/1", "z/2", "z/3")
	optional := rapid.OneOf(rapid.Just[v1.ResourceList](nil), list)
	actual := func() *v1.ResourceRequirements {
		if rapid.Bool().Draw(t, "running") {
			return &v1.ResourceRequirements{Requests: optional.Draw(t, "actual")}
		}
		return nil
	}
	pod := &v1.Pod{Spec: v1.PodSpec{Overhead: optional.Draw(t, "overhead")}}
	for i, kind := range rapid.SliceOfN(rapid.SampledFrom([]string{"app", "init", "sidecar"}), 1, 5).Draw(t, "containers") {
		c := v1.Container{Name: fmt.Sprint(i), Resources: v1.ResourceRequirements{Requests: list.Draw(t, "requests")}}
		containers, statuses := &pod.Spec.InitContainers, &pod.Status.InitContainerStatuses
		switch kind {
		case "app":
			containers, statuses = &pod.Spec.Containers, &pod.Status.ContainerStatuses
		case "sidecar":
			c.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		}
		*containers = append(*containers, c)
		if rapid.Bool().Draw(t, "has status") {
			*statuses = append(*statuses, v1.ContainerStatus{Name: c.Name, AllocatedResources: optional.Draw(t, "allocated"), Resources: actual()})
		}
	}
	if rapid.Bool().Draw(t, "pod level") {
		requests := lists("hugepages-2Mi").Draw(t, "huge pages")
		requests["cpu"], requests["memory"] = quantity.Draw(t, "cpu"), quantity.Draw(t, "memory")
		pod.Spec.Resources = &v1.ResourceRequirements{Requests: requests}
	}
	pod.Status.AllocatedResources, pod.Status.Resources = optional.Draw(t, "allocated"), actual()
	if reason := rapid.SampledFrom([]string{"", v1.PodReasonDeferred, v1.PodReasonInfeasible}).Draw(t, "resize"); reason != "" {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodResizePending, Reason: reason}}
	}
	return pod
}

func TestRequestsEqualKubernetes(t *testing.T) {
	reference := func(pod *v1.Pod, bound bool) (requests []affinity.Request) {
		list := helpers.PodRequests(pod.DeepCopy(), helpers.PodResourcesOptions{UseStatusResources: bound, InPlacePodLevelResourcesVerticalScalingEnabled: bound})
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if q := list[name]; name == v1.ResourceCPU && !q.IsZero() {
				requests = append(requests, affinity.Request{Name: name, Amount: q.MilliValue()})
			} else if !q.IsZero() {
				requests = append(requests, affinity.Request{Name: name, Amount: q.Value()})
			}
		}
		return requests
	}
	rapid.Check(t, func(t *rapid.T) {
		pod := resizingPod(t)
		c, err := affinity.Translate(pod)
		if err != nil {
			t.Fatal(err)
		}
		same(t, "pending", reference(pod, false), c.Requests)
		same(t, "bound", reference(pod, true), affinity.FootprintOf(pod).Requests)
	})
}
