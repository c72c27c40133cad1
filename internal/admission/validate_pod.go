package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
)

// checkPod finds requests, limits and ports that contradict each other. Faults that a
// single field shows, such as a malformed affinity, are the scheduler's to report.
func checkPod(spec *v1.PodSpec) error {
	err := checkContainers(spec, func(c *v1.Container) error {
		return cmp.Or(checkRequests(&c.Resources), checkHostNetwork(spec, c))
	})
	return cmp.Or(err, checkPodResources(spec), checkHostPorts(spec))
}

// checkTemplate holds a workload's template to more than checkPod asks of a bare pod, which
// is often a sketch of one, with requests alone.
func checkTemplate(t *v1.PodTemplateSpec) error {
	return under("spec.template.", cmp.Or(
		checkLabels("metadata.labels", t.Labels), checkLabels("spec.nodeSelector", t.Spec.NodeSelector), checkPod(&t.Spec),
		checkContainers(&t.Spec, func(c *v1.Container) error { return checkAmounts(&c.Resources) })))
}

// under puts text before an error, such as the start of the path that it begins with.
func under(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s%w", path, err)
}

func checkContainers(spec *v1.PodSpec, check func(*v1.Container) error) error {
	for i := range spec.InitContainers {
		if err := check(&spec.InitContainers[i]); err != nil {
			return fmt.Errorf("spec.initContainers[%d].%w", i, err)
		}
	}
	for i := range spec.Containers {
		if err := check(&spec.Containers[i]); err != nil {
			return fmt.Errorf("spec.containers[%d].%w", i, err)
		}
	}
	return nil
}

func checkLabels(path string, labels map[string]string) error {
	faults := metavalidation.ValidateLabels(labels, field.NewPath(path))
	if len(faults) == 0 {
		return nil
	}
	return slices.MinFunc(faults, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
}

func checkRequests(r *v1.ResourceRequirements) error {
	return firstFault(r.Requests, func(name v1.ResourceName, request resource.Quantity) error {
		switch limit, limited := r.Limits[name]; {
		case limited && request.Cmp(limit) > 0:
			return fmt.Errorf("resources.requests.%s: %v is above the limit of %v", name, request.String(), limit.String())
		case limited && request.Cmp(limit) < 0 && (isExtended(name) || isHugePages(name)):
			return fmt.Errorf("resources.requests.%s: %v must equal the limit of %v", name, request.String(), limit.String())
		}
		return nil
	})
}

func checkAmounts(r *v1.ResourceRequirements) error {
	check := func(name v1.ResourceName, amount resource.Quantity) error {
		standard := name == v1.ResourceCPU || name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage || isHugePages(name)
		_, limited := r.Limits[name]
		rounded := amount.DeepCopy()
		switch whole := rounded.RoundUp(0); {
		case !standard && !strings.Contains(string(name), "/"):
			return fmt.Errorf("%s: unknown resource; one that Kubernetes does not define needs a domain, as in nvidia.com/gpu", name)
		case amount.Sign() < 0:
			return fmt.Errorf("%s: %v is negative", name, &amount)
		case !whole && isExtended(name):
			return fmt.Errorf("%s: %v is not a whole number", name, &amount)
		case !limited && (isExtended(name) || isHugePages(name)):
			return fmt.Errorf("%s: needs a limit of the same amount", name)
		}
		return nil
	}
	return cmp.Or(under("resources.limits.", firstFault(r.Limits, check)), under("resources.requests.", firstFault(r.Requests, check)))
}

// checkPodResources compares spec.resources with the containers'.
func checkPodResources(spec *v1.PodSpec) error {
	own := spec.Resources
	if own == nil {
		return nil
	}
	sums := resourcehelper.AggregateContainerRequests(&v1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	requests := firstFault(own.Requests, func(name v1.ResourceName, request resource.Quantity) error {
		if sum := sums[name]; sum.Cmp(request) > 0 {
			return fmt.Errorf("spec.resources.requests.%s: %v is below the containers' requests of %v", name, &request, &sum)
		}
		return nil
	})
	limits := firstFault(own.Limits, func(name v1.ResourceName, most resource.Quantity) error {
		for _, c := range spec.Containers {
			if limit := c.Resources.Limits[name]; limit.Cmp(most) > 0 {
				return fmt.Errorf("spec.resources.limits.%s: %v is below the limit of container %q, %v", name, &most, c.Name, &limit)
			}
		}
		return nil
	})
	return cmp.Or(under("spec.", checkRequests(own)), requests, limits)
}

func checkHostNetwork(spec *v1.PodSpec, c *v1.Container) error {
	for i, p := range c.Ports {
		if spec.HostNetwork && p.HostPort != 0 && p.ContainerPort != 0 && p.HostPort != p.ContainerPort {
			return fmt.Errorf("ports[%d].hostPort: %d must equal containerPort under hostNetwork", i, p.HostPort)
		}
	}
	return nil
}

func checkHostPorts(spec *v1.PodSpec) error {
	taken := map[v1.ContainerPort]bool{}
	for i := range spec.Containers {
		for j, p := range spec.Containers[i].Ports {
			p.Name, p.ContainerPort = "", 0
			if p.HostPort != 0 && taken[p] {
				return fmt.Errorf("spec.containers[%d].ports[%d].hostPort: %d is given twice", i, j, p.HostPort)
			}
			taken[p] = true
		}
	}
	return nil
}
