package problem

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
)

// shape stands for all the equal shapes, which the cluster may hold several copies of.
type shape struct {
	*cluster.Shape
	class *Class // the first that has it
}

// shapeTable gives each pending pod its shape, with the default spread where that applies.
type shapeTable struct {
	*compiler
	spreads   bool // the cluster has objects that say which pods are replicas
	last      shapeSource
	lastShape *shape
}

// shapeSource is all that a pod's shape follows from.
type shapeSource struct {
	stated     *cluster.Shape
	labelling  cluster.Labelling
	controller [3]string
}

func (c *compiler) findShapes() {
	t := shapeTable{compiler: c, spreads: c.state.KnowsReplicas()}
	for rank := 0; rank < len(c.Pods) && !c.interrupted(rank); rank++ {
		if rank == keptEntries && len(c.shapeByKey) > rank*7/8 { // they will go on differing
			c.shapeByKey = grown(c.shapeByKey, len(c.Pods))
		}
		if pod := &c.Pods[rank]; pod.Hold == nil || pod.Nominated {
			c.shapes[rank] = t.of(pod.Pod)
		}
	}
}

func (t *shapeTable) of(pod *cluster.Pod) *shape {
	source, spreads := shapeSource{stated: pod.Shape}, t.spreads && len(pod.Shape.Spread) == 0
	if spreads {
		source.labelling = t.state.ServiceLabelling(pod)
		if owner := metav1.GetControllerOfNoCopy(pod.Object); owner != nil {
			source.controller = [3]string{owner.APIVersion, owner.Kind, owner.Name}
		}
	}
	if source != t.last { // replicas often come in a row
		t.last, t.lastShape = source, t.shapeBySource[source]
	}
	if t.lastShape == nil {
		t.lastShape = t.find(pod, source, spreads)
	}
	return t.lastShape
}

func (t *shapeTable) find(pod *cluster.Pod, source shapeSource, spreads bool) *shape {
	s := pod.Shape
	if spreads {
		if replicas := t.state.Replicas(pod); len(replicas) > 0 {
			s = s.SpreadOver(affinity.PodSelector{Namespaces: []string{pod.Namespace}, Labels: replicas})
		}
	}
	if known := t.shapeByKey[s.Key]; known != nil {
		t.shapeBySource[source] = known // only now, as many shapes come just once
		return known
	}
	made := &shape{Shape: s}
	t.shapeByKey[s.Key] = made
	t.matcher.addShape(s)
	for _, warning := range s.Warnings {
		t.Warnings = append(t.Warnings, "pod "+pod.String()+" and its replicas: "+warning)
	}
	return made
}
