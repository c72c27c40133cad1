package verify

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

const (
	bandwidthRequestLabel  = "networkRequirement"
	bandwidthCapacityLabel = "networkCapacity"
)

// amounts counts CPU in millicores and the rest in whole units, rounded up and
// clamped between 0 and the largest int64.
type amounts map[v1.ResourceName]int64

func amountsOf(list v1.ResourceList) amounts {
	a := make(amounts, len(list))
	for name, q := range list {
		var scale resource.Scale
		if name == v1.ResourceCPU {
			scale = resource.Milli
		}
		a[name] = max(0, q.ScaledValue(scale))
		if q.Sign() > 0 && q.AsApproximateFloat64()*math.Pow10(-int(scale)) >= math.MaxInt64 {
			a[name] = math.MaxInt64
		}
	}
	return a
}

func (p *pod) parseRequests() {
	d := &v1.Pod{Status: p.Status, Spec: v1.PodSpec{
		Containers:     p.withRequests(p.Spec.Containers),
		InitContainers: p.withRequests(p.Spec.InitContainers),
		Overhead:       p.firstOf(p.Spec.Overhead),
	}}
	if r := p.Spec.Resources; r != nil && len(r.Requests)+len(r.Limits) > 0 {
		// A pod-level request defaults to the containers' sum, then to the pod's limit.
		// Huge pages cannot be overcommitted, so there the limit comes first.
		sum := resourcehelper.AggregateContainerRequests(d, resourcehelper.PodResourcesOptions{})
		hugeLimits := maps.Clone(r.Limits)
		maps.DeleteFunc(hugeLimits, func(name v1.ResourceName, _ resource.Quantity) bool {
			return !strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
		})
		d.Spec.Resources = &v1.ResourceRequirements{Requests: p.firstOf(r.Requests, hugeLimits, sum, r.Limits)}
	}
	p.holds = amountsOf(resourcehelper.PodRequests(d, resourcehelper.PodResourcesOptions{
		UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}))
	if p.Spec.NodeName == "" {
		p.requests = amountsOf(resourcehelper.PodRequests(d, resourcehelper.PodResourcesOptions{}))
	}
}

// withRequests copies what counts of containers, with limits standing in for missing requests.
func (p *pod) withRequests(containers []v1.Container) []v1.Container {
	out := make([]v1.Container, len(containers))
	for i := range containers {
		c := &containers[i]
		out[i].Name, out[i].RestartPolicy = c.Name, c.RestartPolicy
		out[i].Resources.Requests = p.firstOf(c.Resources.Requests, c.Resources.Limits)
	}
	return out
}

// firstOf takes each resource from the first list that has it, rounded up to
// thousandths as the API server stores it.
func (p *pod) firstOf(lists ...v1.ResourceList) v1.ResourceList {
	out := v1.ResourceList{}
	for _, list := range slices.Backward(lists) {
		for name, q := range list {
			q = q.DeepCopy()
			q.RoundUp(resource.Milli)
			out[name] = q
		}
	}
	for _, name := range slices.Sorted(maps.Keys(out)) {
		if q := out[name]; q.Sign() < 0 {
			p.malformed("resources", fmt.Errorf("%q is negative", name))
			delete(out, name)
		}
	}
	return out
}

// left is what the pods leave of a capacity, or 0 if they overfill it.
func left(capacity int64, pods []*pod, takes func(*pod) int64) int64 {
	for _, p := range pods {
		capacity = max(0, capacity-takes(p))
	}
	return capacity
}

func (t *trial) checkResources(at site) *objection {
	if slots := at.allocatable[v1.ResourcePods]; int64(len(at.pods)) >= slots {
		return object(Resource, "all %d pod slots are taken", slots)
	}
	for _, name := range t.resourceNames {
		if at.allocatable[name] == 0 && slices.Contains(t.served, name) {
			continue
		}
		free := left(at.allocatable[name], at.pods, func(p *pod) int64 { return p.holds[name] })
		if want := t.requests[name]; want > free {
			unit := ""
			if name == v1.ResourceCPU {
				unit = "m"
			}
			return object(Resource, "needs %d%s of %q, and %d%s is free", want, unit, name, free, unit)
		}
	}
	return nil
}

func (t *trial) checkBandwidth(at site) *objection {
	value, limited := at.Labels[bandwidthCapacityLabel]
	if !limited || t.bandwidth == 0 {
		return nil
	}
	capacity, err := strconv.ParseUint(value, 10, 63)
	if err != nil {
		return object(Resource, "the node's label %s is malformed: %v", bandwidthCapacityLabel, err)
	}
	if free := left(int64(capacity), at.pods, func(p *pod) int64 { return p.bandwidth }); t.bandwidth > free {
		return object(Resource, "needs %d KB/s of bandwidth, and %d is free", t.bandwidth, free)
	}
	return nil
}
