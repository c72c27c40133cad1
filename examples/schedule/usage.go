package main

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity"
)

// use is how much of a resource is requested before and after the plan. The sums are
// only ever drawn, and as floats they cannot overflow.
type use struct{ allocatable, before, after float64 }

// usage is the use of each resource, on a node or on many.
type usage map[v1.ResourceName]use

func (u usage) add(name v1.ResourceName, more use) {
	sum := u[name]
	u[name] = use{sum.allocatable + more.allocatable, sum.before + more.before, sum.after + more.after}
}

type nodeUsage struct {
	node *v1.Node
	usage
}

// usageByNode counts requests as the scheduler does. Nodes of one instance type are
// kept together, so that pools show as blocks.
func usageByNode(r *result) []nodeUsage {
	nodes := make([]nodeUsage, len(r.snapshot.Nodes))
	byName := map[string]usage{}
	for i, node := range r.snapshot.Nodes {
		nodes[i] = nodeUsage{node, usage{}}
		byName[node.Name] = nodes[i].usage
		for _, a := range affinity.Allocatable(node) {
			nodes[i].add(a.Name, use{allocatable: float64(a.Amount)})
		}
	}
	moved := map[flowsched.PodRef]string{} // to "" if evicted
	for _, p := range r.plan.Placements {
		moved[flowsched.PodRef{Namespace: p.Namespace, Name: p.Name}] = p.Node
	}
	for _, e := range r.plan.Evictions {
		moved[flowsched.PodRef{Namespace: e.Namespace, Name: e.Name}] = ""
	}
	for _, pod := range r.snapshot.Pods {
		node, changed := moved[flowsched.PodRef{Namespace: pod.Namespace, Name: pod.Name}]
		var share use
		if holdsRoom(pod) {
			node, share.before = pod.Spec.NodeName, 1
		}
		if holdsRoom(pod) != changed {
			share.after = 1
		}
		if u := byName[node]; u != nil {
			u.add(v1.ResourcePods, share)
			for _, request := range affinity.FootprintOf(pod).Requests {
				u.add(request.Name, use{before: share.before * float64(request.Amount), after: share.after * float64(request.Amount)})
			}
		}
	}
	slices.SortFunc(nodes, func(a, b nodeUsage) int {
		return cmp.Or(cmp.Compare(a.node.Labels[v1.LabelInstanceTypeStable], b.node.Labels[v1.LabelInstanceTypeStable]), cmp.Compare(a.node.Name, b.node.Name))
	})
	return nodes
}

func total(nodes []nodeUsage) usage {
	sum := usage{}
	for _, node := range nodes {
		for name, u := range node.usage {
			sum.add(name, u)
		}
	}
	return sum
}

// resources lists those that are offered and requested: CPU and memory, then the others
// from the fullest down.
func (u usage) resources() []v1.ResourceName {
	rank := map[v1.ResourceName]int{v1.ResourceCPU: -2, v1.ResourceMemory: -1}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(u)), func(name v1.ResourceName) bool {
		return u[name].allocatable == 0 || rank[name] == 0 && u[name].before+u[name].after == 0
	})
	slices.SortStableFunc(names, func(a, b v1.ResourceName) int {
		return cmp.Or(cmp.Compare(rank[a], rank[b]), cmp.Compare(u[b].after/u[b].allocatable, u[a].after/u[a].allocatable))
	})
	return names
}

type zone struct {
	name  string
	nodes []nodeUsage
}

// byZone returns at most the given number of zones; the last takes any that remain.
func byZone(nodes []nodeUsage, most int) []zone {
	members := map[string][]nodeUsage{}
	for _, n := range nodes {
		name := cmp.Or(n.node.Labels[v1.LabelTopologyZone], n.node.Labels[v1.LabelFailureDomainBetaZone], "no zone")
		members[name] = append(members[name], n)
	}
	var zones []zone
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if len(zones) < most {
			zones = append(zones, zone{name, members[name]})
		} else {
			zones[most-1] = zone{count(len(members)-most+1, "other zone"), append(zones[most-1].nodes, members[name]...)}
		}
	}
	return zones
}
