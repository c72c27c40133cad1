package testkit

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	gpuDriver = "gpu.example.com"
	nicDriver = "nic.example.com"

	numaAttribute  resourcev1.FullyQualifiedName = "example.com/numa"
	modelAttribute resourcev1.FullyQualifiedName = gpuDriver + "/model"
)

// addDevices adds classes, pools and taint rules.
func (g *generator) addDevices() {
	if !g.has(Devices) {
		return
	}
	for i, name := range []string{"gpu", "nic", "any"} {
		class := &resourcev1.DeviceClass{ObjectMeta: g.meta("", name)}
		class.CreationTimestamp = stamp(g.intn(2))
		if i < 2 {
			class.Spec.Selectors = selectors(fmt.Sprintf("device.driver == %q", []string{gpuDriver, nicDriver}[i]))
		}
		if i != 1 && g.oneIn(2) {
			class.Spec.ExtendedResourceName = new(string(gpu))
		}
		if g.oneIn(4) {
			class.Spec.Config = []resourcev1.DeviceClassConfiguration{{DeviceConfiguration: config(name)}}
		}
		push(&g.DeviceClasses, class)
	}
	for _, n := range g.Nodes {
		if !g.oneIn(8) {
			g.addPool(gpuDriver, n.Name, n.Name)
		}
		if !g.oneIn(4) {
			g.addPool(nicDriver, n.Name, n.Name)
		}
	}
	if g.oneIn(4) {
		g.addPool(pick(g, nicDriver, gpuDriver), "fabric", "")
	}
	if g.oneIn(8) {
		rule := &resourcev1.DeviceTaintRule{ObjectMeta: g.meta("", "rule")}
		rule.Spec = resourcev1.DeviceTaintRuleSpec{Taint: g.deviceTaint(), DeviceSelector: pick(g,
			&resourcev1.DeviceTaintSelector{Device: new("d0")}, &resourcev1.DeviceTaintSelector{Driver: new(gpuDriver), Pool: new("n0")},
			&resourcev1.DeviceTaintSelector{}, nil)}
		push(&g.DeviceTaintRules, rule)
	}
}

func selectors(expression string) []resourcev1.DeviceSelector {
	return []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}}
}

