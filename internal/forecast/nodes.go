package forecast

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// maxModels bounds the kinds of node that are tried, each at the price of a forecast or two.
const maxModels = 16

// models returns the nodes most worth copying to make room for a pod: in each of the
// domains that the pod's rules tell apart, the one that runs most of the workload
// and the one that would hold the most replicas.
func (x *index) models(p *prototype, found []replica) []*v1.Node {
	pod, onNode := p.pod, map[string]int{}
	for i := range found {
		onNode[found[i].node]++
	}
	holds := map[*v1.Node]float64{}
	nodes := slices.DeleteFunc(x.eligible(pod, true, true), func(node *v1.Node) bool {
		holds[node] = holding(node, p.requests)
		return node.Spec.Unschedulable || node.DeletionTimestamp != nil || holds[node] < 1
	})
	keys := topologyKeys(pod)
	var models []*v1.Node
	for _, better := range []func(a, b *v1.Node) int{
		func(a, b *v1.Node) int { return cmp.Or(cmp.Compare(onNode[b.Name], onNode[a.Name]), byKey(a, b)) },
		func(a, b *v1.Node) int {
			return cmp.Or(cmp.Compare(holds[b], holds[a]), cmp.Compare(onNode[b.Name], onNode[a.Name]), byKey(a, b))
		},
	} {
		slices.SortFunc(nodes, better)
		seen := map[string]bool{}
		for _, node := range nodes {
			if domain := domainOf(node, keys); !seen[domain] && len(seen) < maxModels/2 {
				if seen[domain] = true; !slices.Contains(models, node) {
					models = append(models, node)
				}
			}
		}
	}
	return models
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

// topologyKeys always has the zone, which volumes may read.
func topologyKeys(pod *v1.Pod) []string {
	keys := []string{v1.LabelTopologyZone}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		keys = append(keys, c.TopologyKey)
	}
	for _, term := range requiredAffinity(pod) {
		keys = append(keys, term.TopologyKey)
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for _, term := range a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}

func domainOf(node *v1.Node, keys []string) string {
	var domain strings.Builder
	for _, key := range keys {
		if !identifies(node, key) {
			domain.WriteString(strconv.Quote(node.Labels[key]))
		}
	}
	return domain.String()
}

// identifies reports whether a label holds the node's own name.
func identifies(node *v1.Node, key string) bool {
	value := node.Labels[key]
	return value != "" && (value == node.Name || value == node.Labels[v1.LabelHostname])
}

// copies returns n nodes like one, with the daemons and volume limits that come with them.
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
	limits := byName(x.CSINodes)[like.Name]
	for serial := 1; n > 0; serial++ {
		name := "added-" + strconv.Itoa(serial)
		if x.nodes[name] != nil {
			continue
		}
		n--
		node := like.DeepCopy()
		node.Name, node.UID = name, types.UID(name)
		for key := range node.Labels {
			if identifies(like, key) {
				node.Labels[key] = name
			}
		}
		objects = append(objects, node)
		for _, daemon := range daemons {
			pod := *daemon
			pod.Name, pod.UID, pod.Spec.NodeName = daemon.Name+"-"+name, daemon.UID+types.UID("-"+name), name
			objects = append(objects, &pod)
		}
		if limits != nil {
			copied := *limits
			copied.Name = name
			objects = append(objects, &copied)
		}
	}
	return objects
}
