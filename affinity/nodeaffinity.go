package affinity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels"
)

// NodeSelectorOf converts a selector such as a volume's node affinity. As in
// kube-scheduler, a malformed term matches nothing and the others still apply.
func NodeSelectorOf(selector *v1.NodeSelector) NodeSelector {
	var s NodeSelector
	for i := 0; selector != nil && i < len(selector.NodeSelectorTerms); i++ {
		if term, _, _ := nodeTerm(&selector.NodeSelectorTerms[i]); !term.empty() {
			s = append(s, term)
		}
	}
	return s
}

// Matches reports whether any term matches the node.
func (s NodeSelector) Matches(node *v1.Node) bool {
	return slices.ContainsFunc(s, func(t NodeTerm) bool { return t.Matches(node) })
}

// Matches reports whether the node meets every requirement, of which there must be one.
func (t NodeTerm) Matches(node *v1.Node) bool {
	return !t.empty() && t.Labels.Matches(node.Labels) &&
		(len(t.Fields) == 0 || t.Fields.Matches(map[string]string{metav1.ObjectNameField: node.Name}))
}

func (t NodeTerm) empty() bool { return len(t.Labels)+len(t.Fields) == 0 }

// String renders the terms in a canonical order. Selectors with the same text
// match the same nodes, so the text can serve as a map key.
func (s NodeSelector) String() string {
	terms := make([]string, 0, len(s))
	for _, t := range s {
		if len(t.Fields) > 0 {
			terms = append(terms, "("+t.Labels.String()+"; fields "+t.Fields.String()+")")
		} else if len(t.Labels) > 0 {
			terms = append(terms, "("+t.Labels.String()+")")
		}
	}
	if len(terms) == 0 {
		return "no node"
	}
	slices.Sort(terms)
	return strings.Join(slices.Compact(terms), " or ")
}

func nodeRules(pod *v1.Pod) (required *v1.NodeSelector, preferred []v1.PreferredSchedulingTerm) {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return nil, nil
	}
	a := pod.Spec.Affinity.NodeAffinity
	return a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution
}

func (r *reader) nodeAffinity() []NodeSelector {
	var all []NodeSelector
	if len(r.pod.Spec.NodeSelector) > 0 {
		all = append(all, NodeSelector{{Labels: equalities(r.pod.Spec.NodeSelector)}})
	}
	required, _ := nodeRules(r.pod)
	if required == nil {
		return all
	}
	var s NodeSelector
	for i := range required.NodeSelectorTerms {
		path := func() string { return fmt.Sprintf("%s.nodeSelectorTerms[%d]", requiredPath("nodeAffinity"), i) }
		if term := r.nodeTerm(&required.NodeSelectorTerms[i], path); !term.empty() {
			s = append(s, term)
		}
	}
	return append(all, s)
}

func (r *reader) nodePreferences() []NodePreference {
	var all []NodePreference
	_, preferred := nodeRules(r.pod)
	for i := range preferred {
		weight := r.weight(preferred[i].Weight, "nodeAffinity", i)
		path := func() string { return preferredPath("nodeAffinity", i) + ".preference" }
		if term := r.nodeTerm(&preferred[i].Preference, path); !term.empty() {
			all = append(all, NodePreference{term, weight})
		}
	}
	return all
}

func (r *reader) nodeTerm(in *v1.NodeSelectorTerm, path func() string) NodeTerm {
	term, malformed, void := nodeTerm(in)
	if malformed != nil {
		r.fail(path()+malformed.path, malformed.problem)
	} else if void != nil {
		r.warn(path()+void.path, void.problem+", so the term matches no node")
	}
	return term
}

// nodeTerm converts a term. After a fault it is empty. The API server refuses a
// malformed term, but stored pods can have a void one, with a value that
// kube-scheduler cannot parse.
func nodeTerm(in *v1.NodeSelectorTerm) (term NodeTerm, malformed, void *fault) {
	for i, e := range in.MatchExpressions {
		q := labels.Requirement{Key: e.Key, Operator: labels.Operator(e.Operator), Values: e.Values}
		if f := checkShape(&q, true); f != nil {
			return NodeTerm{}, f.under(".matchExpressions[%d]", i), nil
		}
		if f := checkNodeValues(&q); f != nil && void == nil {
			void = f.under(".matchExpressions[%d]", i)
		}
		q.Values = sortedSet(q.Values)
		term.Labels = append(term.Labels, q)
	}
	for i, e := range in.MatchFields {
		if e.Key != metav1.ObjectNameField || len(e.Values) != 1 || e.Operator != v1.NodeSelectorOpIn && e.Operator != v1.NodeSelectorOpNotIn {
			return NodeTerm{}, &fault{fmt.Sprintf(".matchFields[%d]", i), "must test metadata.name with In or NotIn and one value"}, nil
		}
		term.Fields = append(term.Fields, labels.Requirement{Key: e.Key, Operator: labels.Operator(e.Operator), Values: slices.Clone(e.Values)})
	}
	if void != nil {
		return NodeTerm{}, nil, void
	}
	return NodeTerm{canonical(term.Labels), canonical(term.Fields)}, nil, nil
}

func checkNodeValues(q *labels.Requirement) *fault {
	if q.Operator == labels.Gt || q.Operator == labels.Lt {
		if _, err := strconv.ParseInt(q.Values[0], 10, 64); err != nil {
			return &fault{".values", fmt.Sprintf("%q is not an integer", q.Values[0])}
		}
	}
	return checkValues(q)
}