func config(name string) resourcev1.DeviceConfiguration {
	return resourcev1.DeviceConfiguration{Opaque: &resourcev1.OpaqueDeviceConfiguration{
		Driver: gpuDriver, Parameters: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"from":%q}`, name)},
	}}
}

func (g *generator) deviceTaint() resourcev1.DeviceTaint {
	return resourcev1.DeviceTaint{Key: pick(g, "t0", "t1"), Value: pick(g, "", "x"), Effect: pick(g,
		resourcev1.DeviceTaintEffectNoSchedule, resourcev1.DeviceTaintEffectNoExecute, resourcev1.DeviceTaintEffectNoSchedule, resourcev1.DeviceTaintEffectNone)}
}

// drawReach sets one of the three ways to reach nodes.
func (g *generator) drawReach(name **string, all **bool, selector **v1.NodeSelector) {
	switch g.intn(4) {
	case 0:
		*all = new(true)
	case 1:
		*name = new(g.nodeName())
	default:
		*selector = nodesWith(v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: zoneKey, Operator: v1.NodeSelectorOpIn, Values: []string{g.zone()}}}})
	}
}

func nodesWith(term v1.NodeSelectorTerm) *v1.NodeSelector {
	return &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}}
}

// addPool adds the slices of one pool, which is a node's unless that is "". Now and then the pool is
// incomplete or invalid, or a slice is left from another generation.
func (g *generator) addPool(driver, name, node string) {
	var pool []*resourcev1.ResourceSlice
	addSlice := func() *resourcev1.ResourceSliceSpec {
		s := &resourcev1.ResourceSlice{ObjectMeta: g.meta("", fmt.Sprint(name, "-", driver, "-", len(pool)))}
		s.Spec.Driver, s.Spec.Pool = driver, resourcev1.ResourcePool{Name: name, Generation: 2}
		if node == "" {
			g.drawReach(&s.Spec.NodeName, &s.Spec.AllNodes, &s.Spec.NodeSelector)
		} else {
			s.Spec.NodeName = new(node)
		}
		push(&pool, s)
		return &s.Spec
	}
	counted, shareable, serial := g.oneIn(4), g.oneIn(4), 0
	for range pick(g, 1, 1, 1, 2) {
		s := addSlice()
		if node == "" && g.oneIn(4) {
			s.NodeName, s.AllNodes, s.NodeSelector, s.PerDeviceNodeSelection = nil, nil, nil, new(true)
		}
		for range 2 + g.intn(4) {
			d := g.device(fmt.Sprint("d", serial), counted, shareable)
			if s.PerDeviceNodeSelection != nil {
				g.drawReach(&d.NodeName, &d.AllNodes, &d.NodeSelector)
			}
			push(&s.Devices, d)
			serial++
		}
		if g.oneIn(8) { // so that the next slice repeats a name
			serial--
		}
	}
	if counted {
		s := addSlice()
		for _, card := range []string{"card0", "card1"}[:pick(g, 2, 2, 2, 2, 2, 2, 2, 1)] {
			push(&s.SharedCounters, resourcev1.CounterSet{Name: card, Counters: map[string]resourcev1.Counter{"parts": {Value: g.quantity("4", "2", "3", "4")}}})
		}
	}
	count := int64(len(pool))
	if g.oneIn(16) {
		count = pick(g, count+1, 1)
	}
	if g.oneIn(16) {
		s := addSlice()
		s.Pool.Generation, s.Devices = pick[int64](g, 1, 3), []resourcev1.Device{g.device("d0", false, shareable)}
	}
	for _, s := range pool {
		s.Spec.Pool.ResourceSliceCount = count
	}
	push(&g.ResourceSlices, pool...)
}

func (g *generator) device(name string, counted, shareable bool) resourcev1.Device {
	d := resourcev1.Device{Name: name, Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
		pick(g, "model", resourcev1.QualifiedName(modelAttribute)): {StringValue: new(pick(g, "a", "b"))},
	}}
	if !g.oneIn(16) {
		d.Attributes[resourcev1.QualifiedName(numaAttribute)] = resourcev1.DeviceAttribute{IntValue: new(int64(g.intn(2)))}
	}
	memory := resourcev1.DeviceCapacity{Value: g.quantity("8Gi", "4Gi")}
	if shareable && !g.oneIn(4) {
		d.AllowMultipleAllocations = new(true)
		memory.RequestPolicy = pick(g, nil,
			&resourcev1.CapacityRequestPolicy{Default: new(resource.MustParse("1Gi"))},
			&resourcev1.CapacityRequestPolicy{Default: new(resource.MustParse("2Gi")), ValidValues: []resource.Quantity{resource.MustParse("2Gi"), resource.MustParse("4Gi")}},
			&resourcev1.CapacityRequestPolicy{Default: new(resource.MustParse("2Gi")), ValidRange: &resourcev1.CapacityRequestPolicyRange{
				Min: new(resource.MustParse("2Gi")), Step: new(resource.MustParse("1Gi")), Max: new(resource.MustParse("4Gi")),
			}})
	}
	if !g.oneIn(8) {
		d.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": memory}
		if g.oneIn(8) {
			d.Capacity["cores"] = resourcev1.DeviceCapacity{Value: resource.MustParse("1")}
		}
	}
	if counted && !g.oneIn(8) {
		d.ConsumesCounters = []resourcev1.DeviceCounterConsumption{{
			CounterSet: pick(g, "card0", "card1"), Counters: map[string]resourcev1.Counter{"parts": {Value: g.quantity("1", "2", "2", "4")}},
		}}
	}
	if g.oneIn(8) {
		push(&d.Taints, g.deviceTaint())
	}
	if g.oneIn(16) {
		d.BindsToNode, d.BindingConditions, d.BindingFailureConditions = new(g.oneIn(2)), []string{"Attached"}, []string{"Failed"}
	}
	return d
}

func (g *generator) deviceRequest() *resourcev1.ExactDeviceRequest {
	r := &resourcev1.ExactDeviceRequest{DeviceClassName: pick(g, "gpu", "gpu", "any", "nic"), Count: pick[int64](g, 0, 1, 1, 2, 1, 2, 3, 1)}
	if g.oneIn(64) {
		r.DeviceClassName = "missing"
	}
	if g.oneIn(8) {
		r.AllocationMode, r.Count = resourcev1.DeviceAllocationModeAll, 0
	}
	if g.oneIn(4) {
		r.Selectors = selectors(pick(g,
			`device.attributes["gpu.example.com"].?model.orValue("") == "a"`,
			`has(device.capacity[device.driver].memory) && device.capacity[device.driver].memory.compareTo(quantity("8Gi")) >= 0`,
			`!device.allowMultipleAllocations`,
			`device.attributes["example.com"].numa == 0`, // which fails on some devices
		))
	}
	if g.oneIn(4) {
		r.Tolerations = []resourcev1.DeviceToleration{pick(g,
			resourcev1.DeviceToleration{Operator: resourcev1.DeviceTolerationOpExists}, resourcev1.DeviceToleration{Key: "t0", Value: "x"},
			resourcev1.DeviceToleration{Key: "t1", Operator: resourcev1.DeviceTolerationOpExists, Effect: resourcev1.DeviceTaintEffectNoSchedule})}
	}
	if g.oneIn(4) {
		r.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": g.quantity("1Gi", "2500Mi", "4Gi", "5Gi")}}
		if g.oneIn(8) {
			r.Capacity.Requests["cores"] = resource.MustParse("300m")
		}
	}
	return r
}

func (g *generator) deviceClaim() (claim resourcev1.DeviceClaim) {
	var names []string
	for i := range pick(g, 1, 1, 2, 1, 1, 2, 1, 3) {
		r := resourcev1.DeviceRequest{Name: fmt.Sprint("r", i)}
		push(&names, r.Name)
		if g.oneIn(4) {
			for j := range pick(g, 2, 2, 2, 3) {
				e := g.deviceRequest()
				push(&r.FirstAvailable, resourcev1.DeviceSubRequest{
					Name: fmt.Sprint("s", j), DeviceClassName: e.DeviceClassName, Selectors: e.Selectors, AllocationMode: e.AllocationMode,
					Count: e.Count, Tolerations: e.Tolerations, Capacity: e.Capacity,
				})
			}
			push(&names, r.Name+"/s0")
		} else {
			r.Exactly = g.deviceRequest()
			if g.oneIn(16) {
				r.Exactly.AdminAccess = new(true)
			}
		}
		push(&claim.Requests, r)
	}
	some := func() []string {
		if g.oneIn(2) {
			return slices.Compact(several(g, func() string { return pick(g, names...) }))
		}
		return nil
	}
	for range pick(g, 0, 0, 1, 0, 0, 1, 0, 2) {
		c, attribute := resourcev1.DeviceConstraint{Requests: some()}, new(pick(g, numaAttribute, modelAttribute))
		if g.oneIn(4) {
			c.DistinctAttribute = attribute
		} else {
			c.MatchAttribute = attribute
		}
		push(&claim.Constraints, c)
	}
	if g.oneIn(8) {
		push(&claim.Config, resourcev1.DeviceClaimConfiguration{Requests: some(), DeviceConfiguration: config("claim")})
	}
	return claim
}

// claimer returns a function that gives each replica of a workload its resource claims: one made from a
// template, one that all share, both or neither. A replica that is bound gets its claims allocated.
func (g *generator) claimer(name, namespace string) func(*v1.Pod) {
	if !g.uses(Devices, 2) || g.has(Volumes) && g.oneIn(2) { // with both, too few pods would fit anywhere
		return func(*v1.Pod) {}
	}
	newClaim := func(name string, spec *resourcev1.DeviceClaim) *resourcev1.ResourceClaim {
		claim := &resourcev1.ResourceClaim{ObjectMeta: g.meta(namespace, name), Spec: resourcev1.ResourceClaimSpec{Devices: *spec.DeepCopy()}}
		push(&g.ResourceClaims, claim)
		return claim
	}
	var shared *resourcev1.ResourceClaim
	if g.oneIn(4) {
		shared = newClaim(name, new(g.deviceClaim()))
	}
	own, spec := shared == nil || g.oneIn(4), g.deviceClaim()
	return func(pod *v1.Pod) {
		if shared != nil {
			push(&pod.Spec.ResourceClaims, v1.PodResourceClaim{Name: "shared", ResourceClaimName: new(shared.Name)})
			g.allocate(shared, pod)
		}
		if !own {
			return
		}
		claim := newClaim(pod.Name+"-own", &spec)
		claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
		push(&pod.Spec.ResourceClaims, v1.PodResourceClaim{Name: "own", ResourceClaimTemplateName: new(name)})
		push(&pod.Status.ResourceClaimStatuses, v1.PodResourceClaimStatus{Name: "own", ResourceClaimName: new(claim.Name)})
		g.allocate(claim, pod)
		if !g.oneIn(32) {
			return
		}
		switch g.intn(4) {
		case 0:
			pod.Status.ResourceClaimStatuses = nil
		case 1:
			pod.Status.ResourceClaimStatuses[0].ResourceClaimName = nil
		case 2:
			claim.DeletionTimestamp = new(stamp(60))
		default:
			claim.OwnerReferences[0].UID = "other"
		}
		if pod.Spec.NodeName != "" { // whose claims are in order
			pod.Status.ResourceClaimStatuses = []v1.PodResourceClaimStatus{{Name: "own", ResourceClaimName: new(claim.Name)}}
		}
	}
}

// allocate reserves a claim for a bound pod, and now and then allocates one for a pending pod. It
// ignores the requests, and what other claims have.
func (g *generator) allocate(claim *resourcev1.ResourceClaim, pod *v1.Pod) {
	node := pod.Spec.NodeName
	if node != "" {
		push(&claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID})
	} else if g.oneIn(32) {
		node = g.nodeName()
	}
	if node == "" || claim.Status.Allocation != nil {
		return
	}
	a := &resourcev1.AllocationResult{}
	if !g.oneIn(8) {
		a.NodeSelector = nodesWith(v1.NodeSelectorTerm{MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}}})
	}
	claim.Status.Allocation = a
	pool := pick(g, node, node, node, "fabric")
	offered := slices.DeleteFunc(slices.Clone(g.ResourceSlices), func(s *resourcev1.ResourceSlice) bool { return s.Spec.Pool.Name != pool || len(s.Spec.Devices) == 0 })
	for i := 0; len(offered) > 0 && (i == 0 || i == 1 && g.oneIn(4)); i++ {
		s := pick(g, offered...)
		d := pick(g, s.Spec.Devices...)
		if g.held[[3]string{s.Spec.Driver, pool, d.Name}] {
			continue
		}
		r := resourcev1.DeviceRequestAllocationResult{Request: "r0", Driver: s.Spec.Driver, Pool: pool, Device: d.Name}
		switch {
		case g.oneIn(16):
			r.AdminAccess = new(true)
		case d.AllowMultipleAllocations != nil && g.alwaysShareable(s, d.Name) && !g.oneIn(8):
			r.ShareID, r.ConsumedCapacity = new(g.meta("", "").UID), map[resourcev1.QualifiedName]resource.Quantity{"memory": g.quantity("2Gi", "4Gi")}
		default:
			g.held[[3]string{s.Spec.Driver, pool, d.Name}] = true
		}
		push(&a.Devices.Results, r)
	}
}

// alwaysShareable reports whether every slice of a pool that has the device says that it can be shared.
func (g *generator) alwaysShareable(like *resourcev1.ResourceSlice, name string) bool {
	return !slices.ContainsFunc(g.ResourceSlices, func(s *resourcev1.ResourceSlice) bool {
		return s.Spec.Driver == like.Spec.Driver && s.Spec.Pool.Name == like.Spec.Pool.Name &&
			slices.ContainsFunc(s.Spec.Devices, func(d resourcev1.Device) bool { return d.Name == name && d.AllowMultipleAllocations == nil })
	})
}
