package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/fleet"
)

// This file offers the cluster's own kinds of node as a catalog, and makes copies of them.

// models returns a node of each kind, those that run most of a workload first.
func (x *index) models(found []replica) []*v1.Node {
	onNode := map[string]int{}
	for i := range found {
		onNode[found[i].node]++
	}
	nodes, seen := slices.Clone(x.sortedNodes), map[string]bool{}
	slices.SortStableFunc(nodes, func(a, b *v1.Node) int { return onNode[b.Name] - onNode[a.Name] })
	devices := map[string]int{}
	for _, slice := range x.ResourceSlices {
		devices[*cmp.Or(slice.Spec.NodeName, new(""))] += len(slice.Spec.Devices)
	}
	return slices.DeleteFunc(nodes, func(node *v1.Node) bool {
		if node.Spec.Unschedulable || node.DeletionTimestamp != nil || !fleet.HoldsPods(node) {
			return true
		}
		shared := maps.Clone(node.Labels)
		maps.DeleteFunc(shared, func(key, _ string) bool { return identifies(node, key) })
		kind := fmt.Sprint(shared, node.Spec.Taints, affinity.Allocatable(node), devices[node.Name])
		known := seen[kind]
		seen[kind] = true
		return known
	})
}

// catalog prices nodes so that the fewest are the cheapest, and of as many, the first in the list.
func (x *index) catalog(models []*v1.Node) []fleet.Template {
	const mostAdded = 1e-3
	catalog, at := make([]fleet.Template, len(models)), map[string]*fleet.Template{}
	for i, node := range models {
		catalog[i], at[node.Name] = fleet.Template{Node: node, Price: 1 + mostAdded*float64(i)/float64(len(models))}, &catalog[i]
	}
	add := func(node string, object metav1.Object) {
		if t := at[node]; t != nil {
			t.Objects = append(t.Objects, object)
		}
	}
	for _, limits := range x.CSINodes {
		add(limits.Name, limits)
	}
	for _, slice := range slices.SortedFunc(slices.Values(x.ResourceSlices), byKey) {
		add(*cmp.Or(slice.Spec.NodeName, new("")), slice)
	}
	for _, pod := range x.bound.all {
		if disruption.Futile(pod) && pod.DeletionTimestamp == nil {
			add(pod.Spec.NodeName, pod)
		}
	}
	return catalog
}

// holding estimates how many such pods an empty node holds. It only ranks candidates.
func holding(node *v1.Node, requests v1.ResourceList) float64 {
	n := math.Inf(1)
	for name, request := range requests {
		if allocatable, ok := node.Status.Allocatable[name]; request.Sign() > 0 && (ok || name != v1.ResourcePods) {
			n = min(n, math.Floor(allocatable.AsApproximateFloat64()/request.AsApproximateFloat64()+1e-9))
		}
	}
	return n
}

// identifies reports whether a label holds the node's own name.
func identifies(node *v1.Node, key string) bool {
	value := node.Labels[key]
	return value != "" && (value == node.Name || value == node.Labels[v1.LabelHostname])
}

// copies returns n nodes like one, with the daemons, volume limits and devices that come with them.
func (x *index) copies(like *v1.Node, n int) (objects []metav1.Object) {
	var daemons []*v1.Pod
	for _, pod := range x.bound.all {
		if pod.Spec.NodeName != like.Name || pod.DeletionTimestamp != nil {
			continue
		}
		_, static := pod.Annotations[v1.MirrorPodAnnotationKey]
		if owner, _ := ownerOf(pod); static || owner.kind == kindDaemonSet {
			daemons = append(daemons, pod)
		}
	}
	template := x.catalog([]*v1.Node{like})[0]
	for serial := 1; n > 0; serial++ {
		name := "added-" + strconv.Itoa(serial)
		if x.nodes[name] != nil {
			continue
		}
		n--
		instance := template.Instance(name)
		node := instance[0].(*v1.Node)
		node.Labels = maps.Clone(like.Labels)
		for key := range like.Labels {
			if identifies(like, key) {
				node.Labels[key] = name
			}
		}
		objects = append(objects, instance...)
		for _, daemon := range daemons {
			pod := *daemon
			pod.Name, pod.UID, pod.Spec.NodeName = daemon.Name+"-"+name, daemon.UID+types.UID("-"+name), name
			objects = append(objects, &pod)
		}
	}
	return objects
}
