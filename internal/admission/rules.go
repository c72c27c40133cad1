// Package admission does to a new object what a cluster does before the scheduler sees
// it: the API server's defaults and validation, its admission plugins, quotas, and the
// volume controller's binding of claims.
//
// Nothing here changes the objects of the snapshot that it was given.
package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/internal/model"
)

// The annotations by which a namespace confines its pods to some nodes.
const (
	NodeSelectorAnnotation          = "scheduler.alpha.kubernetes.io/node-selector"
	OpenShiftNodeSelectorAnnotation = "openshift.io/node-selector"
)

// systemCritical is the priority of the built-in class system-cluster-critical.
const systemCritical = 2_000_000_000

// Rules is the part of admission that keeps no state. It is safe for concurrent use.
type Rules struct {
	namespaces      map[string]*v1.Namespace
	limitRanges     map[string][]*v1.LimitRange // by namespace, in order of name
	priorities      map[string]*schedulingv1.PriorityClass
	runtimes        map[string]*nodev1.RuntimeClass
	autoscalers     map[scaleTarget]*autoscalingv2.HorizontalPodAutoscaler
	defaultPriority *schedulingv1.PriorityClass
	defaultStorage  *storagev1.StorageClass
}

// scaleTarget names the workload of an autoscaler.
type scaleTarget struct {
	kind string
	key  model.Key
}

// New returns the rules of a cluster.
func New(s *model.Snapshot) *Rules {
	r := &Rules{
		namespaces: byName(s.Namespaces), priorities: byName(s.PriorityClasses), runtimes: byName(s.RuntimeClasses),
		limitRanges: byNamespace(s.LimitRanges), autoscalers: map[scaleTarget]*autoscalingv2.HorizontalPodAutoscaler{},
	}
	for _, class := range sorted(s.PriorityClasses) { // of several defaults, the lowest counts
		if class.GlobalDefault && (r.defaultPriority == nil || class.Value < r.defaultPriority.Value) {
			r.defaultPriority = class
		}
	}
	for _, class := range sorted(s.StorageClasses) { // of several defaults, the newest counts
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (r.defaultStorage == nil || r.defaultStorage.CreationTimestamp.Before(&class.CreationTimestamp)) {
			r.defaultStorage = class
		}
	}
	for _, a := range sorted(s.HorizontalPodAutoscalers) {
		target := a.Spec.ScaleTargetRef
		r.autoscalers[scaleTarget{target.Kind, model.NewKey(a.Namespace, target.Name)}] = a
	}
	return r
}

