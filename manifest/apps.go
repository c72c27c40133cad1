package manifest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/rollout"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// deploymentOf names the Deployment of a pod whose ReplicaSet is not in the input.
func deploymentOf(controller *metav1.OwnerReference, pod metav1.Object) (string, bool) {
	name, ok := strings.CutSuffix(controller.Name, "-"+pod.GetLabels()[hashLabel])
	return name, ok && controller.Kind == "ReplicaSet"
}

// deployment makes up the difference between the replicas wanted and the pods of all
// revisions. It does not replace old pods: that is a rollout.
func (x *expander) deployment(e *entry, d *appsv1.Deployment) error {
	sets, err := childrenOf[*appsv1.ReplicaSet](x.owners, e, d.Spec.Selector)
	if err = cmp.Or(err, notNegative("spec.replicas", *d.Spec.Replicas)); err != nil {
		return err
	}
	slices.SortFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	counted := map[*v1.Pod]bool{}
	var current *appsv1.ReplicaSet
	var have, upToDate int32
	for i, set := range sets {
		x.managed[set] = true
		pods, err := childrenOf[*v1.Pod](x.owners, x.index[key{typedKind(set), set.Namespace, set.Name}], set.Spec.Selector)
		if err != nil {
			return fmt.Errorf("ReplicaSet %s: %w", set.Name, err)
		}
		for _, pod := range pods {
			counted[pod] = true
		}
		have += active(pods)
		if current == nil && (rollout.Pods.SameTemplate(template(&set.Spec.Template), template(&d.Spec.Template)) || d.Spec.Paused && i == len(sets)-1) {
			current, upToDate = set, active(pods)
		}
	}
	if have > upToDate && current == nil {
		x.warn(e, "has pods of an earlier template, which stay as they are; replacing them is a rollout, and needs a forecast")
	}
	// Pods whose ReplicaSet was left out of the dump are told from others by the hash.
	loose, _ := childrenOf[*v1.Pod](x.owners, e, d.Spec.Selector) // the selector was checked above
	loose = slices.DeleteFunc(loose, func(pod *v1.Pod) bool { return counted[pod] || pod.Labels[hashLabel] == "" })
	x.noteKept(e, loose)
	lacking := *d.Spec.Replicas - have - active(loose)
	if lacking <= 0 || d.DeletionTimestamp != nil || current == nil && d.Spec.Paused {
		return nil
	}
	if current == nil {
		current = x.newReplicaSet(e, d)
	}
	current.Spec.Replicas = new(upToDate + lacking)
	return x.order(order{from: e, owner: current, template: current.Spec.Template.DeepCopy()}, "spec.replicas", span(0, lacking, nil))
}

func (x *expander) newReplicaSet(e *entry, d *appsv1.Deployment) *appsv1.ReplicaSet {
	hash := templateHash(&d.Spec.Template, nil)
	for collisions := int32(1); find[*appsv1.ReplicaSet](x.store, d.Namespace, rollout.SetName(d.Name, hash)) != nil; collisions++ {
		hash = templateHash(&d.Spec.Template, &collisions)
	}
	set := &appsv1.ReplicaSet{ObjectMeta: x.childOf(d), Spec: appsv1.ReplicaSetSpec{
		Selector: rollout.SelectorWithLabel(d.Spec.Selector, hashLabel, rollout.EncodeHash(hash)),
		Template: *d.Spec.Template.DeepCopy(),
	}}
	set.Name = rollout.SetName(d.Name, hash)
	set.Labels = rollout.WithLabel(d.Spec.Template.Labels, hashLabel, rollout.EncodeHash(hash))
	set.Spec.Template.Labels = set.Labels
	x.create(e, set)
	return set
}

func template(t *v1.PodTemplateSpec) *rollout.Template {
	return &rollout.Template{ObjectMeta: t.ObjectMeta, Pod: &t.Spec}
}

func templateHash(t *v1.PodTemplateSpec, collisions *int32) uint32 {
	hash, _ := rollout.Pods.Hash(template(t), collisions) // what was decoded can be encoded
	return hash
}

func (x *expander) replicaSet(e *entry, set *appsv1.ReplicaSet) error {
	if x.managed[set] {
		return nil
	}
	pods, err := childrenOf[*v1.Pod](x.owners, e, set.Spec.Selector)
	if err = cmp.Or(err, notNegative("spec.replicas", *set.Spec.Replicas)); err != nil {
		return err
	}
	o := order{from: e, owner: set, template: set.Spec.Template.DeepCopy()}
	return x.order(o, "spec.replicas", span(0, *set.Spec.Replicas-active(pods), nil))
}

