package rollout

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FromDeployment copies a Deployment into the model. Nil gives nil.
func FromDeployment(d *appsv1.Deployment) *Deployment {
	if d == nil {
		return nil
	}
	d = d.DeepCopy()
	out := &Deployment{
		ObjectMeta:      d.ObjectMeta,
		Replicas:        d.Spec.Replicas,
		Strategy:        Strategy(d.Spec.Strategy.Type),
		Paused:          d.Spec.Paused,
		MinReadySeconds: d.Spec.MinReadySeconds,
		HistoryLimit:    d.Spec.RevisionHistoryLimit,
		Selector:        d.Spec.Selector,
		Template:        Template{ObjectMeta: d.Spec.Template.ObjectMeta, Pod: &d.Spec.Template.Spec},
		Status: Status{
			ObservedGeneration: d.Status.ObservedGeneration,
			Replicas:           d.Status.Replicas,
			Updated:            d.Status.UpdatedReplicas,
			Ready:              d.Status.ReadyReplicas,
			Available:          d.Status.AvailableReplicas,
			Unavailable:        d.Status.UnavailableReplicas,
			CollisionCount:     d.Status.CollisionCount,
		},
	}
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
		out.MaxSurge, out.MaxUnavailable = rolling.MaxSurge, rolling.MaxUnavailable
	}
	return out
}

// FromReplicaSet copies a ReplicaSet into the model. Nil gives nil. Only Recreate
// needs the pods, to wait for those still terminating; any that the set does not
// control are ignored.
func FromReplicaSet(rs *appsv1.ReplicaSet, pods ...*v1.Pod) *Set {
	if rs == nil {
		return nil
	}
	var unfinished int32
	for _, pod := range pods {
		if pod != nil && controls(&rs.ObjectMeta, "ReplicaSet", &pod.ObjectMeta) &&
			pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
			unfinished++
		}
	}
	rs = rs.DeepCopy()
	return &Set{
		ObjectMeta:      rs.ObjectMeta,
		Size:            valueOr(rs.Spec.Replicas, 1),
		MinReadySeconds: rs.Spec.MinReadySeconds,
		Selector:        rs.Spec.Selector,
		Template:        Template{ObjectMeta: rs.Spec.Template.ObjectMeta, Pod: &rs.Spec.Template.Spec},
		Status: SetStatus{
			ObservedGeneration: rs.Status.ObservedGeneration,
			Replicas:           rs.Status.Replicas,
			Ready:              rs.Status.ReadyReplicas,
			Available:          rs.Status.AvailableReplicas,
			Unfinished:         max(unfinished, valueOr(rs.Status.TerminatingReplicas, 0)),
		},
	}
}

// ReplicaSet returns the set, without its status, as an object to create.
func (s *Set) ReplicaSet() *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"},
		ObjectMeta: *s.DeepCopy(),
		Spec: appsv1.ReplicaSetSpec{
			Replicas:        new(s.Size),
			MinReadySeconds: s.MinReadySeconds,
			Selector:        s.Selector.DeepCopy(),
			Template:        s.Template.PodTemplate(),
		},
	}
}

// PodTemplate returns a copy of the template as Kubernetes' type, for example to
// save the result of [Deployment.Rollback].
func (t *Template) PodTemplate() v1.PodTemplateSpec {
	return v1.PodTemplateSpec{ObjectMeta: *t.DeepCopy(), Spec: valueOr(t.Pod.DeepCopy(), v1.PodSpec{})}
}
