package admission

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// defaultResources gives containers the requests and limits that they lack. Within one
// LimitRange the last item counts, and among several the first.
func defaultResources(spec *v1.PodSpec, ranges []*v1.LimitRange) {
	for _, r := range ranges {
		for _, item := range slices.Backward(r.Spec.Limits) {
			if item.Type != v1.LimitTypeContainer {
				continue
			}
			for c := range containers(spec) {
				for _, list := range [...]v1.ResourceList{item.Default, item.Max} {
					addMissing(&c.Resources.Limits, list)
				}
				for _, list := range [...]v1.ResourceList{item.DefaultRequest, item.Default, item.Max, item.Min} {
					addMissing(&c.Resources.Requests, list)
				}
			}
		}
	}
}

// defaultPodResources completes spec.resources from the containers. A missing request is
// theirs, or else the pod's limit, which comes first for huge pages. A missing limit is
// set only if every container has one.
func defaultPodResources(spec *v1.PodSpec) {
	own := spec.Resources
	if own == nil || len(own.Requests)+len(own.Limits) == 0 {
		return
	}
	pod := &v1.Pod{Spec: *spec}
	requests := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
	limits := resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{})
	offer := func(list *v1.ResourceList, name v1.ResourceName, amount resource.Quantity) {
		if resourcehelper.IsSupportedPodLevelResource(name) {
			addMissing(list, v1.ResourceList{name: amount})
		}
	}
	for name, amount := range limits {
		if _, requested := own.Requests[name]; isHugePages(name) && !requested {
			offer(&own.Limits, name, amount)
		}
	}
	for name, amount := range requests {
		if _, limited := own.Limits[name]; !isHugePages(name) || !limited {
			offer(&own.Requests, name, amount)
		}
	}
	for name, amount := range own.Limits {
		offer(&own.Requests, name, amount)
	}
	for name, request := range own.Requests {
		if limit, ok := limits[name]; ok && lacking(spec, name, limitsOf) == nil {
			offer(&own.Limits, name, larger(limit, request))
		}
	}
}

func requestsOf(c *v1.Container) v1.ResourceList { return c.Resources.Requests }
func limitsOf(c *v1.Container) v1.ResourceList   { return c.Resources.Limits }

// lacking returns the first container whose requests or limits leave a resource out.
func lacking(spec *v1.PodSpec, name v1.ResourceName, list func(*v1.Container) v1.ResourceList) *v1.Container {
	for c := range containers(spec) {
		if _, ok := list(c)[name]; !ok {
			return c
		}
	}
	return nil
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}

func checkPodBounds(pod *v1.Pod, ranges []*v1.LimitRange) error {
	for _, r := range ranges {
		for _, item := range r.Spec.Limits {
			switch item.Type {
			case v1.LimitTypeContainer:
				for c := range containers(&pod.Spec) {
					if err := checkBounds(&item, c.Resources.Requests, c.Resources.Limits); err != nil {
						return fmt.Errorf("LimitRange %q refuses container %q: %w", r.Name, c.Name, err)
					}
				}
			case v1.LimitTypePod:
				options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
				if err := checkBounds(&item, resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options)); err != nil {
					return fmt.Errorf("LimitRange %q refuses the pod: %w", r.Name, err)
				}
			}
		}
	}
	return nil
}

func checkClaimBounds(claim *v1.PersistentVolumeClaim, ranges []*v1.LimitRange) error {
	requests := claim.Spec.Resources.Requests
	for _, r := range ranges {
		for _, item := range r.Spec.Limits {
			if item.Type != v1.LimitTypePersistentVolumeClaim {
				continue
			}
			if err := cmp.Or(checkMinimum(item.Min, requests, nil), checkMaximum(item.Max, "request", requests, nil)); err != nil {
				return fmt.Errorf("LimitRange %q refuses the claim: %w", r.Name, err)
			}
		}
	}
	return nil
}

func checkBounds(item *v1.LimitRangeItem, requests, limits v1.ResourceList) error {
	return cmp.Or(checkMinimum(item.Min, requests, limits), checkMaximum(item.Max, "limit", limits, requests),
		checkRatio(item.MaxLimitRequestRatio, requests, limits))
}

func checkMinimum(bounds, requests, limits v1.ResourceList) error {
	return firstFault(bounds, func(name v1.ResourceName, least resource.Quantity) error {
		request, requested := requests[name]
		switch limit, limited := limits[name]; {
		case !requested:
			return fmt.Errorf("it has no %s request, and the minimum is %v", name, &least)
		case request.Cmp(least) < 0:
			return fmt.Errorf("its %s request of %v is below the minimum of %v", name, &request, &least)
		case limited && limit.Cmp(least) < 0:
			return fmt.Errorf("its %s limit of %v is below the minimum of %v", name, &limit, &least)
		}
		return nil
	})
}

// checkMaximum bounds the amounts that must be stated, which go by the given word, and
// the requests beside them.
func checkMaximum(bounds v1.ResourceList, word string, amounts, requests v1.ResourceList) error {
	return firstFault(bounds, func(name v1.ResourceName, most resource.Quantity) error {
		amount, stated := amounts[name]
		switch request := requests[name]; {
		case !stated:
			return fmt.Errorf("it has no %s %s, and the maximum is %v", name, word, &most)
		case request.Cmp(most) > 0:
			return fmt.Errorf("its %s request of %v is above the maximum of %v", name, &request, &most)
		case amount.Cmp(most) > 0:
			return fmt.Errorf("its %s %s of %v is above the maximum of %v", name, word, &amount, &most)
		}
		return nil
	})
}

func checkRatio(bounds, requests, limits v1.ResourceList) error {
	return firstFault(bounds, func(name v1.ResourceName, most resource.Quantity) error {
		request, limit := requests[name], limits[name]
		if request.IsZero() || limit.IsZero() {
			return fmt.Errorf("it needs a %s request and limit, whose ratio may be at most %v", name, &most)
		}
		allowed := request.DeepCopy()
		allowed.AsDec().Mul(allowed.AsDec(), most.AsDec())
		if limit.Cmp(allowed) > 0 {
			return fmt.Errorf("its %s limit of %v is more than %v times its request of %v", name, &limit, &most, &request)
		}
		return nil
	})
}

// firstFault checks each resource, and returns the fault of the first by name.
func firstFault(list v1.ResourceList, check func(v1.ResourceName, resource.Quantity) error) (fault error) {
	var first v1.ResourceName
	for name, amount := range list {
		if err := check(name, amount); err != nil && (fault == nil || name < first) {
			first, fault = name, err
		}
	}
	return fault
}
