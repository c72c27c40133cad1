package conformance

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"

	"github.com/flowsched/flowsched/internal/model"
)

// Choice is the devices that a plan gives a pod.
type Choice struct {
	Devices []model.Device
	// InGang lets it pass over an alternative that is available.
	InGang bool
}

// markDomain is that of the attributes by which requests are confined to their devices.
const markDomain = "conformance.invalid"

// confinement makes upstream's allocator choose a plan's devices or fail. Each listed device gets a
// mark for its request, and the request a selector for that mark. All else is left as it is, so the
// allocator applies every rule that it has.
type confinement struct {
	*Upstream
	Choice
	node   *v1.Node
	claims []*resourcev1.ResourceClaim
	slices []*resourcev1.ResourceSlice
}

// confine replaces the allocations of some claims by those that upstream makes of the chosen devices.
func (u *Upstream) confine(proposed []*resourcev1.ResourceClaim, node *v1.Node, choice Choice) error {
	all, err := u.profile.SharedDRAManager().ResourceSlices().ListWithDeviceTaintRules()
	if err != nil {
		return err
	}
	c := &confinement{Upstream: u, Choice: choice, node: node}
	for _, slice := range all {
		c.slices = append(c.slices, c.marked(slice))
	}
	for _, claim := range proposed {
		c.claims = append(c.claims, claim.DeepCopy())
	}
	for _, claim := range c.claims {
		for i := range claim.Spec.Devices.Requests {
			if err := c.pin(listedName(claim), &claim.Spec.Devices.Requests[i]); err != nil {
				return err
			}
		}
	}
	results, err := c.allocate()
	if err != nil || len(results) != len(proposed) {
		return fmt.Errorf("the allocator does not take %v (error: %v)", choice.Devices, err)
	}
	for i, claim := range proposed {
		claim.Status.Allocation = &results[i]
	}
	return nil
}

// markOf returns the mark of a request, or "" if the plan gives it nothing.
func (c *confinement) markOf(claim, request string) string {
	if i := slices.IndexFunc(c.Devices, func(d model.Device) bool { return d.Claim == claim && d.Request == request }); i >= 0 {
		return fmt.Sprint("m", i)
	}
	return ""
}

func (c *confinement) marked(slice *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	slice = slice.DeepCopy()
	for i := range slice.Spec.Devices {
		for _, d := range c.Devices {
			if target := &slice.Spec.Devices[i]; d.Driver == slice.Spec.Driver && d.Pool == slice.Spec.Pool.Name && d.Device == target.Name {
				target.Attributes[resourcev1.QualifiedName(markDomain+"/"+c.markOf(d.Claim, d.Request))] = resourcev1.DeviceAttribute{BoolValue: new(true)}
			}
		}
	}
	return slice
}

// pin must see the requests in order. As in upstream's search, an alternative may be passed over only
// if, given the devices of the earlier requests, it leads to no solution.
func (c *confinement) pin(claim string, request *resourcev1.DeviceRequest) error {
	only := func(name string, mode resourcev1.DeviceAllocationMode, selectors *[]resourcev1.DeviceSelector) {
		if mode != resourcev1.DeviceAllocationModeAll { // which leaves no choice
			expression := fmt.Sprintf("%q in device.attributes[%q]", c.markOf(claim, name), markDomain)
			*selectors = append(*selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
		}
	}
	if e := request.Exactly; e != nil {
		only(request.Name, e.AllocationMode, &e.Selectors)
		return nil
	}
	all := request.FirstAvailable
	i := slices.IndexFunc(all, func(sub resourcev1.DeviceSubRequest) bool { return c.markOf(claim, request.Name+"/"+sub.Name) != "" })
	if i < 0 {
		return fmt.Errorf("request %s of %q has no devices", request.Name, claim)
	}
	if i > 0 && !c.InGang {
		request.FirstAvailable = all[:i]
		if results, _ := c.allocate(); len(results) > 0 {
			return fmt.Errorf("request %s of %q passes over an alternative before %s", request.Name, claim, all[i].Name)
		}
	}
	request.FirstAvailable = all[i : i+1]
	only(request.Name+"/"+all[i].Name, all[i].AllocationMode, &all[i].Selectors)
	return nil
}

func (c *confinement) allocate() ([]resourcev1.AllocationResult, error) {
	state, err := c.Upstream.claims.GatherAllocatedState()
	if err != nil {
		return nil, err
	}
	allocator, err := structured.NewAllocator(c.ctx, dynamicresources.AllocatorFeatures(c.features), *state, c.profile.SharedDRAManager().DeviceClasses(), c.slices, c.selectors)
	if err != nil {
		return nil, err
	}
	return allocator.Allocate(c.ctx, c.node, c.claims)
}
