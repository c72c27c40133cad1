package cluster

import (
	"context"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/labels"
)

// maxIndexedKeys bounds the label keys kept indexed for selectors that are long gone.
const maxIndexedKeys = 4096

// Label is one key and value. As an anchor, the zero Label stands for every pod.
type Label struct{ Key, Value string }

type spacedLabel struct {
	namespace string
	Label
}

type portKey struct {
	protocol v1.Protocol
	number   int32
}

// boundIndex finds bound pods by label, term, port and task class, and their terms
// by the labels that those select.
type boundIndex struct {
	indexed  map[string]bool // the label keys in byLabel; replaced, never changed
	byLabel  cow.Multimap[spacedLabel, *Pod]
	bySpace  cow.Multimap[string, *Pod] // kept while indexed has the empty key
	byTerm   cow.Multimap[string, *Pod]
	byPort   cow.Multimap[portKey, *Pod]
	byClass  cow.Multimap[affinity.TaskClass, *Pod] // but Sheep
	terms    cow.Map[string, *Term]
	anchored cow.Multimap[Label, *Term]
	reading  cow.Multimap[string, *Term] // by label key
}

func (x *boundIndex) fork() boundIndex {
	return boundIndex{
		x.indexed, x.byLabel.Fork(), x.bySpace.Fork(), x.byTerm.Fork(), x.byPort.Fork(),
		x.byClass.Fork(), x.terms.Fork(), x.anchored.Fork(), x.reading.Fork(),
	}
}

// Anchors returns labels of which any pod that s picks has exactly one.
func Anchors(s *affinity.PodSelector) (anchors []Label) {
	if s.None {
		return nil
	}
	i := slices.IndexFunc(s.Labels, isIn)
	if i < 0 {
		return []Label{{}}
	}
	return labelsOf(&s.Labels[i])
}

func isIn(r labels.Requirement) bool { return r.Operator == labels.In && r.Key != "" }

func labelsOf(r *labels.Requirement) (all []Label) {
	for _, value := range slices.Compact(slices.Sorted(slices.Values(r.Values))) {
		all = append(all, Label{r.Key, value})
	}
	return all
}

func (x *boundIndex) add(pod *Pod) {
	x.fileLabels(pod, x.indexed, true)
	x.fileShape(pod, true)
	for _, t := range pod.Shape.Terms {
		if x.terms.Get(t.Key) == nil {
			x.fileTerm(t, true)
		}
	}
}

func (x *boundIndex) remove(pod *Pod) {
	x.fileLabels(pod, x.indexed, false)
	x.fileShape(pod, false)
	for _, t := range pod.Shape.Terms {
		if len(x.byTerm.Members(t.Key)) == 0 {
			x.fileTerm(x.terms.Get(t.Key), false)
		}
	}
}

func file[K, M comparable](m *cow.Multimap[K, M], key K, member M, present bool) {
	if present {
		m.Add(key, member)
	} else {
		m.Remove(key, member)
	}
}

func (x *boundIndex) fileLabels(pod *Pod, keys map[string]bool, present bool) {
	if len(keys) == 0 {
		return
	}
	if keys[""] {
		file(&x.bySpace, pod.Namespace, pod, present)
	}
	for key, value := range Project(pod.Object.Labels, keys) {
		file(&x.byLabel, spacedLabel{pod.Namespace, Label{key, value}}, pod, present)
	}
}

// Project yields the labels of set whose key is in keys, in no particular order.
func Project(set map[string]string, keys map[string]bool) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		if len(keys) < len(set) {
			for key := range keys {
				if value, ok := set[key]; ok && !yield(key, value) {
					return
				}
			}
			return
		}
		for key, value := range set {
			if keys[key] && !yield(key, value) {
				return
			}
		}
	}
}

func (x *boundIndex) fileShape(pod *Pod, present bool) {
	for _, t := range pod.Shape.Terms {
		file(&x.byTerm, t.Key, pod, present)
	}
	for _, port := range pod.Shape.Ports {
		file(&x.byPort, portKey{port.Protocol, port.Number}, pod, present)
	}
	if pod.Shape.Class != affinity.Sheep {
		file(&x.byClass, pod.Shape.Class, pod, present)
	}
}

