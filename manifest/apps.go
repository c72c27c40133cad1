package manifest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/workload"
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
	err = cmp.Or(err, notNegative("spec.replicas", *d.Spec.Replicas))
	if err != nil {
		return err
	}
	slices.SortFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	counted := map[*v1.Pod]bool{}
	var current *appsv1.ReplicaSet
	var like *admission.Precedent
	var have, upToDate int32
	for i, set := range sets {
		x.managed[set] = true
		child := x.entryOf(set, set.Namespace, set.Name)
		pods, err := childrenOf[*v1.Pod](x.owners, child, set.Spec.Selector)
		if err != nil {
			return fmt.Errorf("ReplicaSet %s: %w", set.Name, err)
		}
		for _, pod := range pods {
			counted[pod] = true
		}
		have += active(pods)
		like = cmp.Or(precedent(child, pods, "", ""), like)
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
	d.Spec.Replicas = new(x.rules.Replicas(d, *d.Spec.Replicas))
	lacking := *d.Spec.Replicas - have - active(loose)
	if lacking <= 0 || d.DeletionTimestamp != nil || current == nil && d.Spec.Paused {
		return nil
	}
	if current == nil {
		current = x.newReplicaSet(e, d)
	}
	current.Spec.Replicas = new(upToDate + lacking)
	return x.order(order{from: e, owner: current, template: current.Spec.Template.DeepCopy(), like: like}, "spec.replicas", span(0, lacking, nil))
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
	x.refuse(e, x.quotas.Charge(set))
	return set
}

func template(t *v1.PodTemplateSpec) *rollout.Template {
	return &rollout.Template{ObjectMeta: t.ObjectMeta, Pod: &t.Spec}
}

func templateHash(t *v1.PodTemplateSpec, collisions *int32) uint32 {
	hash, _ := rollout.Pods.Hash(template(t), collisions) // what was decoded can be encoded
	return hash
}

// replicas plays a ReplicaSet or a ReplicationController.
func (x *expander) replicas(e *entry, selector *metav1.LabelSelector, replicas *int32) error {
	pods, err := childrenOf[*v1.Pod](x.owners, e, selector)
	err = cmp.Or(err, notNegative("spec.replicas", *replicas))
	if err != nil {
		return err
	}
	o := order{from: e, owner: e.object, template: templateOf(e.object).DeepCopy(), like: precedent(e, pods, "", "")}
	return x.order(o, "spec.replicas", span(0, x.rules.Replicas(e.object, *replicas)-active(pods), nil))
}

func (x *expander) statefulSet(e *entry, set *appsv1.StatefulSet) error {
	var first int32
	if set.Spec.Ordinals != nil {
		first = set.Spec.Ordinals.Start
	}
	pods, err := childrenOf[*v1.Pod](x.owners, e, set.Spec.Selector)
	err = cmp.Or(err, notNegative("spec.replicas", *set.Spec.Replicas), notNegative("spec.ordinals.start", first))
	if err != nil {
		return err
	}
	set.Spec.Replicas = new(x.rules.Replicas(set, *set.Spec.Replicas))
	if first > math.MaxInt32-*set.Spec.Replicas {
		return fmt.Errorf("spec.ordinals.start: %d is too high", first)
	}
	x.noteKept(e, pods)
	revision := cmp.Or(set.Status.UpdateRevision, set.Name+"-"+rollout.EncodeHash(templateHash(&set.Spec.Template, nil)))
	o := order{
		from: e, owner: set, template: workload.StatefulTemplate(set, &set.Spec.Template, revision), stateful: set,
		like: precedent(e, pods, appsv1.StatefulSetRevisionLabel, set.Status.UpdateRevision),
	}
	absent := func(ordinal int) bool { return !x.taken(set.Namespace, workload.StatefulName(set, int32(ordinal))) }
	return x.order(o, "spec.replicas", span(first, *set.Spec.Replicas, absent))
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
	if x.taints == nil {
		x.taints = affinity.NewNodes(x.nodes)
	}
	nodes, err := workload.DaemonNodes(set, x.nodes, x.taints)
	if err != nil {
		return err
	}
	has := map[string]bool{}
	for _, pod := range pods {
		if !finished(pod) {
			has[workload.NodeOf(pod)] = true
		}
	}
	// OpenShift's controller keeps to the namespace's nodes. Kubernetes' does not know of them.
	confined, _ := x.rules.NodeSelector(set.Namespace, admission.OpenShiftNodeSelectorAnnotation) // a faulty one rejects the pods
	selector := labels.SelectorFromValidatedSet(confined)
	lacks := func(i int) bool {
		return nodes[i].Run && !has[nodes[i].Name] && selector.Matches(labels.Set(x.nodes[i].Labels))
	}
	o := order{
		from: e, owner: set, template: workload.DaemonTemplate(set, rollout.EncodeHash(templateHash(&set.Spec.Template, nil))),
		like: precedent(e, pods, workload.GenerationLabel, set.Annotations[appsv1.DeprecatedTemplateGeneration]),
		vary: func(pod *v1.Pod, i int) { workload.Pin(pod, nodes[i].Name) },
	}
	return x.order(o, "spec.template", span(0, int32(len(nodes)), lacks))
}
