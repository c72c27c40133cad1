package synth

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

type node struct {
	name            string
	labels          labels
	taints          []v1.Taint
	capacity, alloc res
	free            res
	pods            int
	devices         []*device
	cordoned, down  bool
	claims          map[string]bool // applications and host ports that tolerate no second copy
}

// machine is an instance type.
type machine struct {
	name             string
	cores, gib, gpus int
}

func (c *cluster) addNode(name, zone string, capacity, reserved res) *node {
	n := &node{name: name, capacity: capacity, alloc: capacity.minus(reserved), claims: map[string]bool{}}
	n.free = n.alloc
	n.labels = labels{
		hostKey: name, zoneKey: zone, "topology.kubernetes.io/region": "region-1",
		"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
	}
	c.nodes = append(c.nodes, n)
	return n
}

// addMachine adds a node with part of its capacity reserved for the system.
func (c *cluster) addMachine(prefix, zone string, m machine) *node {
	n := c.addNode(fmt.Sprintf("%s-%05d", prefix, len(c.nodes)), zone,
		res{m.cores * 1000, m.gib * gi, m.gpus}, res{cpu: 70 + m.cores*5/2, mem: 1100 + m.gib*24})
	n.labels[typeKey] = m.name
	return n
}

func (n *node) hasRoom(r res) bool { return n.pods < 110 && r.fits(n.free) }

func (n *node) take(r res) {
	n.free = n.free.minus(r)
	n.pods++
}

func (c *cluster) nodeObject(n *node) *v1.Node {
	amounts := func(r res, diskGiB int64) v1.ResourceList {
		l := r.list()
		l[v1.ResourcePods] = *resource.NewQuantity(110, resource.DecimalSI)
		l[v1.ResourceEphemeralStorage] = *resource.NewQuantity(diskGiB<<30, resource.BinarySI)
		l["hugepages-2Mi"] = *resource.NewQuantity(0, resource.DecimalSI)
		return l
	}
	ready := v1.NodeCondition{
		Type: v1.NodeReady, Status: v1.ConditionTrue, Reason: "KubeletReady",
		LastHeartbeatTime: stamp(0), LastTransitionTime: stamp(-30 * day),
	}
	taints := slices.Clone(n.taints)
	if n.cordoned {
		taints = append(taints, *taint(v1.TaintNodeUnschedulable, "", v1.TaintEffectNoSchedule))
	}
	if n.down {
		ready.Status, ready.Reason, ready.LastTransitionTime = v1.ConditionFalse, "KubeletNotReady", stamp(-60)
		taints = append(taints,
			*taint(v1.TaintNodeNotReady, "", v1.TaintEffectNoSchedule),
			v1.Taint{Key: v1.TaintNodeNotReady, Effect: v1.TaintEffectNoExecute, TimeAdded: new(stamp(-60))})
	}
	return &v1.Node{
		ObjectMeta: c.meta("", n.name, -30*day, n.labels),
		Spec:       v1.NodeSpec{Unschedulable: n.cordoned, Taints: taints},
		Status: v1.NodeStatus{
			Capacity:    amounts(n.capacity, 200),
			Allocatable: amounts(n.alloc, 180),
			Conditions:  []v1.NodeCondition{ready},
			Addresses:   []v1.NodeAddress{{Type: v1.NodeHostName, Address: n.name}},
		},
	}
}
