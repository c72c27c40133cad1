package problem

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
)

// undecided reports whether it takes the labels of a namespace to tell if a selector covers it.
func undecided(s *affinity.PodSelector, namespace string) (byLabel bool) {
	if s.None || s.NamespaceLabels == nil || slices.Contains(s.Namespaces, namespace) {
		return false
	}
	for i, r := range *s.NamespaceLabels {
		if r.Key != v1.LabelMetadataName {
			byLabel = true
		} else if !(*s.NamespaceLabels)[i : i+1].Matches(map[string]string{v1.LabelMetadataName: namespace}) {
			return false
		}
	}
	return byLabel
}

// strangers are the pods in namespaces whose objects, and so whose labels, are missing.
type strangers struct {
	namespaces []string // sorted
	pending    map[string]map[match.Label][]*cluster.Pod
}

// holdUndecided holds the pods for which a required namespaceSelector, their own or a bound
// pod's, cannot be evaluated. A preference that cannot be gives a warning.
func (c *compiler) holdUndecided() {
	var found *strangers
	own, theirs := map[*shape]*Hold{}, map[cluster.Fingerprint]*Hold{}
	for rank := range c.Pods {
		pod, s := &c.Pods[rank], c.shapes[rank]
		if pod.Hold != nil || c.interrupted(rank) {
			continue
		}
		if _, seen := own[s]; !seen && len(s.Terms) > 0 {
			own[s] = c.undecidedTerm(pod.Pod, s.Shape, &found)
		}
		if pod.Hold = own[s]; pod.Hold != nil || !c.state.HasNamespaceTerms() || c.state.KnowsNamespace(pod.Namespace) {
			continue
		}
		if _, seen := theirs[pod.Labelling]; !seen {
			theirs[pod.Labelling] = c.undecidedRepeller(pod.Pod)
		}
		pod.Hold = theirs[pod.Labelling]
	}
}

func (c *compiler) undecidedTerm(pod *cluster.Pod, s *cluster.Shape, found **strangers) *Hold {
	for _, t := range s.Terms {
		if !t.ReadsNamespaceLabels() {
			continue
		}
		if *found == nil {
			*found = c.findStrangers()
		}
		for _, namespace := range (*found).namespaces {
			if !undecided(&t.Pods, namespace) || !c.picksIn(&t.Pods, namespace, *found) {
				continue
			}
			message := fmt.Sprintf("its namespaceSelector cannot be evaluated, as the Namespace %q is missing", namespace)
			if t.Kind != cluster.Preferred {
				return &Hold{model.Unsupported, message}
			}
			c.Warnings = append(c.Warnings, "pod "+pod.String()+" and its replicas: in a preference, "+message)
			break
		}
	}
	return nil
}

func (c *compiler) findStrangers() *strangers {
	s := &strangers{pending: map[string]map[match.Label][]*cluster.Pod{}}
	for namespace := range c.state.NamespacesInUse() {
		if !c.state.KnowsNamespace(namespace) {
			s.namespaces = append(s.namespaces, namespace)
		}
	}
	seen := map[cluster.Fingerprint]bool{}
	for _, pod := range c.Pods {
		if seen[pod.Labelling] || c.state.KnowsNamespace(pod.Namespace) {
			continue
		}
		if seen[pod.Labelling] = true; s.pending[pod.Namespace] == nil {
			s.pending[pod.Namespace], s.namespaces = map[match.Label][]*cluster.Pod{}, append(s.namespaces, pod.Namespace)
		}
		for label := range match.AnchorsOf(pod.Object.Labels) {
			s.pending[pod.Namespace][label] = append(s.pending[pod.Namespace][label], pod.Pod)
		}
	}
	slices.Sort(s.namespaces)
	s.namespaces = slices.Compact(s.namespaces)
	return s
}

// picksIn reports whether a selector's labels match any pod of a namespace.
func (c *compiler) picksIn(s *affinity.PodSelector, namespace string, among *strangers) bool {
	for range c.state.Matching(&affinity.PodSelector{Namespaces: []string{namespace}, Labels: s.Labels}) {
		return true
	}
	return slices.ContainsFunc(match.Anchors(s.Labels), func(anchor match.Label) bool {
		return slices.ContainsFunc(among.pending[namespace][anchor], func(pod *cluster.Pod) bool { return s.Labels.Matches(pod.Object.Labels) })
	})
}

// undecidedRepeller looks for a bound pod's anti-affinity that may or may not pick a pod whose
// Namespace is missing.
func (c *compiler) undecidedRepeller(pod *cluster.Pod) *Hold {
	for anchor := range match.AnchorsOf(pod.Object.Labels) {
		for t := range c.state.TermsAt(anchor) {
			if t.Kind == cluster.RequiredAntiAffinity && undecided(&t.Pods, pod.Namespace) && t.Pods.Labels.Matches(pod.Object.Labels) {
				return &Hold{model.Unsupported, fmt.Sprintf("the namespaceSelector of a running pod's anti-affinity cannot be evaluated, as the Namespace %q is missing", pod.Namespace)}
			}
		}
	}
	return nil
}