func sorted[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

func byName[T metav1.Object](objects []T) map[string]T {
	index := make(map[string]T, len(objects))
	for _, object := range objects {
		index[object.GetName()] = object
	}
	return index
}

func byNamespace[T metav1.Object](objects []T) map[string][]T {
	index := map[string][]T{}
	for _, object := range sorted(objects) {
		index[namespaceOf(object)] = append(index[namespaceOf(object)], object)
	}
	return index
}

func namespaceOf(object metav1.Object) string { return model.KeyOf(object).Namespace }

// Pod completes a new pod in place, and returns the reason if the API server would refuse
// it. The precedent may be nil. Admitting a pod again changes nothing.
//
// An unknown PriorityClass leaves spec.priority as it is. An unknown RuntimeClass is an
// error unless spec.overhead is set, which shows that the class has been applied.
func (r *Rules) Pod(pod *v1.Pod, like *Precedent) error {
	spec, ranges := &pod.Spec, r.limitRanges[namespaceOf(pod)]
	Default(pod)
	if err := checkPod(spec); err != nil {
		return err
	}
	defaultResources(spec, ranges)
	if err := r.confine(pod); err != nil {
		return err
	}
	r.prioritize(spec)
	if like != nil {
		like.follow(spec)
		defaultResources(spec, ranges) // for the containers that it added
	}
	if err := r.applyRuntimeClass(spec); err != nil {
		return err
	}
	defaultPodResources(spec)
	if len(ranges) == 0 {
		return checkPodResources(spec)
	}
	return cmp.Or(checkPodBounds(pod, ranges), under("with the defaults of its namespace's LimitRange, ", checkPod(spec)))
}

// Stored completes a pod that an API server has admitted already, in case it has been
// edited since to name a priority or runtime class.
func (r *Rules) Stored(pod *v1.Pod) error {
	spec := &pod.Spec
	if spec.PriorityClassName != "" {
		r.prioritize(spec)
	}
	if name := spec.RuntimeClassName; spec.NodeName == "" && name != nil && spec.Overhead == nil && r.runtimes[*name] != nil {
		return r.applyRuntimeClass(spec)
	}
	return nil
}

// Claim completes a new claim in place, and returns the reason if the API server would
// refuse it.
func (r *Rules) Claim(claim *v1.PersistentVolumeClaim) error {
	Default(claim)
	if _, annotated := claim.Annotations[v1.BetaStorageClassAnnotation]; r.defaultStorage != nil && !annotated && claim.Spec.VolumeName == "" {
		fill(&claim.Spec.StorageClassName, r.defaultStorage.Name)
	}
	return checkClaimBounds(claim, r.limitRanges[namespaceOf(claim)])
}

// Replicas holds a workload's replicas within the bounds of its HorizontalPodAutoscaler.
// An autoscaler leaves alone a workload that is scaled to zero.
func (r *Rules) Replicas(workload metav1.Object, replicas int32) int32 {
	a := r.autoscalers[scaleTarget{kindOf(workload).Kind, model.KeyOf(workload)}]
	if a == nil || replicas <= 0 {
		return replicas
	}
	if a.Spec.MaxReplicas > 0 {
		replicas = min(replicas, a.Spec.MaxReplicas)
	}
	return max(replicas, *cmp.Or(a.Spec.MinReplicas, new(int32(1))))
}

// NodeSelector returns the labels that an annotation of a namespace asks of its pods' nodes.
func (r *Rules) NodeSelector(namespace, annotation string) (labels.Set, error) {
	n := r.namespaces[namespace]
	if n == nil || n.Annotations[annotation] == "" {
		return nil, nil
	}
	selector, err := labels.ConvertSelectorToLabelsMap(n.Annotations[annotation])
	if err != nil {
		return nil, fmt.Errorf("annotation %s of Namespace %q: %w", annotation, namespace, err)
	}
	return selector, nil
}

// confine adds the namespace's node selectors.
func (r *Rules) confine(pod *v1.Pod) error {
	for _, annotation := range [...]string{NodeSelectorAnnotation, OpenShiftNodeSelectorAnnotation} {
		selector, err := r.NodeSelector(namespaceOf(pod), annotation)
		if err != nil {
			return err
		}
		if err := selectNodes(&pod.Spec, selector); err != nil {
			return fmt.Errorf("%w with annotation %s of Namespace %q", err, annotation, namespaceOf(pod))
		}
	}
	return nil
}

// selectNodes adds labels to a pod's node selector. The caller completes the error.
func selectNodes(spec *v1.PodSpec, selector map[string]string) error {
	if len(selector) == 0 {
		return nil
	}
	for _, label := range slices.Sorted(maps.Keys(selector)) {
		if own, ok := spec.NodeSelector[label]; ok && own != selector[label] {
			return fmt.Errorf("spec.nodeSelector: %s=%s conflicts", label, own)
		}
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, selector)
	return nil
}

func (r *Rules) prioritize(spec *v1.PodSpec) {
	if spec.Priority != nil {
		return
	}
	class := r.defaultPriority
	if spec.PriorityClassName != "" {
		class = r.priorities[spec.PriorityClassName]
	}
	switch {
	case class != nil:
		spec.PriorityClassName, spec.Priority = class.Name, new(class.Value)
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	case spec.PriorityClassName == "system-cluster-critical":
		fill(&spec.Priority, systemCritical)
	case spec.PriorityClassName == "system-node-critical":
		fill(&spec.Priority, systemCritical+1000)
	}
}

func (r *Rules) applyRuntimeClass(spec *v1.PodSpec) error {
	if spec.RuntimeClassName == nil || *spec.RuntimeClassName == "" {
		return nil
	}
	name := *spec.RuntimeClassName
	class := r.runtimes[name]
	if class == nil {
		if spec.Overhead != nil {
			return nil
		}
		return fmt.Errorf("spec.runtimeClassName: RuntimeClass %q is not in the input, so its overhead and nodes are unknown", name)
	}
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed.DeepCopy()
	}
	if class.Scheduling == nil {
		return nil
	}
	if err := selectNodes(spec, class.Scheduling.NodeSelector); err != nil {
		return fmt.Errorf("%w with RuntimeClass %q", err, name)
	}
	tolerate(spec, class.Scheduling.Tolerations...)
	return nil
}

// tolerate adds the tolerations that a pod lacks.
func tolerate(spec *v1.PodSpec, tolerations ...v1.Toleration) {
	for _, t := range tolerations {
		if !lists(spec.Tolerations, t) {
			spec.Tolerations = append(spec.Tolerations, t)
		}
	}
}

func lists(tolerations []v1.Toleration, t v1.Toleration) bool {
	return slices.ContainsFunc(tolerations, func(own v1.Toleration) bool { return own.MatchToleration(&t) })
}

func isHugePages(name v1.ResourceName) bool {
	return strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
}

// isExtended reports whether a resource is defined outside Kubernetes, as GPUs are.
func isExtended(name v1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix)
}
