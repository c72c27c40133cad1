package forecast

import (
	"maps"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/rollout"
)

// noteClasses remembers the newest pod of each priority and runtime class, since a
// snapshot has no class objects.
func (x *Index) noteClasses(pod *v1.Pod) {
	keep := func(samples map[string]*v1.Pod, class string) {
		held := samples[class]
		if held == nil || held.CreationTimestamp.Before(&pod.CreationTimestamp) ||
			held.CreationTimestamp.Equal(&pod.CreationTimestamp) && KeyOf(pod).Compare(KeyOf(held)) < 0 {
			samples[class] = pod
		}
	}
	if pod.Spec.PriorityClassName != "" && pod.Spec.Priority != nil {
		keep(x.ofPriority, pod.Spec.PriorityClassName)
	}
	if pod.Spec.RuntimeClassName != nil && (pod.Spec.Overhead != nil || pod.Spec.NodeName != "") {
		keep(x.ofRuntime, *pod.Spec.RuntimeClassName)
	}
}

// Prototype returns the pod that a set would create, with what the snapshot shows
// admission to add: the values of its classes, and the sidecars, default requests,
// node selector and tolerations that the workload's pods have beyond their own template.
func (x *Index) Prototype(w *Workload, set *rollout.Set) *v1.Pod {
	template := set.Template.PodTemplate()
	pod := &v1.Pod{Spec: template.Spec, Status: v1.PodStatus{Phase: v1.PodPending}}
	pod.Namespace, pod.GenerateName = KeyOf(w.Deployment).Namespace, set.Name+"-"
	pod.Labels, pod.Annotations = template.Labels, template.Annotations
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: set.Name, UID: set.UID, Controller: new(true)}}

	spec := &pod.Spec
	for _, c := range containers(spec) {
		for name, limit := range c.Resources.Limits {
			defaultRequest(c, name, v1.ResourceList{name: limit})
		}
	}
	if sibling := w.sibling(); sibling != nil {
		inherit(spec, sibling.Template.Pod, sibling.Pods[0].Spec.DeepCopy())
	}
	if sample := x.ofPriority[spec.PriorityClassName]; sample != nil && spec.Priority == nil {
		spec.Priority, spec.PreemptionPolicy = sample.Spec.Priority, sample.Spec.PreemptionPolicy
	}
	if class := spec.RuntimeClassName; class != nil && spec.Overhead == nil && x.ofRuntime[*class] != nil {
		spec.Overhead = v1.ResourceList{} // known, even if there is none
		maps.Copy(spec.Overhead, x.ofRuntime[*class].Spec.Overhead)
	}
	pinToNode(spec)
	return pod.DeepCopy()
}

// sibling returns the newest set that has both a pod and a template that is no guess.
func (w *Workload) sibling() (newest *Set) {
	for _, set := range w.Sets {
		if len(set.Pods) > 0 && set.Template.Annotations[standInMark] == "" &&
			(newest == nil || newest.CreationTimestamp.Before(&set.CreationTimestamp)) {
			newest = set
		}
	}
	return newest
}

// inherit adds to spec what turned an earlier template into a running pod.
func inherit(spec, template, running *v1.PodSpec) {
	if spec.PriorityClassName == "" && template.PriorityClassName == "" && spec.Priority == nil {
		spec.Priority, spec.PreemptionPolicy = running.Priority, running.PreemptionPolicy
	}
	if reflect.DeepEqual(spec.RuntimeClassName, template.RuntimeClassName) {
		inheritNodeRules(spec, template, running)
	}
	for i, actual := range containers(running) {
		written, own := named(template, actual.Name), named(spec, actual.Name)
		switch {
		case written == nil && own == nil && i < len(running.InitContainers):
			spec.InitContainers = append(spec.InitContainers, *actual)
		case written == nil && own == nil:
			spec.Containers = append(spec.Containers, *actual)
		case written != nil && own != nil:
			for name := range actual.Resources.Requests {
				_, requested := written.Resources.Requests[name]
				if _, limited := written.Resources.Limits[name]; !requested && !limited {
					defaultRequest(own, name, actual.Resources.Requests)
				}
			}
		}
	}
}

func inheritNodeRules(spec, template, running *v1.PodSpec) {
	for key, value := range running.NodeSelector {
		_, written := template.NodeSelector[key]
		if _, own := spec.NodeSelector[key]; !written && !own {
			spec.NodeSelector = rollout.WithLabel(spec.NodeSelector, key, value)
		}
	}
	for _, t := range running.Tolerations {
		if !slices.ContainsFunc(template.Tolerations, func(written v1.Toleration) bool { return written.MatchToleration(&t) }) {
			spec.Tolerations = append(spec.Tolerations, t)
		}
	}
}

func containers(spec *v1.PodSpec) (all []*v1.Container) {
	for _, list := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func named(spec *v1.PodSpec, name string) *v1.Container {
	all := containers(spec)
	if i := slices.IndexFunc(all, func(c *v1.Container) bool { return c.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

func defaultRequest(c *v1.Container, name v1.ResourceName, from v1.ResourceList) {
	if _, ok := c.Resources.Requests[name]; ok {
		return
	}
	if c.Resources.Requests == nil {
		c.Resources.Requests = v1.ResourceList{}
	}
	c.Resources.Requests[name] = from[name]
}

// pinToNode turns spec.nodeName into the rules that the kubelet would still enforce:
// resources, ports, node affinity and NoExecute taints.
func pinToNode(spec *v1.PodSpec) {
	if spec.NodeName == "" {
		return
	}
	terms := []v1.NodeSelectorTerm{{}}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	for i := range terms {
		terms[i].MatchFields = append(terms[i].MatchFields,
			v1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{spec.NodeName}})
	}
	spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: terms},
	}}
	spec.Tolerations = append(spec.Tolerations, v1.Toleration{Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoSchedule})
	spec.NodeName, spec.TopologySpreadConstraints = "", nil
}

// EphemeralClaims returns the claims that come and go with a pod.
func (x *Index) EphemeralClaims(pod *v1.Pod) (claims []*v1.PersistentVolumeClaim) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		template := volume.Ephemeral.VolumeClaimTemplate
		claim := &v1.PersistentVolumeClaim{Spec: template.Spec, Status: v1.PersistentVolumeClaimStatus{Phase: v1.ClaimPending}}
		claim.Namespace, claim.Name = pod.Namespace, pod.Name+"-"+volume.Name
		claim.Labels, claim.Annotations = template.Labels, template.Annotations
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, v1.SchemeGroupVersion.WithKind("Pod"))}
		if class := x.defaultStorageClass(); class != nil && claim.Spec.StorageClassName == nil {
			claim.Spec.StorageClassName = &class.Name
		}
		claims = append(claims, claim)
	}
	return claims
}

func (x *Index) defaultStorageClass() (newest *storagev1.StorageClass) {
	for _, class := range x.StorageClasses {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] != "true" {
			continue
		}
		if newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp) ||
			newest.CreationTimestamp.Equal(&class.CreationTimestamp) && class.Name < newest.Name {
			newest = class
		}
	}
	return newest
}

// SingleNodeClaims names a pod's claims that only one node can mount at a time.
func (x *Index) SingleNodeClaims(pod *v1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		key := Key{pod.Namespace, volume.PersistentVolumeClaim.ClaimName}
		if slices.ContainsFunc(x.PersistentVolumeClaims, func(c *v1.PersistentVolumeClaim) bool {
			return KeyOf(c) == key && slices.Equal(c.Spec.AccessModes, []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce})
		}) {
			names = append(names, key.Name)
		}
	}
	return names
}
