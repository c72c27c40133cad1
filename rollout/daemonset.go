package rollout

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// DaemonSet is the part of a DaemonSet that paces its rollout. Replicas is the number
// of nodes that should run it. If Surge is above 0, a node's new pod starts beside the
// old one. Otherwise the old one goes first.
type DaemonSet struct {
	Limits
	// OnDelete leaves old pods alone until someone else deletes them.
	OnDelete bool
}

// DaemonNode is a node, and the DaemonSet's pods that are bound or pinned to it.
type DaemonNode struct {
	Name string
	// Run means that the template selects the node and tolerates its taints. Keep
	// means that a pod which is there may stay, as it may under a NoSchedule taint.
	// Run implies Keep.
	Run, Keep bool
	// Pods are in the order in which they should be kept: bound before pending, then
	// oldest first.
	Pods []Pod
}

// FromDaemonSet applies the defaults and resolves the bounds for this many nodes.
// Unlike a Deployment's, both percents round up, and exactly one bound must be 0.
func FromDaemonSet(set *appsv1.DaemonSet, nodes int32) (DaemonSet, error) {
	if set == nil {
		return DaemonSet{}, fmt.Errorf("the DaemonSet is nil: %w", ErrInvalid)
	}
	strategy := set.Spec.UpdateStrategy
	rolling := valueOr(strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
	maxSurge, maxUnavailable := valueOr(rolling.MaxSurge, intstr.FromInt32(0)), valueOr(rolling.MaxUnavailable, intstr.FromInt32(1))
	surge, surgeOK := writtenShare(maxSurge)
	unavailable, unavailableOK := writtenShare(maxUnavailable)
	const share = "must be an integer of at least 0 or a percent up to 100%"
	var fault string
	switch {
	case nodes < 0:
		fault = fmt.Sprintf("the number of nodes is negative (%d)", nodes)
	case strategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return DaemonSet{Limits: Limits{Replicas: nodes}, OnDelete: true}, nil
	case !rolls(string(strategy.Type)):
		fault = fmt.Sprintf("updateStrategy %q is unknown", strategy.Type)
	case !surgeOK:
		fault = fmt.Sprintf("maxSurge is %q, %s", maxSurge.String(), share)
	case !unavailableOK:
		fault = fmt.Sprintf("maxUnavailable is %q, %s", maxUnavailable.String(), share)
	case (surge == 0) == (unavailable == 0):
		fault = fmt.Sprintf("maxSurge is %s and maxUnavailable is %s, but exactly one must be 0", maxSurge.String(), maxUnavailable.String())
	}
	if fault != "" {
		return DaemonSet{}, invalidObject("DaemonSet", &set.ObjectMeta, fault)
	}
	resolve := func(n int64, from intstr.IntOrString) int32 {
		if from.Type == intstr.String {
			n = (n*int64(nodes) + 99) / 100
		}
		return int32(n)
	}
	return DaemonSet{Limits: Limits{nodes, resolve(surge, maxSurge), resolve(unavailable, maxUnavailable)}}, nil
}

// Next returns the nodes on which to create a pod, and the names of the pods to
// delete. Missing, misplaced and doubled pods are dealt with first, and only a step
// that finds none replaces outdated ones. Kubernetes takes the nodes in no particular
// order, and Next in the order given.
//
// A node whose one pod is available and updated may be left out. So may one whose one
// pod is available and outdated, until its turn comes.
func (d DaemonSet) Next(nodes []DaemonNode) (create, remove []string) {
	for _, node := range nodes {
		active := node.active()
		if node.Run && (len(node.Pods) == 0 || d.Surge > 0 && len(active) == 0) {
			create = append(create, node.Name)
		}
		kept := d.kept(node, active)
		for _, pod := range node.Pods {
			if !pod.Terminating && !slices.Contains(kept, pod) {
				remove = append(remove, pod.Name)
			}
		}
	}
	switch {
	case len(create)+len(remove) > 0 || d.OnDelete:
		return create, remove
	case d.Surge > 0:
		return d.surge(nodes)
	}
	return nil, d.replace(nodes)
}

func (n DaemonNode) active() []Pod {
	inactive := func(p Pod) bool { return p.Terminating || p.Finished }
	if !slices.ContainsFunc(n.Pods, inactive) {
		return n.Pods
	}
	return slices.DeleteFunc(slices.Clone(n.Pods), inactive)
}

// kept returns the active pods that may stay on a node: one, or during a surge an
// available old pod beside a new one that is not available yet.
func (d DaemonSet) kept(node DaemonNode, active []Pod) []Pod {
	if !node.Run && !node.Keep || len(active) == 0 {
		return nil
	}
	updated := slices.IndexFunc(active, func(p Pod) bool { return p.Updated })
	old := slices.IndexFunc(active, func(p Pod) bool { return !p.Updated })
	switch {
	case d.Surge == 0 || updated < 0 || old < 0:
		return active[:1]
	case active[old].Available && !active[updated].Available:
		return []Pod{active[old], active[updated]}
	}
	return active[updated : updated+1]
}

// replace removes the old pods that are down already, and as many others as may be
// unavailable. Each node has at most one active pod by now.
func (d DaemonSet) replace(nodes []DaemonNode) (remove []string) {
	var serving []string
	budget := int(d.Unavailable)
	for _, node := range nodes {
		switch active := node.active(); {
		case !node.Run && len(node.Pods) == 0:
		case len(active) == 0 || !active[0].Available:
			budget--
			if len(active) > 0 && !active[0].Updated {
				remove = append(remove, active[0].Name)
			}
		case !active[0].Updated:
			serving = append(serving, active[0].Name)
		}
	}
	return append(remove, first(serving, budget)...)
}

// surge adds a new pod beside each old one that is down, and beside as many others as
// the surge allows. An old pod on a node that gets no new one goes once enough others
// are available.
func (d DaemonSet) surge(nodes []DaemonNode) (create, remove []string) {
	var serving, retiring []string
	budget, spare := int(d.Surge), 0
	for _, node := range nodes {
		active := node.active()
		if node.Run {
			spare--
		}
		if slices.ContainsFunc(active, Pod.serves) {
			spare++
		}
		switch {
		case len(active) > 1:
			budget--
		case len(active) == 0 || active[0].Updated:
		case node.Run && active[0].Available:
			serving = append(serving, node.Name)
		case node.Run:
			create = append(create, node.Name)
		case active[0].Available:
			retiring = append(retiring, active[0].Name)
		default:
			remove = append(remove, active[0].Name)
		}
	}
	return append(create, first(serving, budget)...), append(remove, first(retiring, spare)...)
}

func first(names []string, n int) []string { return names[:max(0, min(n, len(names)))] }

// Complete reports whether each node that should run the DaemonSet has one pod, which
// is available, and updated unless the strategy is OnDelete.
func (d DaemonSet) Complete(nodes []DaemonNode) bool {
	return !slices.ContainsFunc(nodes, func(node DaemonNode) bool {
		active := node.active()
		return node.Run && (len(active) != 1 || !active[0].Available || !active[0].Updated && !d.OnDelete)
	})
}
