package gang

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// addPodSets applies Kueue's topology annotations, each to the pod set of the member that
// has it. A pod set that is the whole gang is no part: its topology is the gang's.
func (g *Gang) addPodSets(members []*v1.Pod, lookup Lookup) error {
	if !slices.ContainsFunc(members, asksForTopology) {
		return nil
	}
	divided := len(g.Parts) > 0
	for _, set := range podSets(members) {
		for _, pod := range set.Members {
			set.Required = withAnnotation(set.Required, pod, RequiredTopologyKey)
			set.Preferred = withAnnotation(set.Preferred, pod, PreferredTopologyKey)
		}
		layers, err := sliceLayers(set.Members)
		if err != nil {
			return err
		}
		parent, before := set, len(g.Parts)
		switch {
		case len(set.Members) == len(members):
			g.Required, g.Preferred, parent = append(g.Required, set.Required...), append(g.Preferred, set.Preferred...), nil
		case len(set.Required)+len(set.Preferred)+len(layers) > 0:
			g.Parts = append(g.Parts, set)
		}
		if len(layers) > 0 {
			g.addSlices(parent, set.Members, layers, lookup)
		}
		if divided && len(g.Parts) > before {
			return unsupported("a Kueue pod set or slice beside sub-groups")
		}
	}
	return nil
}

func withAnnotation(values []string, pod *v1.Pod, key string) []string {
	if value, ok := pod.Annotations[key]; ok && (len(values) == 0 || value != values[len(values)-1]) {
		return append(values, value)
	}
	return values
}

// podSets divides the members by role. Roles with the same pod set group name are one set.
func podSets(members []*v1.Pod) (sets []*Part) {
	byRole := map[string]*Part{}
	for _, pod := range members {
		role := roleOf(pod)
		if byRole[role] == nil {
			byRole[role] = &Part{Name: fmt.Sprintf("the pod set of %q", pod.Name)}
			sets = append(sets, byRole[role])
		}
		byRole[role].Members = append(byRole[role].Members, pod)
	}
	return sets
}

// roleOf returns a text that the pods of one set share.
func roleOf(pod *v1.Pod) string {
	if name := pod.Annotations[kueueSetGroupKey]; name != "" {
		return "group " + name
	}
	if hash := pod.Annotations[kueueRoleKey]; hash != "" {
		return "role " + hash
	}
	if ref := metav1.GetControllerOfNoCopy(pod); kindOf(ref) != otherKind {
		return ref.Kind + " " + ref.Name
	}
	// Kueue has not seen the pod yet. These are the fields that it would hash.
	shape := v1.PodSpec{
		InitContainers: containerShapes(pod.Spec.InitContainers), Containers: containerShapes(pod.Spec.Containers),
		NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations,
		RuntimeClassName: pod.Spec.RuntimeClassName, Priority: pod.Spec.Priority, Overhead: pod.Spec.Overhead,
		TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints, ResourceClaims: pod.Spec.ResourceClaims, Resources: pod.Spec.Resources,
	}
	data, _ := shape.Marshal() // no field of a spec can fail to encode
	return "shape " + string(data)
}

func containerShapes(containers []v1.Container) []v1.Container {
	shapes := make([]v1.Container, len(containers))
	for i := range containers {
		shapes[i].Resources.Requests, shapes[i].Ports = containers[i].Resources.Requests, containers[i].Ports
	}
	return shapes
}
