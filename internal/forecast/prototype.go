package forecast

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/model"
)

// prototype is the pod that one revision makes. Replicas share its maps and slices.
type prototype struct {
	pod      *v1.Pod
	requests v1.ResourceList
	refusal  error // from admission
}

func (w *world) prototype(s *subject, rev *revision) *prototype {
	name := id{s.kind, model.NewKey(s.key.Namespace, rev.name)}
	if p := w.prototypes[name]; p != nil {
		return p
	}
	template := rev.template.DeepCopy()
	pod := &v1.Pod{Spec: template.Spec}
	pod.Namespace, pod.Labels, pod.Annotations = s.key.Namespace, template.Labels, template.Annotations
	if rev.owner != nil {
		pod.GenerateName, pod.OwnerReferences = rev.owner.Name+"-", []metav1.OwnerReference{*rev.owner}
	}
	p := &prototype{}
	pod, p.refusal = w.admit(pod, s.precedent)
	admission.PinToNode(&pod.Spec)
	p.pod, p.requests = w.adopt(pod), requestsOf(pod)
	w.prototypes[name] = p
	return p
}

// admit returns a pod even if it is refused.
func (w *world) admit(pod *v1.Pod, precedent *admission.Precedent) (*v1.Pod, error) {
	admission.Default(pod)
	w.learnClasses(&pod.Spec)
	if w.config.Admit != nil {
		admitted, err := w.config.Admit(pod)
		if err != nil {
			return pod, err
		}
		if admitted != nil {
			pod = admitted.DeepCopy()
		}
	}
	return pod, w.rules.Pod(pod, precedent)
}

// learnClasses takes the values of a class that the snapshot lacks from a pod of that class.
func (x *index) learnClasses(spec *v1.PodSpec) {
	if sample := x.ofPriority[spec.PriorityClassName]; sample != nil && spec.Priority == nil &&
		!slices.ContainsFunc(x.PriorityClasses, func(c *schedulingv1.PriorityClass) bool { return c.Name == spec.PriorityClassName }) {
		spec.Priority, spec.PreemptionPolicy = sample.Spec.Priority, sample.Spec.PreemptionPolicy
	}
	if class := spec.RuntimeClassName; class != nil && spec.Overhead == nil && x.ofRuntime[*class] != nil &&
		!slices.ContainsFunc(x.RuntimeClasses, func(c *nodev1.RuntimeClass) bool { return c.Name == *class }) {
		spec.Overhead = v1.ResourceList{} // known, even if there is none
		maps.Copy(spec.Overhead, x.ofRuntime[*class].Spec.Overhead)
	}
}
