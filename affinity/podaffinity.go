package affinity

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels"
)

// Matches reports whether s picks a pod with podLabels in the given namespace. The
// empty namespace is "default", and namespaceLabels may leave out
// kubernetes.io/metadata.name, which every namespace has.
func (s *PodSelector) Matches(namespace string, namespaceLabels, podLabels map[string]string) bool {
	return !s.None && s.covers(cmp.Or(namespace, metav1.NamespaceDefault), namespaceLabels) && s.Labels.Matches(podLabels)
}

func (s *PodSelector) covers(namespace string, set map[string]string) bool {
	if slices.Contains(s.Namespaces, namespace) {
		return true
	}
	if s.NamespaceLabels == nil {
		return false
	}
	for i := range *s.NamespaceLabels {
		one, set := (*s.NamespaceLabels)[i:i+1], set
		if one[0].Key == v1.LabelMetadataName {
			set = map[string]string{v1.LabelMetadataName: namespace}
		}
		if !one.Matches(set) {
			return false
		}
	}
	return true
}

// String renders the selector. Selectors with the same text pick the same pods,
// so the text can serve as a map key.
func (s *PodSelector) String() string {
	if s.None {
		return "no pod"
	}
	text := append(append(append(make([]byte, 0, 128), "pods ("...), s.Labels.String()...), ") in ["...)
	for i, namespace := range s.Namespaces {
		if i > 0 {
			text = append(text, ' ')
		}
		text = strconv.AppendQuote(text, namespace)
	}
	if s.NamespaceLabels != nil {
		return string(text) + "] and namespaces (" + s.NamespaceLabels.String() + ")"
	}
	return string(append(text, ']'))
}

// podRule is what pod affinity and anti-affinity have in common.
type podRule struct {
	required  []v1.PodAffinityTerm
	preferred []v1.WeightedPodAffinityTerm
}

func podRules(pod *v1.Pod) (affinity, anti podRule) {
	if pod.Spec.Affinity == nil {
		return affinity, anti
	}
	if a := pod.Spec.Affinity.PodAffinity; a != nil {
		affinity = podRule{a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution}
	}
	if a := pod.Spec.Affinity.PodAntiAffinity; a != nil {
		anti = podRule{a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution}
	}
	return affinity, anti
}

func (r *reader) terms(in []v1.PodAffinityTerm, kind string) []Term {
	var terms []Term
	for i := range in {
		term, ok := r.term(&in[i], func() string { return fmt.Sprintf("%s[%d]", requiredPath(kind), i) })
		if !ok {
			return nil
		}
		terms = append(terms, term)
	}
	return terms
}

func (r *reader) weightedTerms(in []v1.WeightedPodAffinityTerm, kind string, sign int32) []WeightedTerm {
	var terms []WeightedTerm
	for i := range in {
		term, ok := r.term(&in[i].PodAffinityTerm, func() string { return preferredPath(kind, i) + ".podAffinityTerm" })
		if !ok {
			return nil
		}
		if weight := r.weight(in[i].Weight, kind, i); weight > 0 {
			terms = append(terms, WeightedTerm{term, sign * weight})
		}
	}
	return terms
}

// term converts a term, unless one of its selectors is malformed.
func (r *reader) term(in *v1.PodAffinityTerm, path func() string) (Term, bool) {
	if in.TopologyKey == "" {
		r.fail(path()+".topologyKey", "must not be empty")
	}
	selector, f := labelSelector(in.LabelSelector)
	if f != nil {
		r.fail(path()+".labelSelector"+f.path, f.problem)
		return Term{}, false
	}
	namespaces, f := labelSelector(in.NamespaceSelector)
	if f != nil {
		r.fail(path()+".namespaceSelector"+f.path, f.problem)
		return Term{}, false
	}
	if in.LabelSelector == nil {
		return Term{PodSelector{None: true}, in.TopologyKey}, true
	}
	// The values that the API server merged stand, even if the pod was relabelled since.
	selector = r.narrow(selector, in.MatchLabelKeys, labels.In, stored(r.pod))
	selector = r.narrow(selector, in.MismatchLabelKeys, labels.NotIn, stored(r.pod))
	pods := PodSelector{Namespaces: sortedSet(in.Namespaces), Labels: selector}
	if in.NamespaceSelector != nil {
		pods.NamespaceLabels = new(namespaces)
	} else if len(pods.Namespaces) == 0 {
		pods.Namespaces = []string{namespaceOf(r.pod)}
	}
	return Term{pods, in.TopologyKey}, true
}

// narrow adds to s a test of each key against the pod's own value. With keep set
// it skips the keys for which s has such a test already, of whatever value.
func (r *reader) narrow(s labels.Selector, keys []string, op labels.Operator, keep bool) labels.Selector {
	for _, key := range keys {
		merged := func(q labels.Requirement) bool { return q.Key == key && q.Operator == op && len(q.Values) == 1 }
		if value, ok := r.pod.Labels[key]; ok && (!keep || !slices.ContainsFunc(s, merged)) {
			s = append(s, labels.Requirement{Key: key, Operator: op, Values: []string{value}})
		}
	}
	return canonical(s)
}

// labelSelector converts a selector. The caller gives nil its meaning.
func labelSelector(in *metav1.LabelSelector) (labels.Selector, *fault) {
	if in == nil {
		return nil, nil
	}
	s := equalities(in.MatchLabels)
	for i := range s {
		if f := cmp.Or(checkShape(&s[i], false), checkValues(&s[i])); f != nil {
			return nil, &fault{".matchLabels", f.problem}
		}
	}
	for i, e := range in.MatchExpressions {
		q := labels.Requirement{Key: e.Key, Operator: labels.Operator(e.Operator), Values: sortedSet(e.Values)}
		if f := cmp.Or(checkShape(&q, false), checkValues(&q)); f != nil {
			return nil, f.under(".matchExpressions[%d]", i)
		}
		s = append(s, q)
	}
	return canonical(s), nil
}
