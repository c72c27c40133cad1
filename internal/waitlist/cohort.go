package waitlist

import (
	"slices"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
)

// cohort is parked pods that wait for one reason, and wake together.
//
// Most lack room wherever they may go, and so only room can help them. The others are watchful:
// they are also woken by any pod, bound or active, that a rule relates to them.
type cohort struct {
	pods     map[*cluster.Pod]struct{}
	keys     []cohortKey
	why      *Why
	standing *explain.Standing // nil for held pods

	// For a watchful cohort:
	shape   *cluster.Shape // nil for held pods
	samples []*cluster.Pod // one with each set of labels
	rules   rule.Set       // under which any pod may bear on it
	names   []model.Key    // of the objects that its pods could share with others
	// readsObjects is set if its fate hangs on objects other than pods, nodes and namespaces.
	readsObjects bool

	woken, outdated bool
}

// cohortKey is what makes a new pod share a cohort's fate: its hold, or else its shape and, if the
// cohort is watchful, its labels.
type cohortKey struct {
	hold      model.Hold
	shape     string
	labelling cluster.Labelling
}

// likeness is equal for pending pods that the same cohorts feel.
type likeness struct {
	shape     *cluster.Shape
	labelling cluster.Labelling
	rules     rule.Set
	nominated bool
}

func likenessOf(pod *cluster.Pod) likeness {
	return likeness{pod.Shape, pod.Labelling, pod.Rules, pod.Nominated}
}

// counts reports whether an unbound pod may come to be counted on a node.
func counts(pod *cluster.Pod) bool { return pod.Nominated || pod.Hold() == nil }

// mayPark reports whether a pod, if it is hopeless, means nothing to the rest of a plan.
func (l *List) mayPark(state *cluster.State, pod *cluster.Pod) bool {
	switch {
	case pod.Gang != nil || pod.Nominated || state.MayBeUndecided(pod):
		return false
	case pod.Hold() != nil:
		return true
	}
	return len(pod.Shape.Warnings) == 0 && !l.might.Preempts(pod)
}

// feels reports whether a hard rule relates a pod to a watchful cohort, other than by what they name.
func (c *cohort) feels(state *cluster.State, pod *cluster.Pod) bool {
	if c.rules&pod.Rules != 0 || c.shape == nil {
		return c.rules&pod.Rules != 0
	}
	for _, port := range c.shape.Ports {
		if slices.ContainsFunc(pod.Shape.Ports, port.Conflicts) && c.mayMeet(state, pod) {
			return true
		}
	}
	return c.selects(state, pod)
}

// selects reports whether a required term or spread, its own or the pod's, relates the two.
func (c *cohort) selects(state *cluster.State, pod *cluster.Pod) bool {
	picks := func(s *affinity.PodSelector, pod *cluster.Pod) bool {
		if s.NamespaceLabels == nil {
			return slices.Contains(s.Namespaces, pod.Namespace) && s.Matches(pod.Namespace, nil, pod.Object.Labels)
		}
		return s.Matches(pod.Namespace, state.Namespace(pod.Namespace), pod.Object.Labels)
	}
	for i := range c.shape.Spread {
		if s := &c.shape.Spread[i]; s.Required && picks(&s.Pods, pod) {
			return true
		}
	}
	for _, t := range c.shape.Terms {
		if t.Kind != cluster.Preferred && picks(&t.Pods, pod) {
			return true
		}
	}
	return slices.ContainsFunc(pod.Shape.Terms, func(t *cluster.Term) bool {
		return t.Kind == cluster.RequiredAntiAffinity && slices.ContainsFunc(c.samples, func(own *cluster.Pod) bool { return picks(&t.Pods, own) })
	})
}

// mayMeet reports whether a pod is on a node that the cohort might use, or could come to be.
func (c *cohort) mayMeet(state *cluster.State, pod *cluster.Pod) bool {
	table := state.Table()
	own := table.NodeRules(c.shape).Allowed
	switch {
	case pod.Phase == cluster.Bound:
		return table.NodeOf(pod) >= 0 && own.Has(int(table.NodeOf(pod)))
	case pod.Nominated:
		return true
	}
	for i, word := range table.NodeRules(pod.Shape).Allowed {
		if word&own[i] != 0 {
			return true
		}
	}
	return false
}
