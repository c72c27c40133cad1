package admission

import (
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Precedent is a pod that a workload already has, and the template that it was made from.
// Webhooks cannot be run here, but the difference between the two shows what they do.
type Precedent struct{ Template, Running *v1.PodSpec }

// follow does to a new pod what was done to the earlier one. Today's LimitRanges and
// classes have had their turn, so it adds only what they left open.
func (p *Precedent) follow(spec *v1.PodSpec) {
	running := p.Running.DeepCopy()
	if spec.Priority == nil && spec.PriorityClassName == p.Template.PriorityClassName {
		spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = running.PriorityClassName, running.Priority, running.PreemptionPolicy
	}
	if reflect.DeepEqual(spec.RuntimeClassName, p.Template.RuntimeClassName) {
		p.followNodeRules(spec, running)
	}
	for actual := range containers(running) {
		if written, own := named(p.Template, actual.Name), named(spec, actual.Name); written != nil && own != nil {
			followResources(&own.Resources, &written.Resources, &actual.Resources)
		}
	}
	known := func(c v1.Container) bool { return named(p.Template, c.Name) != nil || named(spec, c.Name) != nil }
	spec.InitContainers = append(spec.InitContainers, slices.DeleteFunc(running.InitContainers, known)...)
	spec.Containers = append(spec.Containers, slices.DeleteFunc(running.Containers, known)...)
}

func (p *Precedent) followNodeRules(spec, running *v1.PodSpec) {
	if spec.RuntimeClassName != nil && spec.Overhead == nil {
		spec.Overhead = v1.ResourceList{} // known, even if there is none
		addMissing(&spec.Overhead, running.Overhead)
	}
	for key := range p.Template.NodeSelector {
		delete(running.NodeSelector, key)
	}
	if len(running.NodeSelector) > 0 {
		spec.NodeSelector = labels.Merge(running.NodeSelector, spec.NodeSelector)
	}
	tolerate(spec, slices.DeleteFunc(running.Tolerations, func(t v1.Toleration) bool { return lists(p.Template.Tolerations, t) })...)
}

// followResources fills in the requests and limits that were filled in before, and raises
// the requests that were raised. One that was lowered is taken as written, to be safe.
func followResources(own, written, actual *v1.ResourceRequirements) {
	for name, request := range actual.Requests {
		asked, stated := written.Requests[name]
		if !stated {
			asked, stated = written.Limits[name]
		}
		if stated && request.Cmp(asked) <= 0 {
			continue
		}
		addMissing(&own.Requests, v1.ResourceList{name: request})
		if now := own.Requests[name]; stated && now.Cmp(request) < 0 {
			own.Requests[name] = request
			if limit, limited := own.Limits[name]; limited {
				own.Limits[name] = larger(limit, larger(request, actual.Limits[name]))
			}
		}
	}
	for name, limit := range actual.Limits {
		if _, stated := written.Limits[name]; !stated {
			addMissing(&own.Limits, v1.ResourceList{name: larger(limit, own.Requests[name])})
		}
	}
}

func named(spec *v1.PodSpec, name string) *v1.Container {
	for c := range containers(spec) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// PinToNode makes a pending pod of a new one with a spec.nodeName. Such a pod passes the
// scheduler by, so it keeps only the rules that the kubelet enforces: resources, ports,
// node affinity and NoExecute taints.
func PinToNode(spec *v1.PodSpec) {
	if spec.NodeName == "" {
		return
	}
	required := &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{}}}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		required = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.DeepCopy()
	}
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields,
			v1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{spec.NodeName}})
	}
	spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	spec.Tolerations = append(slices.Clip(spec.Tolerations), v1.Toleration{Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoSchedule})
	if spec.Priority == nil || *spec.Priority < systemCritical { // the kubelet evicts for no other
		spec.PreemptionPolicy = new(v1.PreemptNever)
	}
	spec.NodeName, spec.TopologySpreadConstraints = "", nil
}
