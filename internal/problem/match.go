package problem

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
)

// matcher finds the selectors that pick a pending pod, among those of the pending
// pods and those of the bound pods' terms. It tests a selector only against the pods
// that have its anchor, and only once for all the pods whose labels read the same.
type matcher struct {
	state     *cluster.State
	selectors []*selector
	byText    map[string]*selector
	terms     map[string]*term
	anchored  map[match.Anchor][]*selector
	keys      cluster.KeySet // the label keys that any selector reads
	ordinals  bool           // are among those
	idle      bool           // there is no selector at all

	unpicked    *picked // by any selector
	byLabelling map[cluster.Labelling]*picked
	recalled    int                // answers that came from byLabelling
	byLabels    map[string]*picked // only those that selectors read
	byResult    map[string]*picked
	seen        []match.Label
	text        []byte
}

type selector struct {
	*affinity.PodSelector
	id         int
	text       string
	terms, kin []*term // that have this selector
	// tallies are the counters of pods that match it, and perhaps others too.
	tallies []conjunction
	missing []string // the Namespaces without which it cannot be told whether it picks some pending pods
}

// conjunction counts those of the pods that some selector picks which all of some others pick, and none of yet others.
type conjunction struct {
	counter   int32
	all, none []*selector
}

type term struct {
	*cluster.Term
	selector *selector
	shapes   int // of pending pods, that own it
	// These are the counters of the pods that have it and of those that it picks, plus one.
	owners, picked int32
	unions         []int32 // the counters of the pods that have it or some other kin
}

// picked is the set of selectors that pick a pod, in the order of their texts.
type picked struct {
	selectors []*selector
	undecided bool // whether a bound pod's anti-affinity picks it too, for want of its Namespace
}

func (m *picked) has(s *selector) bool { return slices.Contains(m.selectors, s) }

// kinIn returns the kin of a family that pick the pod. It returns nil for any other term.
func (m *picked) kinIn(family *term) (kin []*term) {
	for i := 0; i < len(m.selectors) && family.IsFamily; i++ {
		for _, k := range m.selectors[i].kin {
			if k.Family.Key == family.Key {
				kin = append(kin, k)
			}
		}
	}
	return kin
}

func (t *conjunction) holds(picks func(*selector) bool) bool {
	return !slices.ContainsFunc(t.all, func(s *selector) bool { return !picks(s) }) && !slices.ContainsFunc(t.none, picks)
}

func (m *matcher) reset() {
	renew(&m.byText)
	renew(&m.terms)
	renew(&m.anchored)
	renew(&m.byLabelling)
	renew(&m.byLabels)
	renew(&m.byResult)
	m.state, m.selectors, m.keys, m.recalled = nil, nil, cluster.KeySet{}, 0
}

func (m *matcher) selector(s *affinity.PodSelector, text string) *selector {
	if known := m.byText[text]; known != nil {
		return known
	}
	m.byText[text] = &selector{PodSelector: s, id: len(m.selectors), text: text}
	m.selectors = append(m.selectors, m.byText[text])
	return m.byText[text]
}

func (m *matcher) term(t *cluster.Term) *term {
	if m.terms[t.Key] != nil {
		return m.terms[t.Key]
	}
	made := &term{Term: t, selector: m.selector(&t.Pods, t.Selector)}
	if t.Family == nil {
		made.selector.terms = append(made.selector.terms, made)
	} else {
		made.selector.kin = append(made.selector.kin, made)
	}
	m.terms[t.Key] = made
	return made
}

// addShape takes in the selectors of a pending pod.
func (m *matcher) addShape(shape *cluster.Shape) {
	known := len(m.selectors)
	for t := range shape.Owned {
		m.term(t).shapes++
	}
	for _, t := range shape.Terms {
		if t.Kind == cluster.RequiredAffinity { // which its owner reads as it stands
			m.selector(&t.Pods, t.Selector)
		}
	}
	for i := range shape.Spread {
		m.selector(&shape.Spread[i].Pods, shape.Spread[i].Pods.String())
	}
	for _, s := range m.selectors[known:] {
		for _, a := range match.Anchors(match.Namespaces(s.PodSelector), s.Labels, func(a match.Anchor) int { return len(m.anchored[a]) }) {
			m.anchored[a] = append(m.anchored[a], s)
		}
	}
}

// watch readies the matcher once every pending shape is in.
func (m *matcher) watch(state *cluster.State) {
	m.state, m.unpicked = state, &picked{}
	m.byResult["\x00"] = m.unpicked
	for key := range state.TermKeys() {
		m.keys.Add(key)
	}
	for _, s := range m.selectors {
		for _, r := range s.Labels {
			m.keys.Add(r.Key)
		}
	}
	m.ordinals = m.keys.HasOrdinals()
	m.idle = len(m.selectors) == 0 && !state.HasTerms()
}

func (m *matcher) match(pod *cluster.Pod) *picked {
	if m.idle {
		return m.unpicked
	}
	labelling := pod.Labelling
	if !m.ordinals {
		labelling = labelling.Unnumbered()
	}
	if result := m.byLabelling[labelling]; result != nil {
		m.recalled++
		return result
	}
	m.seen = m.keys.Project(m.seen[:0], pod.Object.Labels)
	slices.SortFunc(m.seen, func(a, b match.Label) int { return strings.Compare(a.Key, b.Key) })
	m.text = model.AppendText(m.text[:0], pod.Namespace)
	for _, label := range m.seen {
		m.text = model.AppendText(model.AppendText(m.text, label.Key), label.Value)
	}
	result := m.byLabels[string(m.text)]
	if result == nil {
		result = m.search(pod, append(m.seen, match.Label{}))
		m.byLabels[string(m.text)] = result
	}
	// Pods may all differ in some other label, so the table grows only as it is of use.
	const onTrust = 1024
	if len(m.byLabelling) < onTrust+m.recalled {
		m.byLabelling[labelling] = result
	}
	return result
}

func (m *matcher) search(pod *cluster.Pod, own []match.Label) *picked {
	var found []*selector
	namespace, ids := m.state.Namespace(pod.Namespace), []byte{0}
	picks := func(s *affinity.PodSelector) bool { return s.Matches(pod.Namespace, namespace, pod.Object.Labels) }
	mayPick := func(s *affinity.PodSelector) bool {
		return namespace == nil && undecided(s, pod.Namespace) && s.Labels.Matches(pod.Object.Labels)
	}
	for i := range 2 * len(own) {
		anchor := match.Anchor{Namespace: [2]string{pod.Namespace}[i%2], Label: own[i/2]}
		for _, s := range m.anchored[anchor] {
			if mayPick(s.PodSelector) {
				s.missing = append(s.missing, pod.Namespace)
			}
			if picks(s.PodSelector) {
				found = append(found, s)
			}
		}
		for _, t := range m.state.TermsAt(anchor) {
			if t.Kind == cluster.RequiredAntiAffinity && mayPick(&t.Pods) {
				ids[0] = 1
			}
			if picks(&t.Pods) {
				found = append(found, m.term(t).selector)
			}
		}
	}
	slices.SortFunc(found, func(a, b *selector) int { return cmp.Compare(a.text, b.text) })
	found = slices.Compact(found)
	for _, s := range found {
		ids = binary.AppendUvarint(ids, uint64(s.id))
	}
	if m.byResult[string(ids)] == nil {
		m.byResult[string(ids)] = &picked{found, ids[0] == 1}
	}
	return m.byResult[string(ids)]
}
