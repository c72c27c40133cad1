package cluster

import (
	"context"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/labels"
)

// maxIndexedKeys bounds the label keys kept indexed for selectors that are long gone.
const maxIndexedKeys = 4096

type spacedLabel struct {
	namespace string
	match.Label
}

type portKey struct {
	protocol v1.Protocol
	number   int32
}

// boundIndex finds bound pods by label, term, port and task class, and their terms
// by the labels that those select.
type boundIndex struct {
	indexed  KeySet // the label keys in byLabel; replaced, never changed
	byLabel  cow.Multimap[spacedLabel, *Pod]
	bySpace  cow.Multimap[string, *Pod] // kept while indexed has the empty key
	byTerm   cow.Multimap[string, *Pod]
	byPort   cow.Multimap[portKey, *Pod]
	byClass  cow.Multimap[affinity.TaskClass, *Pod] // but Sheep
	terms    cow.Map[string, *Term]
	anchored cow.Multimap[match.Label, *Term]
	reading  cow.Multimap[string, *Term] // by label key
}

func (x *boundIndex) fork() boundIndex {
	return boundIndex{
		x.indexed, x.byLabel.Fork(), x.bySpace.Fork(), x.byTerm.Fork(), x.byPort.Fork(),
		x.byClass.Fork(), x.terms.Fork(), x.anchored.Fork(), x.reading.Fork(),
	}
}

func (x *boundIndex) add(pod *Pod) {
	x.fileLabels(pod, &x.indexed, x.indexed.Project(nil, pod.Object.Labels), 1)
	x.fileShape(pod, 1)
	for _, t := range pod.Shape.Terms {
		if x.terms.Get(t.Key) == nil {
			x.fileTerm(t, 1)
		}
	}
}

func (x *boundIndex) remove(pod *Pod) {
	x.fileLabels(pod, &x.indexed, x.indexed.Project(nil, pod.Object.Labels), -1)
	x.fileShape(pod, -1)
	for _, t := range pod.Shape.Terms {
		if len(x.byTerm.Members(t.Key)) == 0 {
			x.fileTerm(x.terms.Get(t.Key), -1)
		}
	}
}

// fileLabels files a pod under the labels that some keys gave.
func (x *boundIndex) fileLabels(pod *Pod, keys *KeySet, found []match.Label, sign int) {
	if keys.has[""] {
		x.bySpace.File(pod.Namespace, pod, sign)
	}
	for _, label := range found {
		x.byLabel.File(spacedLabel{pod.Namespace, label}, pod, sign)
	}
}

// KeySet is a set of label keys. The zero value is empty.
type KeySet struct {
	list []string
	has  map[string]bool
}

// Add puts a key in the set.
func (k *KeySet) Add(key string) {
	if !k.has[key] {
		if k.has == nil {
			k.has = map[string]bool{}
		}
		k.list, k.has[key] = append(k.list, key), true
	}
}

// Len returns the number of keys.
func (k *KeySet) Len() int { return len(k.list) }

// Project appends to found the labels of set that have one of the keys, in no
// particular order. Its cost is that of the smaller of the two.
func (k *KeySet) Project(found []match.Label, set map[string]string) []match.Label {
	if len(k.list) <= 2 || len(k.list) < len(set) {
		for _, key := range k.list {
			if value, ok := set[key]; ok {
				found = append(found, match.Label{Key: key, Value: value})
			}
		}
		return found
	}
	for key, value := range set {
		if k.has[key] {
			found = append(found, match.Label{Key: key, Value: value})
		}
	}
	return found
}

func (x *boundIndex) fileShape(pod *Pod, sign int) {
	for _, t := range pod.Shape.Terms {
		x.byTerm.File(t.Key, pod, sign)
	}
	for _, port := range pod.Shape.Ports {
		x.byPort.File(portKey{port.Protocol, port.Number}, pod, sign)
	}
	if pod.Shape.Class != affinity.Sheep {
		x.byClass.File(pod.Shape.Class, pod, sign)
	}
}

func (x *boundIndex) fileTerm(t *Term, sign int) {
	store(&x.terms, t.Key, t, sign)
	for _, anchor := range match.Anchors(t.Pods.Labels) {
		x.anchored.File(anchor, t, sign)
	}
	for _, r := range t.Pods.Labels {
		x.reading.File(r.Key, t, sign)
	}
}

// Index prepares [State.Matching] for the selectors, in one pass over the bound pods
// if any reads a label key that is not indexed yet.
func (s *State) Index(ctx context.Context, selectors []*affinity.PodSelector) error {
	return s.bound.index(ctx, selectors, func() (pods []*Pod) {
		for h := range s.hosts {
			pods = append(pods, s.hosts[h].pods...)
		}
		return pods
	})
}

func (x *boundIndex) index(ctx context.Context, selectors []*affinity.PodSelector, bound func() []*Pod) error {
	missing := x.unindexed(selectors)
	if missing.Len() == 0 {
		return nil
	}
	if x.indexed.Len() > maxIndexedKeys {
		x.forgetLabels()
		missing = x.unindexed(selectors)
	}
	pods := bound()
	found := make([][]match.Label, len(pods))
	err := produce(ctx, len(pods), func() func(from, to int) {
		return func(from, to int) {
			batch := make([]match.Label, 0, to-from)
			for i := from; i < to; i++ {
				start := len(batch)
				batch = missing.Project(batch, pods[i].Object.Labels)
				found[i] = batch[start:]
			}
		}
	}).consume(func(from, to int) error {
		for i := from; i < to; i++ {
			x.fileLabels(pods[i], missing, found[i], 1)
		}
		return nil
	})
	if err != nil {
		x.forgetLabels()
		return err
	}
	for _, key := range x.indexed.list {
		missing.Add(key)
	}
	x.indexed = *missing
	return nil
}

func (x *boundIndex) unindexed(selectors []*affinity.PodSelector) *KeySet {
	missing := &KeySet{}
	need := func(key string) {
		if !x.indexed.has[key] {
			missing.Add(key)
		}
	}
	for _, selector := range selectors {
		if selector.NamespaceLabels != nil || !slices.ContainsFunc(selector.Labels, match.IsIn) {
			need("")
		}
		for _, r := range selector.Labels {
			if match.IsIn(r) {
				need(r.Key)
			}
		}
	}
	return missing
}

func (x *boundIndex) forgetLabels() {
	x.indexed, x.byLabel, x.bySpace = KeySet{}, cow.Multimap[spacedLabel, *Pod]{}, cow.Multimap[string, *Pod]{}
}

// Matching yields the bound pods that an indexed selector picks.
func (s *State) Matching(selector *affinity.PodSelector) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		if selector.None {
			return
		}
		exact := len(selector.Labels) == 1 && match.IsIn(selector.Labels[0])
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
			if (&affinity.PodSelector{NamespaceLabels: selector.NamespaceLabels}).Matches(name, s.Namespace(name), nil) {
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
		if !match.IsIn(selector[i]) {
			continue
		}
		var sets []map[*Pod]struct{}
		size := 0
		for _, label := range match.LabelsOf(&selector[i]) {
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
func (s *State) TermsAt(anchor match.Label) map[*Term]struct{} {
	return s.bound.anchored.Members(anchor)
}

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

// NamespacesWith yields the namespaces in which some bound pod has matching labels, once a
// selector of namespaces is indexed.
func (s *State) NamespacesWith(selector labels.Selector) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range s.bound.bySpace.Keys() {
			for range s.Matching(&affinity.PodSelector{Namespaces: []string{name}, Labels: selector}) {
				if !yield(name) {
					return
				}
				break
			}
		}
	}
}