func (x *boundIndex) fileTerm(t *Term, present bool) {
	store(&x.terms, t.Key, t, present)
	for _, anchor := range Anchors(&t.Pods) {
		file(&x.anchored, anchor, t, present)
	}
	for _, r := range t.Pods.Labels {
		file(&x.reading, r.Key, t, present)
	}
}

// Index prepares [State.Matching] for the selectors, in one pass over the bound pods
// if any reads a label key that is not indexed yet.
func (s *State) Index(ctx context.Context, selectors []*affinity.PodSelector) error {
	x := &s.bound
	if len(x.indexed) > maxIndexedKeys {
		x.forgetLabels()
	}
	missing := map[string]bool{}
	need := func(key string) {
		if !x.indexed[key] {
			missing[key] = true
		}
	}
	for _, selector := range selectors {
		if selector.NamespaceLabels != nil || !slices.ContainsFunc(selector.Labels, isIn) {
			need("")
		}
		for _, r := range selector.Labels {
			if isIn(r) {
				need(r.Key)
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for h := range s.hosts {
		if err := ctx.Err(); err != nil {
			x.forgetLabels()
			return err
		}
		for _, pod := range s.hosts[h].pods {
			x.fileLabels(pod, missing, true)
		}
	}
	maps.Copy(missing, x.indexed)
	x.indexed = missing
	return nil
}

func (x *boundIndex) forgetLabels() {
	x.indexed, x.byLabel, x.bySpace = nil, cow.Multimap[spacedLabel, *Pod]{}, cow.Multimap[string, *Pod]{}
}

// Matching yields the bound pods that an indexed selector picks.
func (s *State) Matching(selector *affinity.PodSelector) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		if selector.None {
			return
		}
		exact := len(selector.Labels) == 1 && isIn(selector.Labels[0])
		for _, namespace := range s.namespacesOf(selector) {
			for _, set := range s.bound.candidates(namespace, selector.Labels) {
				for pod := range set {
					if (exact || selector.Labels.Matches(pod.Object.Labels)) && !yield(pod) {
						return
					}
				}
			}
		}
	}
}

func (s *State) namespacesOf(selector *affinity.PodSelector) []string {
	names := slices.Clone(selector.Namespaces)
	if selector.NamespaceLabels != nil {
		for name := range s.bound.bySpace.Keys() {
			if selector.NamespaceLabels.Matches(s.NamespaceLabels(name)) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// candidates returns disjoint sets that hold every match: those of the requirement
// that the fewest pods meet.
func (x *boundIndex) candidates(namespace string, selector labels.Selector) (best []map[*Pod]struct{}) {
	fewest := -1
	for i := range selector {
		if !isIn(selector[i]) {
			continue
		}
		var sets []map[*Pod]struct{}
		size := 0
		for _, label := range labelsOf(&selector[i]) {
			set := x.byLabel.Members(spacedLabel{namespace, label})
			sets, size = append(sets, set), size+len(set)
		}
		if fewest < 0 || size < fewest {
			best, fewest = sets, size
		}
	}
	if fewest < 0 {
		return []map[*Pod]struct{}{x.bySpace.Members(namespace)}
	}
	return best
}

// TermKeys yields the label keys that the terms of bound pods read.
func (s *State) TermKeys() iter.Seq[string] { return s.bound.reading.Keys() }

// TermsAt returns the terms of bound pods that have the anchor.
func (s *State) TermsAt(anchor Label) map[*Term]struct{} { return s.bound.anchored.Members(anchor) }

// Owners returns the bound pods that have the term.
func (s *State) Owners(t *Term) map[*Pod]struct{} { return s.bound.byTerm.Members(t.Key) }

// OnPort returns the bound pods that use the port's number and protocol, on any address.
func (s *State) OnPort(port affinity.Port) map[*Pod]struct{} {
	return s.bound.byPort.Members(portKey{port.Protocol, port.Number})
}

// OfClass returns the bound pods of a task class other than Sheep.
func (s *State) OfClass(class affinity.TaskClass) map[*Pod]struct{} {
	return s.bound.byClass.Members(class)
}
