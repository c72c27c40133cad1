package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
)

// findDaemons makes an unbound pod for each DaemonSet, named like the set.
func (q *question) findDaemons() {
	objects, newest := &q.origin.State().Objects, q.newestDaemonPods()
	snapshot := &model.Snapshot{}
	for _, list := range model.Lists() {
		for _, obj := range objects.In(list) {
			snapshot.Add(obj)
		}
	}
	rules := admission.New(snapshot)
	slices.SortFunc(snapshot.DaemonSets, func(a, b *appsv1.DaemonSet) int { return model.KeyOf(a).Compare(model.KeyOf(b)) })
	for _, set := range snapshot.DaemonSets {
		key := model.KeyOf(set)
		running := newest[key]
		delete(newest, key)
		if set.DeletionTimestamp != nil || set.Spec.Template.Spec.NodeName != "" {
			continue
		}
		template := workload.DaemonTemplate(set, "")
		pod := &v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name = key.Namespace, key.Name
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
		var like *admission.Precedent
		if running != nil && running.Labels[workload.GenerationLabel] == set.Annotations[appsv1.DeprecatedTemplateGeneration] {
			like = &admission.Precedent{Template: &set.Spec.Template.Spec, Running: &running.Spec}
		}
		if err := rules.Pod(pod, like); err != nil {
			q.warnings = append(q.warnings, fmt.Sprintf("DaemonSet %v: room is left for its pods, though they would be refused: %v", key, err))
		}
		if len(pod.Spec.ResourceClaims) > 0 {
			q.warnings = append(q.warnings, fmt.Sprintf("DaemonSet %v: no devices are set aside on new nodes for its resource claims", key))
		}
		q.daemons = append(q.daemons, pod)
	}
	for _, key := range slices.SortedFunc(maps.Keys(newest), model.Key.Compare) {
		q.warnings = append(q.warnings, fmt.Sprintf("DaemonSet %v is not given, so new nodes get a copy of its pod %q, whatever its node affinity", key, newest[key].Name))
		pod := newest[key].DeepCopy()
		pod.Name, pod.Spec.NodeName = key.Name, ""
		if pod.Spec.Affinity != nil {
			pod.Spec.Affinity.NodeAffinity = nil // which only names its node
		}
		q.daemons = append(q.daemons, pod)
	}
}

// newestDaemonPods returns the newest bound pod of each DaemonSet.
func (q *question) newestDaemonPods() map[model.Key]*v1.Pod {
	state, newest := q.origin.State(), map[model.Key]*v1.Pod{}
	for _, host := range state.Table().Hosts {
		for _, pod := range state.Residents(host) {
			key := model.Key{Namespace: pod.Namespace, Name: disruption.DaemonSetOf(pod.Object)}
			if key.Name == "" || pod.Terminating {
				continue
			}
			if old := newest[key]; old == nil || cmp.Or(pod.Object.CreationTimestamp.Compare(old.CreationTimestamp.Time), cmp.Compare(old.Name, pod.Name)) > 0 {
				newest[key] = pod.Object
			}
		}
	}
	return newest
}
