package affinity

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/labels"
)

func (r *reader) spread() []Spread {
	var all []Spread
	for i := range r.pod.Spec.TopologySpreadConstraints {
		s, f := r.oneSpread(&r.pod.Spec.TopologySpreadConstraints[i])
		if f != nil {
			r.fail(fmt.Sprintf("spec.topologySpreadConstraints[%d]%s", i, f.path), f.problem)
		}
		all = append(all, s)
	}
	return all
}

func (r *reader) oneSpread(in *v1.TopologySpreadConstraint) (Spread, *fault) {
	s := Spread{
		Term:       Term{PodSelector{None: true}, in.TopologyKey},
		MaxSkew:    in.MaxSkew,
		MinDomains: valueOr(in.MinDomains, 1),
		Required:   in.WhenUnsatisfiable == v1.DoNotSchedule,
	}
	affinity := valueOr(in.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor)
	taints := valueOr(in.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore)
	s.HonorNodeAffinity, s.HonorTaints = affinity == v1.NodeInclusionPolicyHonor, taints == v1.NodeInclusionPolicyHonor
	selector, f := labelSelector(in.LabelSelector)
	switch {
	case s.MaxSkew < 1:
		return s, &fault{".maxSkew", fmt.Sprintf("%d is not positive", s.MaxSkew)}
	case s.MinDomains < 1:
		return s, &fault{".minDomains", fmt.Sprintf("%d is not positive", s.MinDomains)}
	case s.TopologyKey == "":
		return s, &fault{".topologyKey", "must not be empty"}
	case !s.Required && in.WhenUnsatisfiable != v1.ScheduleAnyway:
		return s, &fault{".whenUnsatisfiable", fmt.Sprintf("%q is not DoNotSchedule or ScheduleAnyway", in.WhenUnsatisfiable)}
	case !s.HonorNodeAffinity && affinity != v1.NodeInclusionPolicyIgnore:
		return s, &fault{".nodeAffinityPolicy", fmt.Sprintf("%q is not Honor or Ignore", affinity)}
	case !s.HonorTaints && taints != v1.NodeInclusionPolicyIgnore:
		return s, &fault{".nodeTaintsPolicy", fmt.Sprintf("%q is not Honor or Ignore", taints)}
	case f != nil:
		return s, &fault{".labelSelector" + f.path, f.problem}
	case in.LabelSelector == nil:
		return s, nil
	}
	// Here kube-scheduler merges the current values, on top of the API server's.
	selector = r.narrow(selector, in.MatchLabelKeys, labels.In, false)
	s.Self = selector.Matches(r.pod.Labels)
	if len(selector) > 0 {
		s.Pods = PodSelector{Namespaces: []string{namespaceOf(r.pod)}, Labels: selector}
	}
	return s, nil
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
