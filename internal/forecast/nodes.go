package forecast

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// maxModels bounds the kinds of node that are tried, each at the price of a forecast or two.
const maxModels = 16

// Models returns the nodes most worth copying to make room for a pod: in each of the
// domains that the pod's rules tell apart, the one that runs most of the Deployment
// and the one that would hold the most replicas.
func (x *Index) Models(pod *v1.Pod, requests v1.ResourceList, onNode map[string]int) []*v1.Node {
	holds := map[*v1.Node]float64{}
	nodes := slices.DeleteFunc(x.eligible(pod, true, true), func(node *v1.Node) bool {
		holds[node] = copies(node, requests)
		return node.Spec.Unschedulable || node.DeletionTimestamp != nil || holds[node] < 1
	})
	keys := topologyKeys(pod)
	var models []*v1.Node
	for _, better := range []func(a, b *v1.Node) int{
		func(a, b *v1.Node) int { return cmp.Or(cmp.Compare(onNode[b.Name], onNode[a.Name]), byName(a, b)) },
		func(a, b *v1.Node) int {
			return cmp.Or(cmp.Compare(holds[b], holds[a]), cmp.Compare(onNode[b.Name], onNode[a.Name]), byName(a, b))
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

// copies estimates how many such pods an empty node holds. It only ranks candidates.
func copies(node *v1.Node, requests v1.ResourceList) float64 {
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

func requiredAffinity(pod *v1.Pod) []v1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		return a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// Awaits reports whether the arrival of a pod with these labels could let a waiting
// pod in, through its affinity or its spread.
func Awaits(waiting *v1.Pod, arriving labels.Set) bool {
	selects := func(s *metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(s)
		return err == nil && selector.Matches(arriving)
	}
	return slices.ContainsFunc(requiredAffinity(waiting), func(t v1.PodAffinityTerm) bool { return selects(t.LabelSelector) }) ||
		slices.ContainsFunc(waiting.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool { return selects(c.LabelSelector) })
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

// Copier makes nodes like one in the snapshot.
type Copier struct {
	model   *v1.Node
	taken   map[string]bool
	daemons []*v1.Pod
	x       *Index
}

// Copier prepares to copy a node.
func (x *Index) Copier(model *v1.Node) *Copier {
	c := &Copier{model: model, taken: make(map[string]bool, len(x.Nodes)), x: x}
	for _, node := range x.Nodes {
		c.taken[node.Name] = true
	}
	for _, pod := range x.Pods {
		if pod.Spec.NodeName != model.Name || !Active(pod) {
			continue
		}
		_, static := pod.Annotations[v1.MirrorPodAnnotationKey]
		if ref := metav1.GetControllerOfNoCopy(pod); static || ref != nil && ref.Kind == "DaemonSet" {
			c.daemons = append(c.daemons, pod)
		}
	}
	return c
}

// Copies returns n new nodes, with the daemons and volume limits that come with them.
func (c *Copier) Copies(n int) (objects []metav1.Object) {
	for serial := 1; n > 0; serial++ {
		name := "added-" + strconv.Itoa(serial)
		if c.taken[name] {
			continue
		}
		n--
		node := c.model.DeepCopy()
		node.Name, node.UID = name, types.UID(name)
		for key := range node.Labels {
			if identifies(c.model, key) {
				node.Labels[key] = name
			}
		}
		objects = append(objects, node)
		for _, daemon := range c.daemons {
			pod := *daemon
			pod.Name, pod.UID, pod.Spec.NodeName = daemon.Name+"-"+name, daemon.UID+types.UID("-"+name), name
			objects = append(objects, &pod)
		}
		for _, limits := range c.x.CSINodes {
			if limits.Name == c.model.Name {
				limits := *limits
				limits.Name = name
				objects = append(objects, &limits)
			}
		}
	}
	return objects
}
