package synth

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/model"
)

// The drivers also name the device classes. Each has one pool for each node.
const (
	gpuDriver = "gpu.example.com"
	nicDriver = "nic.example.com"

	rootKey resourcev1.QualifiedName = "resource.kubernetes.io/pcieRoot"
	numaKey resourcev1.QualifiedName = "example.com/numa"
)

// gpuModel describes a node of 8 GPUs on 4 PCIe roots in 2 NUMA domains.
type gpuModel struct {
	name      string
	gib, nics int
}

var a100, l40s, h100 = gpuModel{"a100", 40, 2}, gpuModel{"l40s", 48, 2}, gpuModel{"h100", 80, 4}

type device struct {
	resourcev1.Device
	driver string
	taken  bool
}

// trainer is a workload of the devices scenario.
type trainer struct {
	*workload
	nic     bool
	aligned resourcev1.QualifiedName // the attribute that its devices must share, if any
	gpus    map[gpuModel]int         // that it takes of each model
}

// devices fills about 99% of the healthy GPUs with pods that claim them.
func devices(c *cluster) {
	var menu []*trainer // popular workloads appear several times
	for i := range max(60, c.scaled(200)) {
		// Large pods only fit on a node that is still nearly empty, so they are offered often.
		sizes := []int{1, 1, 2, 1, 8, 1, 1, 4, 1, 1, 2, 1, 1, 1, 8, 1, 2, 1, 4, 1, 1, 1, 8, 1}
		w := c.newTrainer(fmt.Sprintf("app-%03d", i), sizes[i%len(sizes)])
		for range int(c.pareto(4)) {
			menu = append(menu, w)
		}
	}
	for i := range c.scaled(1000) {
		m := pick(c, a100, a100, l40s, h100)
		n, spare := c.addGPUNode(zones[i%len(zones)], m), pick(c, 0, 0, 0, 0, 0, 1)
		for try := 0; try < 200 && len(n.spare(gpuDriver)) > spare; try++ {
			w := pick(c, menu...)
			for i, d := range c.grant(w, n, w.gpus[m]) {
				d.taken = true
				if i == 0 {
					c.plant(w.workload, n)
				}
			}
		}
	}
	shuffle(c, c.pending)
}

// shares has pods that ask for thousandths of a GPU, and for 97% of them in all.
func shares(c *cluster) {
	for i := range c.scaled(500) {
		n := c.addMachine("gpu", zones[i%len(zones)], machine{"g.shared", 96, 768, 0})
		for j := range 8 {
			n.devices = append(n.devices, &device{driver: gpuDriver, Device: resourcev1.Device{
				Name: fmt.Sprint("gpu-", j), AllowMultipleAllocations: new(true),
				Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"milli": {Value: resource.MustParse("1k")}},
			}})
		}
	}
	for left := len(c.nodes) * 8 * 970; left > 0; {
		milli, pods := pick(c, 1000, 1000, 700, 500, 500, 300, 250, 200, 100), 1+c.IntN(c.scaled(60))
		w := c.newWorkload("Job", "shares", "app-"+c.suffix(8), res{cpu: pick(c, 4, 8, 11) * milli, mem: pick(c, 32, 64, 88) * milli})
		r := request(gpuDriver, 1)
		r.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"milli": *resource.NewQuantity(int64(milli), resource.DecimalSI)}}
		w.claim = &resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: r}}}
		c.enqueue(w, pods)
		left -= pods * milli
	}
	shuffle(c, c.pending)
}

func (c *cluster) addGPUNode(zone string, m gpuModel) *node {
	n := c.addMachine("gpu", zone, machine{"g." + m.name, 96, 768, 0})
	add := func(driver, name string, root int, attributes map[resourcev1.QualifiedName]resourcev1.DeviceAttribute) *device {
		attributes[rootKey] = resourcev1.DeviceAttribute{StringValue: new(fmt.Sprintf("pci0000:%d0", root))}
		attributes[numaKey] = resourcev1.DeviceAttribute{IntValue: new(int64(root / 2))}
		n.devices = append(n.devices, &device{driver: driver, Device: resourcev1.Device{Name: name, Attributes: attributes}})
		return n.devices[len(n.devices)-1]
	}
	for i := range 8 {
		d := add(gpuDriver, fmt.Sprint("gpu-", i), i/2, map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"model": {StringValue: new(m.name)}, "index": {IntValue: new(int64(i))}, "uuid": {StringValue: new("GPU-" + c.uid())},
		})
		d.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: *resource.NewQuantity(int64(m.gib)<<30, resource.BinarySI)}}
		if c.chance(0.005) {
			d.Taints, d.taken = []resourcev1.DeviceTaint{{Key: gpuDriver + "/unhealthy", Effect: resourcev1.DeviceTaintEffectNoSchedule}}, true
		}
	}
	for i := range m.nics {
		add(nicDriver, fmt.Sprint("nic-", i), i*4/m.nics, map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"rdma": {BoolValue: new(true)}})
	}
	return n
}

func (n *node) spare(driver string) []*device {
	return slices.DeleteFunc(slices.Clone(n.devices), func(d *device) bool { return d.taken || d.driver != driver })
}

