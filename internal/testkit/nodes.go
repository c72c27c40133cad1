package testkit

import (
	"fmt"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	hostKey = v1.LabelHostname
	zoneKey = v1.LabelTopologyZone
	rackKey = "rack"
	diskKey = "disk"
	genKey  = "generation"

	gpu       v1.ResourceName = "example.com/gpu"
	hugePages v1.ResourceName = "hugepages-2Mi"
)

type labels = map[string]string

func (g *generator) meta(namespace, name string) metav1.ObjectMeta {
	g.serial++
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(fmt.Sprint("uid-", g.serial))}
}

func (g *generator) quantity(from ...string) resource.Quantity {
	return resource.MustParse(pick(g, from...))
}

func (g *generator) zone() string        { return pick(g, "a", "b", "c") }
func (g *generator) nodeName() string    { return pick(g, g.Nodes...).Name }
func (g *generator) topologyKey() string { return pick(g, hostKey, zoneKey, rackKey) }

func (g *generator) addNode() {
	n := &v1.Node{ObjectMeta: g.meta("", fmt.Sprint("n", len(g.Nodes)))}
	n.Labels = labels{hostKey: n.Name, zoneKey: g.zone(), rackKey: pick(g, "r0", "r1"), diskKey: pick(g, "ssd", "hdd"), genKey: pick(g, "1", "2", "3")}
	if g.oneIn(8) {
		delete(n.Labels, pick(g, zoneKey, rackKey, hostKey, diskKey))
	} else if g.oneIn(32) { // a host label need not be unique, and a label may be empty
		n.Labels[pick(g, hostKey, rackKey)] = pick(g, "n0", "")
	}
	room := v1.ResourceList{
		v1.ResourceCPU:    g.quantity("4", "3", "4", "8"),
		v1.ResourceMemory: g.quantity("8Gi", "4Gi", "8Gi", "16Gi"),
		v1.ResourcePods:   g.quantity("110", "110", "6", "3"),
	}
	if g.has(Resources) {
		room[v1.ResourceEphemeralStorage] = g.quantity("10Gi", "2Gi")
		if !g.oneIn(4) {
			room[gpu], room[hugePages] = g.quantity("2", "1", "4", "0"), g.quantity("8Mi", "4Mi")
		}
	}
	n.Status.Allocatable = room
	if g.uses(Resources, 16) {
		n.Status.Allocatable, n.Status.Capacity = nil, room
	}
	if g.uses(Bandwidth, 2) {
		n.Labels["networkCapacity"] = strconv.Itoa(500 * g.intn(4))
	}
	if g.uses(Taints, 4) {
		push(&n.Spec.Taints, v1.Taint{Key: pick(g, "t0", "t1"), Value: pick(g, "", "x"), Effect: pick(g, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute)})
	}
	if g.uses(Soft, 4) {
		push(&n.Spec.Taints, v1.Taint{Key: pick(g, "t0", "t1"), Effect: v1.TaintEffectPreferNoSchedule})
	}
	n.Spec.Unschedulable = g.uses(Cordons, 8)
	for _, feature := range []string{"RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport"} {
		if g.uses(DeclaredFeatures, 2) {
			push(&n.Status.DeclaredFeatures, feature)
		}
	}
	push(&g.Nodes, n)
	push(&g.freeCPU, room.Cpu().MilliValue())
}

func (g *generator) namespace() string {
	if g.uses(Namespaces, 2) {
		return pick(g, "blue", "green")
	}
	return metav1.NamespaceDefault
}

// addNamespaces leaves some out: a namespace needs no object.
func (g *generator) addNamespaces() {
	for _, name := range []string{metav1.NamespaceDefault, "blue", "green"} {
		if g.has(Namespaces) && !g.oneIn(4) {
			ns := &v1.Namespace{ObjectMeta: g.meta("", name)}
			ns.Labels = labels{"team": pick(g, "x", "y")}
			push(&g.Namespaces, ns)
		}
	}
}
