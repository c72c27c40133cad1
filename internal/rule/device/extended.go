package device

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// This file is about the extended resources that a device class serves. On a node that offers
// such a resource itself it is an ordinary one. On the others the pod gets a claim for it.

// extendedRequest is one request of that claim.
type extendedRequest struct {
	resourcev1.DeviceRequest
	resource   v1.ResourceName
	containers []string // that use its devices
}

// containersOf lists the init containers, and then the others.
func containersOf(pod *v1.Pod) (all []*v1.Container) {
	for _, list := range [...][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// requestsOf returns a container's requests as the API server completes them.
func requestsOf(c *v1.Container) v1.ResourceList {
	for name := range c.Resources.Limits {
		if _, stated := c.Resources.Requests[name]; !stated {
			all := maps.Clone(c.Resources.Limits)
			maps.Copy(all, c.Resources.Requests)
			return all
		}
	}
	return c.Resources.Requests
}

// extendedRequests returns, by name, a pod's requests for all the resources that classes serve.
func (s *Store) extendedRequests(pod *v1.Pod) (all []extendedRequest) {
	var served []v1.ResourceName
	containers := containersOf(pod)
	for _, c := range containers {
		for name := range requestsOf(c) {
			if strings.Contains(string(name), "/") && !slices.Contains(served, name) && len(s.suppliers.Members(name)) > 0 {
				served = append(served, name)
			}
		}
	}
	for _, name := range served {
		all = append(all, requestsFor(containers, len(pod.Spec.InitContainers), name, s.supplier(name).Name)...)
	}
	slices.SortFunc(all, func(a, b extendedRequest) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// requestsFor returns the requests for one resource. Each container that lasts gets its own. An init
// container that ends borrows from those that start after it, and all such share one for the rest.
func requestsFor(containers []*v1.Container, inits int, resource v1.ResourceName, class string) (all []extendedRequest) {
	amount := func(i int) int64 {
		q := requestsOf(containers[i])[resource]
		return max(q.Value(), 0)
	}
	newRequest := func(i int, count int64) extendedRequest {
		position := slices.Index(slices.Sorted(maps.Keys(requestsOf(containers[i]))), resource)
		return extendedRequest{resourcev1.DeviceRequest{
			Name:    fmt.Sprintf("container-%d-request-%d", i, position),
			Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count},
		}, resource, []string{containers[i].Name}}
	}
	lasts := func(i int) bool {
		return i >= inits || valueOf(containers[i].RestartPolicy) == v1.ContainerRestartPolicyAlways
	}
	var owners []int // by request
	for i := range containers {
		if lasts(i) && amount(i) > 0 {
			all, owners = append(all, newRequest(i, amount(i))), append(owners, i)
		}
	}
	var rest extendedRequest
	var sharers []string
	for i := range inits {
		if lasts(i) {
			continue
		}
		short := amount(i)
		for j := 0; j < len(owners) && short > 0; j++ {
			if owners[j] > i {
				short, all[j].containers = short-all[j].Exactly.Count, append(all[j].containers, containers[i].Name)
			}
		}
		if short > 0 {
			sharers = append(sharers, containers[i].Name)
		}
		if short > valueOf(rest.Exactly).Count {
			rest = newRequest(i, short)
		}
	}
	if rest.containers = sharers; len(sharers) > 0 {
		all = append(all, rest)
	}
	return all
}

// extendedClaimName is the name of the claim that is made for a pod. It follows from the pod, so that
// the claim's event can be told when it comes.
func extendedClaimName(pod *v1.Pod) string {
	const longestPrefix = 220 // a name may have 253 characters
	sum := sha256.Sum256(model.AppendText(nil, pod.Name, string(pod.UID)))
	return fmt.Sprintf("%s-extended-resources-%x", strings.TrimRight(pod.Name[:min(len(pod.Name), longestPrefix)], ".-"), sum[:4])
}

// extendedOwner returns the pod for whose extended resources a claim was made, if it was.
func extendedOwner(claim *resourcev1.ResourceClaim) (pod model.Ref, ok bool) {
	owner := metav1.GetControllerOfNoCopy(claim)
	if owner == nil || claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "true" {
		return pod, false
	}
	return model.Ref{Namespace: model.KeyOf(claim).Namespace, Name: owner.Name, UID: owner.UID}, true
}

// supply is an extended resource as one plan sees it.
type supply struct {
	name     v1.ResourceName
	devices  *match
	ordinary labels.Bitset // the nodes that offer it themselves
}

// supplyOf returns nil if no node would get the resource from devices.
func (r *Rules) supplyOf(q *extendedRequest) (*supply, error) {
	s, known := r.supplies[q.resource]
	if known {
		return s, nil
	}
	a, err := r.newAsk(q.Name, q.Exactly, false)
	if err != nil {
		return nil, fmt.Errorf("device class %q: %w", q.Exactly.DeviceClassName, err)
	}
	offered := r.Capacity(q.resource)
	for node := range offered {
		if offered[node] == 0 && (a.selectedOn[node] > 0 || a.troubled.Has(node)) {
			s = &supply{q.resource, a.match, r.nodesWhere(func(node int32) bool { return offered[node] > 0 })}
			break
		}
	}
	r.supplies[q.resource] = s
	return s, nil
}

// extendedSpec returns the spec of the claim that a pod needs on some nodes, or nil if on none.
func (r *Rules) extendedSpec(pod *v1.Pod) (*spec, error) {
	if r.store.suppliers.Len() == 0 {
		return nil, nil
	}
	var claim resourcev1.DeviceClaim
	var waived []labels.Bitset
	requests := r.store.extendedRequests(pod)
	for i := range requests {
		s, err := r.supplyOf(&requests[i])
		if err != nil {
			return nil, err
		}
		if s != nil {
			claim.Requests, waived = append(claim.Requests, requests[i].DeviceRequest), append(waived, s.ordinary)
		}
	}
	for name, amount := range pod.Spec.Overhead {
		if !amount.IsZero() && len(r.store.suppliers.Members(name)) > 0 {
			return nil, unsupported{errOverhead}
		}
	}
	if left := r.store.made.Members(model.Ref{Namespace: model.KeyOf(pod).Namespace, Name: pod.Name, UID: pod.UID}); len(left) > 0 && len(requests) > 0 {
		return nil, missing{fmt.Errorf("resourceclaim %q is left from an earlier attempt to bind the pod, and must be deleted", slices.Min(left))}
	}
	if len(waived) == 0 {
		return nil, nil
	}
	return r.specOf(&claim, waived), nil
}

var errOverhead = errors.New("spec.overhead: an extended resource that a device class serves is not supported")