func request(class string, count int, expressions ...string) *resourcev1.ExactDeviceRequest {
	r := &resourcev1.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: int64(count)}
	for _, expression := range expressions {
		push(&r.Selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	return r
}

func (c *cluster) newTrainer(app string, count int) *trainer {
	w := &trainer{workload: c.newWorkload("Job", "devices", app, res{cpu: pick(c, 4000, 8000, 11000), mem: pick(c, 32, 64, 88) * gi}.times(count))}
	gpu, wanted := resourcev1.DeviceRequest{Name: "gpu"}, pick(c, a100, l40s, h100)
	is := func(m gpuModel) string { return fmt.Sprintf("device.attributes[%q].model == %q", gpuDriver, m.name) }
	w.gpus = map[gpuModel]int{a100: count, l40s: count, h100: count}
	switch kind := c.IntN(10); {
	case kind < 3:
		gpu.Exactly, w.gpus = request(gpuDriver, count, is(wanted)), map[gpuModel]int{wanted: count}
	case kind < 6:
		gpu.Exactly = request(gpuDriver, count, fmt.Sprintf(`device.capacity[%q].memory.compareTo(quantity("%dGi")) >= 0`, gpuDriver, wanted.gib))
		maps.DeleteFunc(w.gpus, func(m gpuModel, _ int) bool { return m.gib < wanted.gib })
	case kind < 7 && count <= 2: // a few large GPUs, or else twice as many small ones
		w.gpus = map[gpuModel]int{h100: count, a100: 2 * count}
		for _, m := range []gpuModel{h100, a100} {
			r := request(gpuDriver, w.gpus[m], is(m))
			push(&gpu.FirstAvailable, resourcev1.DeviceSubRequest{Name: m.name, DeviceClassName: gpuDriver, AllocationMode: r.AllocationMode, Count: r.Count, Selectors: r.Selectors})
		}
	default:
		gpu.Exactly = request(gpuDriver, count)
	}
	w.claim, w.nic = &resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{gpu}}, c.chance(0.15*float64(min(count, 4)))
	if w.nic {
		push(&w.claim.Requests, resourcev1.DeviceRequest{Name: "nic", Exactly: request(nicDriver, 1, fmt.Sprintf("device.attributes[%q].rdma", nicDriver))})
	}
	switch {
	case w.nic && count <= 2 && gpu.Exactly != nil:
		w.aligned = rootKey
	case count <= 4 && (w.nic || count > 1 && c.chance(0.3)):
		w.aligned = numaKey
	default:
		return w
	}
	push(&w.claim.Constraints, resourcev1.DeviceConstraint{MatchAttribute: new(resourcev1.FullyQualifiedName(w.aligned))})
	return w
}

// grant draws so many free GPUs of a node, and any NIC, for one pod, or returns nil.
func (c *cluster) grant(w *trainer, n *node, count int) []*device {
	if count == 0 || !n.hasRoom(w.main) {
		return nil
	}
	free := n.spare(gpuDriver)
	shuffle(c, free)
	for _, anchor := range free {
		apart := func(d *device) bool { return !reflect.DeepEqual(d.Attributes[w.aligned], anchor.Attributes[w.aligned]) }
		gpus, nics := slices.DeleteFunc(slices.Clone(free), apart), slices.DeleteFunc(n.spare(nicDriver), apart)
		switch {
		case len(gpus) < count:
		case !w.nic:
			return gpus[:count]
		case len(nics) > 0:
			return append(gpus[:count], nics[0])
		}
	}
	return nil
}

// addDevices adds the classes and the slices, if the nodes have devices.
func (c *cluster) addDevices(s *model.Snapshot) {
	for _, driver := range []string{gpuDriver, nicDriver} {
		before := len(s.ResourceSlices)
		for _, n := range c.nodes {
			spec := resourcev1.ResourceSliceSpec{Driver: driver, NodeName: new(n.name), Pool: resourcev1.ResourcePool{Name: n.name, Generation: 1, ResourceSliceCount: 1}}
			for _, d := range n.devices {
				if d.driver == driver {
					push(&spec.Devices, d.Device)
				}
			}
			if spec.Devices != nil {
				push(&s.ResourceSlices, &resourcev1.ResourceSlice{ObjectMeta: c.meta("", n.name+"-"+driver, -30*day, nil), Spec: spec})
			}
		}
		if len(s.ResourceSlices) > before {
			spec := resourcev1.DeviceClassSpec{Selectors: request(driver, 1, fmt.Sprintf("device.driver == %q", driver)).Selectors}
			push(&s.DeviceClasses, &resourcev1.DeviceClass{ObjectMeta: c.meta("", driver, -30*day, nil), Spec: spec})
		}
	}
}

// addClaim adds the claim that a pod has had made from its workload's template.
func (c *cluster) addClaim(s *model.Snapshot, p *pod, o *v1.Pod) {
	claim := &resourcev1.ResourceClaim{ObjectMeta: c.meta(o.Namespace, o.Name+"-devices-"+c.suffix(5), 0, nil)}
	claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(o, v1.SchemeGroupVersion.WithKind("Pod"))}
	p.claim.DeepCopyInto(&claim.Spec.Devices)
	o.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "devices", ResourceClaimTemplateName: new(p.app)}}
	o.Status.ResourceClaimStatuses = []v1.PodResourceClaimStatus{{Name: "devices", ResourceClaimName: new(claim.Name)}}
	push(&s.ResourceClaims, claim)
}
