package problem

import (
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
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

// holdUndecided holds the pods for which a required namespaceSelector, their own or a bound
// pod's, cannot be evaluated. A preference that cannot be gives a warning.
func (c *compiler) holdUndecided() {
	// Matching a pod notes the selectors that might pick it.
	for rank := 0; rank < len(c.Pods) && !c.interrupted(rank); rank++ {
		pod := &c.Pods[rank]
		c.picks[rank] = c.matcher.match(pod.Pod)
		if c.picks[rank].undecided && pod.Hold == nil {
			pod.Hold = undecidedHold("the namespaceSelector of a running pod's anti-affinity", pod.Namespace)
		}
	}
	holds, unknown := map[*shape]*model.Hold{}, sync.OnceValue(c.state.MissingNamespaces)
	for rank, s := range c.shapes {
		if pod := &c.Pods[rank]; pod.Hold == nil && len(s.Terms) > 0 {
			if _, seen := holds[s]; !seen {
				holds[s] = c.undecidedTerm(pod.Pod, unknown)
			}
			pod.Hold = holds[s]
		}
	}
}

func undecidedHold(subject, namespace string) *model.Hold {
	return &model.Hold{Reason: model.Unsupported, Message: fmt.Sprintf("%s cannot be evaluated, as the Namespace %q is missing", subject, namespace)}
}

func (c *compiler) undecidedTerm(pod *cluster.Pod, unknown func() []string) *model.Hold {
	for _, t := range pod.Shape.Terms {
		if !t.ReadsNamespaceLabels() {
			continue
		}
		watched := t
		if t.Family != nil {
			watched = t.Kin[0]
		}
		missing := c.matcher.terms[watched.Key].selector.missing
		if i := slices.IndexFunc(unknown(), func(name string) bool { return undecided(&t.Pods, name) && c.runsIn(name, t) }); i >= 0 {
			missing = append(missing, unknown()[i])
		}
		if len(missing) == 0 {
			continue
		}
		hold := undecidedHold("its namespaceSelector", slices.Min(missing))
		if t.Kind != cluster.Preferred {
			return hold
		}
		c.Warnings = append(c.Warnings, "pod "+pod.String()+" and its replicas: in a preference, "+hold.Message)
	}
	return nil
}

// runsIn reports whether a bound pod in a namespace has the labels that a term asks for.
func (c *compiler) runsIn(namespace string, t *cluster.Term) bool {
	for range c.search.Matching(&affinity.PodSelector{Namespaces: []string{namespace}, Labels: t.Pods.Labels}) {
		return true
	}
	return false
}