func (x *expander) statefulSet(e *entry, set *appsv1.StatefulSet) error {
	var first int32
	if set.Spec.Ordinals != nil {
		first = set.Spec.Ordinals.Start
	}
	pods, err := childrenOf[*v1.Pod](x.owners, e, set.Spec.Selector)
	if err = cmp.Or(err, notNegative("spec.replicas", *set.Spec.Replicas), notNegative("spec.ordinals.start", first)); err != nil {
		return err
	}
	if first > math.MaxInt32-*set.Spec.Replicas {
		return fmt.Errorf("spec.ordinals.start: %d is too high", first)
	}
	x.noteKept(e, pods)
	name := func(ordinal int) string { return set.Name + "-" + strconv.Itoa(ordinal) }
	claims := set.Spec.VolumeClaimTemplates
	t := set.Spec.Template.DeepCopy()
	t.Labels = rollout.WithLabel(t.Labels, appsv1.StatefulSetRevisionLabel, cmp.Or(set.Status.UpdateRevision, set.Name+"-"+rollout.EncodeHash(templateHash(t, nil))))
	t.Spec.Subdomain = set.Spec.ServiceName
	claimed := map[string]bool{}
	for _, c := range claims {
		claimed[c.Name] = true
	}
	t.Spec.Volumes = slices.DeleteFunc(t.Spec.Volumes, func(v v1.Volume) bool { return claimed[v.Name] })

	o := order{from: e, owner: set, template: t, claims: claims, vary: func(pod *v1.Pod, ordinal int) {
		pod.Name = name(ordinal)
		pod.Spec.Hostname = pod.Name
		pod.Labels = union(pod.Labels, map[string]string{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal)})
		pod.Spec.Volumes = slices.Clip(pod.Spec.Volumes)
		for i := range claims {
			pod.Spec.Volumes = append(pod.Spec.Volumes, claimVolume(claims[i].Name, claims[i].Name+"-"+pod.Name))
		}
	}}
	return x.order(o, "spec.replicas", span(first, *set.Spec.Replicas, func(ordinal int) bool { return !x.taken(set.Namespace, name(ordinal)) }))
}

func claimVolume(name, claim string) v1.Volume {
	return v1.Volume{Name: name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}
}

// daemonSet pins a pod to each node that the DaemonSet selects and tolerates.
func (x *expander) daemonSet(e *entry, set *appsv1.DaemonSet) error {
	pods, err := childrenOf[*v1.Pod](x.owners, e, set.Spec.Selector)
	if err != nil {
		return err
	}
	x.noteKept(e, pods)
	t := set.Spec.Template.DeepCopy()
	t.Labels = rollout.WithLabel(t.Labels, appsv1.DefaultDaemonSetUniqueLabelKey, rollout.EncodeHash(templateHash(t, nil)))
	t.Labels["pod-template-generation"] = cmp.Or(set.Annotations[appsv1.DeprecatedTemplateGeneration], "1")
	tolerateNodeTrouble(&t.Spec)
	only := t.Spec.NodeName
	t.Spec.NodeName = ""
	fill(&t.Spec.Affinity, v1.Affinity{})
	fill(&t.Spec.Affinity.NodeAffinity, v1.NodeAffinity{})
	if required := t.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
			return fmt.Errorf("spec.template.spec.affinity.nodeAffinity: %w", err)
		}
	}

	if x.taints == nil {
		x.taints = affinity.NewNodes(x.nodes)
	}
	excluded := map[string]bool{}
	for _, pod := range pods {
		if !finished(pod) {
			excluded[nodeOfDaemon(pod)] = true
		}
	}
	for _, tainted := range x.taints.Untolerated(t.Spec.Tolerations) {
		if tainted.Taint.Effect != v1.TaintEffectPreferNoSchedule {
			for i := range tainted.Nodes.All() {
				excluded[x.nodes[i].Name] = true
			}
		}
	}
	selector := nodeaffinity.NewRequiredNodeAffinity(t.Spec.NodeSelector, t.Spec.Affinity)
	lacks := func(i int) bool {
		selected, _ := selector.Match(x.nodes[i]) // checked above
		return selected && !excluded[x.nodes[i].Name] && (only == "" || only == x.nodes[i].Name)
	}
	o := order{from: e, owner: set, template: t, vary: func(pod *v1.Pod, i int) { pin(pod, x.nodes[i].Name) }}
	return x.order(o, "spec.template", span(0, int32(len(x.nodes)), lacks))
}

// tolerateNodeTrouble adds the tolerations that every daemon gets.
func tolerateNodeTrouble(spec *v1.PodSpec) {
	add := func(effect v1.TaintEffect, keys ...string) {
		for _, key := range keys {
			tolerate(spec, v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: effect})
		}
	}
	add(v1.TaintEffectNoExecute, v1.TaintNodeNotReady, v1.TaintNodeUnreachable)
	add(v1.TaintEffectNoSchedule, v1.TaintNodeDiskPressure, v1.TaintNodeMemoryPressure, v1.TaintNodePIDPressure, v1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		add(v1.TaintEffectNoSchedule, v1.TaintNodeNetworkUnavailable)
	}
}

// pin replaces a pod's required node affinity with the name of one node.
func pin(pod *v1.Pod, node string) {
	pod.Spec.Affinity = new(*pod.Spec.Affinity)
	pod.Spec.Affinity.NodeAffinity = new(*pod.Spec.Affinity.NodeAffinity)
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{
		NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}
}

// nodeOfDaemon returns the node that a pod is bound or pinned to.
func nodeOfDaemon(pod *v1.Pod) string {
	a := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, r := range term.MatchFields {
			if r.Operator == v1.NodeSelectorOpIn && len(r.Values) == 1 {
				return r.Values[0]
			}
		}
	}
	return ""
}
