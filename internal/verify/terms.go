package verify

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// term selects pods, and says by which node label they are grouped.
type term struct {
	id                string // equal only for terms that select the same pods
	selector          labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector // nil adds no namespace
	topologyKey       string
}

// newTerm narrows the selector by the pod's own labels, as the API server does
// when it creates the pod.
func (p *pod) newTerm(t v1.PodAffinityTerm) (term, error) {
	if t.TopologyKey == "" {
		return term{}, errors.New("topologyKey is empty")
	}
	selector := t.LabelSelector.DeepCopy()
	p.narrow(selector, t.MatchLabelKeys, metav1.LabelSelectorOpIn)
	p.narrow(selector, t.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	out := term{namespaces: t.Namespaces, topologyKey: t.TopologyKey}
	var err error
	out.selector, err = metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return term{}, err
	}
	if t.NamespaceSelector != nil {
		out.namespaceSelector, err = metav1.LabelSelectorAsSelector(t.NamespaceSelector)
		if err != nil {
			return term{}, err
		}
	} else if len(t.Namespaces) == 0 {
		out.namespaces = []string{p.key.Namespace}
	}
	out.id = fmt.Sprintf("%t %q %q %q", selector == nil, out.selector, out.namespaces, out.namespaceSelector)
	return out, nil
}

// narrow skips a key that the API server has merged already: the pod's label may
// have changed since, and the selector does not follow it.
func (p *pod) narrow(s *metav1.LabelSelector, keys []string, op metav1.LabelSelectorOperator) {
	if s == nil {
		return
	}
	for _, key := range keys {
		value, labelled := p.Labels[key]
		merged := slices.ContainsFunc(s.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Key == key && r.Operator == op && len(r.Values) == 1
		})
		if labelled && !merged {
			s.MatchExpressions = append(s.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: op, Values: []string{value}})
		}
	}
}

func (c *cluster) selects(t term, p *pod) bool {
	return t.selector.Matches(labels.Set(p.Labels)) && (slices.Contains(t.namespaces, p.key.Namespace) ||
		t.namespaceSelector != nil && t.namespaceSelector.Matches(c.namespaceLabels(p.key.Namespace)))
}

func (c *cluster) allSelect(terms []term, p *pod) bool {
	return !slices.ContainsFunc(terms, func(t term) bool { return !c.selects(t, p) })
}

// tally is the residents that some terms all select. Residents never leave, so it
// is brought up to date by looking at those that arrived since it was last read.
type tally struct {
	seen  int
	hosts []*host
	on    map[*node]*host
}

// host is a node with at least one selected pod.
type host struct {
	*node
	first *pod
	live  int // selected pods that are not terminating
}

// hosts lists the nodes that hold a pod which all the terms select.
func (c *cluster) hosts(terms ...term) []*host {
	ids := make([]string, len(terms))
	for i, t := range terms {
		ids[i] = t.id
	}
	id := strings.Join(ids, "\n")
	y := c.tallies[id]
	if y == nil {
		y = &tally{on: map[*node]*host{}}
		c.tallies[id] = y
	}
	candidates := c.candidates(terms[0])
	for _, p := range candidates[y.seen:] {
		if !c.allSelect(terms, p) {
			continue
		}
		if y.on[p.node] == nil {
			y.on[p.node] = &host{node: p.node, first: p}
			y.hosts = append(y.hosts, y.on[p.node])
		}
		if p.DeletionTimestamp == nil {
			y.on[p.node].live++
		}
	}
	y.seen = len(candidates)
	return y.hosts
}

// candidates returns the residents with the first label that the term insists on,
// or all of them. For terms of one id it is always the same, growing list.
func (c *cluster) candidates(t term) []*pod {
	requirements, _ := t.selector.Requirements()
	for _, r := range requirements {
		values := r.ValuesUnsorted()
		if op := r.Operator(); len(values) == 1 && (op == selection.Equals || op == selection.In) {
			return c.labelled[label{r.Key(), values[0]}]
		}
	}
	return c.residents
}
