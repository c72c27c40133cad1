package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

func (s *State) indexService(service *v1.Service, sign int) {
	key := model.KeyOf(service)
	for label := range service.Spec.Selector {
		if IsOrdinal(label) {
			s.ordinalReaders += sign
		}
	}
	if sign < 0 {
		s.services.Remove(key.Namespace, key.Name)
	} else if len(service.Spec.Selector) > 0 {
		s.services.Add(key.Name, &match.Entry[*v1.Service]{Namespace: key.Namespace, Selector: match.Equal(service.Spec.Selector), Value: service})
	}
}

// KnowsReplicas reports whether [State.Replicas] can pick anything.
func (s *State) KnowsReplicas() bool {
	o := &s.Objects
	return s.services.Len()+model.Len[*appsv1.ReplicaSet](o)+model.Len[*appsv1.Deployment](o)+
		model.Len[*appsv1.StatefulSet](o)+model.Len[*v1.ReplicationController](o) > 0
}

// ServiceLabelling is equal for pending pods whose labels make no difference to [State.Replicas].
func (s *State) ServiceLabelling(pod *Pod) Labelling {
	if s.ordinalReaders > 0 {
		return pod.Labelling
	}
	return pod.Labelling.Unnumbered()
}

// Replicas returns the selector by which kube-scheduler spreads a pod that states no spread
// of its own: that of its controller and of all its Services together. It may be empty.
func (s *State) Replicas(pod *Pod) labels.Selector {
	set := map[string]string{}
	for service := range s.services.Picking(pod.Namespace, pod.Object.Labels) {
		maps.Copy(set, service.Value.Spec.Selector)
	}
	return append(match.Equal(set), s.controllerSelector(pod)...)
}

func (s *State) controllerSelector(pod *Pod) (selector labels.Selector) {
	owner := metav1.GetControllerOfNoCopy(pod.Object)
	if owner == nil {
		return nil
	}
	ofDeployment := func(name string) labels.Selector {
		if d := model.Get[*appsv1.Deployment](&s.Objects, pod.Namespace, name); d != nil {
			selector, _ = match.Convert(d.Spec.Selector)
		}
		return selector
	}
	switch cmp.Or(owner.APIVersion, "apps/v1") + " " + owner.Kind {
	case "v1 ReplicationController":
		if c := model.Get[*v1.ReplicationController](&s.Objects, pod.Namespace, owner.Name); c != nil {
			selector = match.Equal(c.Spec.Selector)
		}
	case "apps/v1 StatefulSet":
		if set := model.Get[*appsv1.StatefulSet](&s.Objects, pod.Namespace, owner.Name); set != nil {
			selector, _ = match.Convert(set.Spec.Selector)
		}
	case "apps/v1 Deployment": // as in pods that are made from a manifest
		return ofDeployment(owner.Name)
	case "apps/v1 ReplicaSet":
		hash := pod.Object.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		if set := model.Get[*appsv1.ReplicaSet](&s.Objects, pod.Namespace, owner.Name); set != nil {
			selector, _ = match.Convert(set.Spec.Selector)
		} else if ofDeployment(strings.TrimSuffix(owner.Name, "-"+hash)) != nil { // the set would select so
			selector = append(selector, match.Equal(map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash})...)
		}
	}
	return selector
}

// SpreadOver returns the shape with kube-scheduler's default constraints over some replicas:
// by host and by zone, as far as that is possible.
func (s *Shape) SpreadOver(replicas affinity.PodSelector) *Shape {
	spread := *s
	spread.Constraints, spread.Key, spread.DefaultSpread = new(*s.Constraints), s.Key+replicas.String(), true
	spread.Spread = slices.Grow([]affinity.Spread(nil), 2)
	for _, key := range []string{v1.LabelHostname, v1.LabelTopologyZone} {
		spread.Spread = append(spread.Spread, affinity.Spread{Term: affinity.Term{Pods: replicas, TopologyKey: key}, MaxSkew: 1, MinDomains: 1, Self: true})
	}
	return &spread
}
