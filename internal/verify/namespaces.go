package verify

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// undecided objects to a pod if a required term between it and itself or another pod hangs on
// the labels of a Namespace that the snapshot lacks.
func (c *cluster) undecided(p *pod, counts func(*pod) bool) *objection {
	if c.namespaces[global(p.key.Namespace)] == nil {
		for _, other := range c.namespaceRepellers {
			if slices.ContainsFunc(other.antiAffinity, func(t term) bool { return c.mightSelect(t, p) }) {
				return object(Unsupported, "the anti-affinity of %q needs the labels of the Namespace %q", other.key, p.key.Namespace)
			}
		}
	}
	for _, t := range where(slices.Concat(p.affinity, p.antiAffinity), term.readsNamespaceLabels) {
		for _, other := range append(where(c.strangers, counts), p) {
			if c.mightSelect(t, other) {
				return object(Unsupported, "its namespaceSelector needs the labels of the Namespace %q", other.key.Namespace)
			}
		}
	}
	return nil
}

func (t term) readsNamespaceLabels() bool {
	if t.namespaceSelector == nil {
		return false
	}
	requirements, _ := t.namespaceSelector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != v1.LabelMetadataName })
}

// mightSelect reports whether only the labels of a missing Namespace could tell if a term selects a pod.
func (c *cluster) mightSelect(t term, p *pod) bool {
	namespace := p.key.Namespace
	if !t.readsNamespaceLabels() || c.namespaces[global(namespace)] != nil || slices.Contains(t.namespaces, namespace) {
		return false
	}
	requirements, _ := t.namespaceSelector.Requirements()
	return t.selector.Matches(labels.Set(p.Labels)) && !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == v1.LabelMetadataName && !r.Matches(labels.Set{v1.LabelMetadataName: namespace})
	})
}
