package workload

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/rollout"
)

// StatefulTemplate returns what all of a StatefulSet's pods of one revision share.
func StatefulTemplate(set *appsv1.StatefulSet, template *v1.PodTemplateSpec, revision string) *v1.PodTemplateSpec {
	t := template.DeepCopy()
	t.Labels = rollout.WithLabel(t.Labels, appsv1.StatefulSetRevisionLabel, revision)
	t.Spec.Subdomain = set.Spec.ServiceName
	t.Spec.Volumes = slices.DeleteFunc(t.Spec.Volumes, func(volume v1.Volume) bool {
		return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(c v1.PersistentVolumeClaim) bool { return c.Name == volume.Name })
	})
	return t
}

// StatefulName returns the name of a StatefulSet's pod.
func StatefulName(set *appsv1.StatefulSet, ordinal int32) string {
	return set.Name + "-" + strconv.Itoa(int(ordinal))
}

// Ordinal is the inverse of StatefulName.
func Ordinal(set *appsv1.StatefulSet, name string) (int32, bool) {
	digits, ok := strings.CutPrefix(name, set.Name+"-")
	ordinal, err := strconv.ParseUint(digits, 10, 31)
	return int32(ordinal), ok && err == nil
}

// Identify gives a pod the name, labels and volumes of an ordinal. It returns the
// claims that are to be created unless they exist.
func Identify(pod *v1.Pod, set *appsv1.StatefulSet, ordinal int32) (claims []*v1.PersistentVolumeClaim) {
	pod.Name = StatefulName(set, ordinal)
	pod.Spec.Hostname = pod.Name
	pod.Labels = rollout.WithLabel(pod.Labels, appsv1.StatefulSetPodNameLabel, pod.Name)
	pod.Labels[appsv1.PodIndexLabel] = strconv.Itoa(int(ordinal))
	pod.Spec.Volumes = slices.Clip(pod.Spec.Volumes)
	for i := range set.Spec.VolumeClaimTemplates {
		template := &set.Spec.VolumeClaimTemplates[i]
		claim := newClaim(pod.Namespace, template.Name+"-"+pod.Name, &template.ObjectMeta, &template.Spec)
		claims = append(claims, claim)
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: template.Name, VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
	}
	return claims
}
