package cluster

import (
	"context"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/parallel"
	"github.com/flowsched/flowsched/labels"
)

// maxIndexedKeys bounds the label keys kept indexed for selectors that are long gone.
const maxIndexedKeys = 4096

type portKey struct {
	protocol v1.Protocol
	number   int32
}

// boundIndex finds bound pods by label, term, port and task class, and their terms
// by the labels that those select.
type boundIndex struct {
	indexed  KeySet // the label keys in byLabel; replaced, never changed. The empty one files every pod under the zero label.
	byLabel  cow.Multimap[match.Anchor, *Pod]
	spaces   cow.Multimap[match.Label, string] // the namespaces that have each in byLabel
	values   cow.Multimap[model.Key, string]   // by namespace and label key: those in byLabel
	byTerm   cow.Multimap[string, *Pod]
	byPort   cow.Multimap[portKey, *Pod]
	byClass  cow.Multimap[affinity.TaskClass, *Pod] // but Sheep
	terms    cow.Map[string, *Term]
	anchored match.Anchored[*Term]
	reading  cow.Multimap[string, *Term] // by label key
}

func (x *boundIndex) fork() boundIndex {
	return boundIndex{
		x.indexed, x.byLabel.Fork(), x.spaces.Fork(), x.values.Fork(), x.byTerm.Fork(), x.byPort.Fork(),
		x.byClass.Fork(), x.terms.Fork(), x.anchored.Fork(), x.reading.Fork(),
	}
}

func (x *boundIndex) file(pod *Pod, sign int) {
	if x.indexed.Len() > 0 { // or else the object need not be fetched from memory
		var room [4]match.Label
		for _, label := range x.indexed.anchors(room[:0], pod) {
			if anchor := (match.Anchor{Namespace: pod.Namespace, Label: label}); x.byLabel.File(anchor, pod, sign) {
				x.fileAnchor(anchor, sign)
			}
		}
	}
	x.fileShape(pod, sign)
}

func (x *boundIndex) fileRuns(l *labelled) {
	for _, r := range l.runs {
		first := x.byLabel.Add(r.Anchor, l.bound[r.from:r.to]...)
		if first {
			x.fileAnchor(r.Anchor, 1)
		}
	}
}

func (x *boundIndex) fileAnchor(a match.Anchor, sign int) {
	x.spaces.File(a.Label, a.Namespace, sign)
	x.values.File(model.Key{Namespace: a.Namespace, Name: a.Key}, a.Value, sign)
}

func (x *boundIndex) fileShape(pod *Pod, sign int) {
	for t := range pod.Shape.Owned {
		x.fileTerm(t, pod, sign)
	}
	for _, port := range pod.Shape.Ports {
		x.byPort.File(portKey{port.Protocol, port.Number}, pod, sign)
	}
	if pod.Shape.Class != affinity.Sheep {
		x.byClass.File(pod.Shape.Class, pod, sign)
	}
}

func (x *boundIndex) fileTerm(t *Term, pod *Pod, sign int) {
	if onlyOwner := x.byTerm.File(t.Key, pod, sign); !onlyOwner {
		return
	}
	if sign < 0 {
		t = x.terms.Get(t.Key)
	}
	store(&x.terms, t.Key, t, sign)
	x.anchored.File(t, match.Namespaces(&t.Pods), t.Pods.Labels, sign)
	for _, r := range t.Pods.Labels {
		x.reading.File(r.Key, t, sign)
	}
}

// Index prepares [Search.Matching] for the selectors, in one pass over the bound pods
// if any reads a label key that is not indexed yet.
func (s *State) Index(ctx context.Context, selectors []*affinity.PodSelector) error {
	x := &s.bound
	missing := x.unindexed(selectors)
	if missing.Len() == 0 {
		return nil
	}
	if x.indexed.Len() > maxIndexedKeys {
		x.forgetLabels()
		missing = x.unindexed(selectors)
	}
	const hostsPerBatch = 64
	err := parallel.Produce(ctx, len(s.hosts), hostsPerBatch, func() func(from, to int) *labelled {
		return func(from, to int) *labelled {
			l := &labelled{}
			for h := from; h < to; h++ {
				for _, pod := range s.hosts[h].pods {
					l.note(pod, missing)
				}
			}
			return l
		}
	}).Consume(func(l *labelled) error {
		x.fileRuns(l)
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
		if !slices.ContainsFunc(selector.Labels, match.IsIn) || selector.NamespaceLabels != nil && len(*selector.NamespaceLabels) > 0 {
			need("")
		}
		for _, r := range selector.Labels {
			if match.IsIn(r) {
				need(r.Key)
			}
		}
		if key := onlyExists(selector.Labels); key != "" {
			need(key)
		}
	}
	return missing
}

func (x *boundIndex) forgetLabels() {
	x.indexed, x.byLabel = KeySet{}, cow.Multimap[match.Anchor, *Pod]{}
	x.spaces, x.values = cow.Multimap[match.Label, string]{}, cow.Multimap[model.Key, string]{}
}

// onlyExists returns a key that a selector asks for, if it lists the values of none. Otherwise it returns "".
func onlyExists(s labels.Selector) string {
	i := slices.IndexFunc(s, func(r labels.Requirement) bool { return r.Operator == labels.Exists })
	if i < 0 || slices.ContainsFunc(s, match.IsIn) {
		return ""
	}
	return s[i].Key
}

// TermKeys yields the label keys that the terms of bound pods read.
func (s *State) TermKeys() iter.Seq[string] { return s.bound.reading.Keys() }

// HasTerms reports whether any bound pod has a term.
func (s *State) HasTerms() bool { return s.bound.terms.Len() > 0 }

// TermsAt returns the terms of bound pods that have the anchor.
func (s *State) TermsAt(anchor match.Anchor) []*Term {
	return s.bound.anchored.Members(anchor)
}

// Owners returns the bound pods that have the term.
func (s *State) Owners(t *Term) []*Pod { return s.bound.byTerm.Members(t.Key) }

// OnPort returns the bound pods that use the port's number and protocol, on any address.
func (s *State) OnPort(port affinity.Port) []*Pod {
	return s.bound.byPort.Members(portKey{port.Protocol, port.Number})
}

// OfClass returns the bound pods of a task class other than Sheep.
func (s *State) OfClass(class affinity.TaskClass) []*Pod {
	return s.bound.byClass.Members(class)
}

// MissingNamespaces returns, in order, the namespaces that have bound pods and no object, once a
// selector of namespaces is indexed.
func (s *State) MissingNamespaces() []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(s.bound.spaces.Members(match.Label{}))), func(name string) bool { return s.Namespace(name) != nil })
}
