// Package cluster keeps what a scheduler knows between plans: the objects, what
// the bound pods use of each node, and indexes that find the bound pods a rule is
// about. An event costs the size of its object, and a fork the number of nodes.
package cluster

import (
	"hash/maphash"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
)

// State is one cluster. It is not safe for concurrent use, reads included, as they
// fill its indexes.
type State struct {
	schedulerName string

	hosts     []host
	hostOf    cow.Map[string, int32] // by node name, plus one
	idleHosts []int32
	used      map[v1.ResourceName]*usage
	table     *Table // nil after a change to a node

	seeds    seeds
	pods     cow.Map[Fingerprint, *Pod]
	pending  pendingList
	nominees cow.Map[*Pod, struct{}]
	members  cow.Multimap[gang.Key, *Pod]
	shapes   shapeCache
	bound    boundIndex
	demands  Demands
	// priorities counts the bound pods that have each.
	priorities map[int32]int
	// namespaceReaders counts the pods with a term that picks namespaces by their labels.
	namespaceReaders int
	ordinalReaders   int // among the keys of the Services' selectors
	log              changeLog

	ticketed bool
	lots     cow.Map[Lot, int]
	ending   ending

	// Rules are the stores of the rules with state.
	Rules     []rule.Store
	concerned []Demand // by rule: the size of the bound pods that it concerns
	supplies  cow.Map[supply, int]

	// Objects holds all but the pods and nodes.
	Objects    model.Store
	expected   cow.Map[objectKey, *expectation]
	budgets    *disruption.Budgets
	services   match.Index[*v1.Service]
	namespaces cow.Multimap[match.Label, string] // by their labels
	groups     cow.Map[groupKey, *gang.Group]
	// groupPriorities is set once any group has stated a priority. Until then, members need not be looked up.
	groupPriorities bool
}

// New returns an empty cluster. Only the unbound pods that name the scheduler count
// as pending; with an empty name they all do.
func New(schedulerName string, rules ...rule.Store) *State {
	return &State{schedulerName: schedulerName, Rules: rules, concerned: make([]Demand, len(rules)), budgets: &disruption.Budgets{}, seeds: seeds{maphash.MakeSeed(), maphash.MakeSeed()}, used: map[v1.ResourceName]*usage{}, priorities: map[int32]int{}}
}

// Fork returns an independent copy.
func (s *State) Fork() *State {
	f := &State{
		schedulerName: s.schedulerName,
		hosts:         slices.Clone(s.hosts),
		hostOf:        s.hostOf.Fork(),
		idleHosts:     slices.Clone(s.idleHosts),
		used:          make(map[v1.ResourceName]*usage, len(s.used)),
		table:         s.table,
		seeds:         s.seeds,
		pods:          s.pods.Fork(),
		pending:       s.pending.fork(),
		nominees:      s.nominees.Fork(),
		members:       s.members.Fork(),
		bound:         s.bound.fork(),
		demands:       s.demands.Clone(),
		priorities:    maps.Clone(s.priorities),
		groups:        s.groups.Fork(),
		concerned:     s.Concerned(),
		supplies:      s.supplies.Fork(),
		Objects:       s.Objects.Fork(),
		expected:      s.expected.Fork(),
		budgets:       s.budgets.Fork(),
		namespaces:    s.namespaces.Fork(),
		services:      s.services.Fork(),
	}
	f.groupPriorities, f.namespaceReaders, f.ordinalReaders = s.groupPriorities, s.namespaceReaders, s.ordinalReaders
	f.ticketed, f.lots, f.ending = s.ticketed, s.lots.Fork(), s.ending
	for _, store := range s.Rules {
		f.Rules = append(f.Rules, store.Fork())
	}
	for i := range f.hosts {
		f.hosts[i].pods = slices.Clip(f.hosts[i].pods) // only s may append in place
	}
	for name, u := range s.used {
		f.used[name] = &usage{slices.Clone(u.byHost), u.pods}
	}
	return f
}

// Upsert adds a named object of a type that snapshots hold, or replaces the one of its name.
func (s *State) Upsert(obj metav1.Object) { s.upsert(obj) }

// upsert reports whether the object replaced another.
func (s *State) upsert(obj metav1.Object) (replaced bool) {
	switch o := obj.(type) {
	case *v1.Pod:
		return s.upsertPod(o)
	case *v1.Node:
		return s.upsertNode(o)
	}
	obj = s.withWrites(obj)
	old := s.Objects.Put(model.ListOf(obj), obj)
	if old != nil {
		s.index(old, -1)
	}
	s.index(obj, 1)
	s.reprioritize(obj)
	s.resupply(old)
	s.resupply(obj)
	return old != nil
}

// Delete removes the object of that type and name, unless it has another UID.
func (s *State) Delete(obj metav1.Object) {
	switch o := obj.(type) {
	case *v1.Pod:
		s.deletePod(o)
	case *v1.Node:
		s.deleteNode(o)
	default:
		if old := s.Objects.Remove(model.ListOf(obj), obj); old != nil {
			s.expected.Delete(keyOf(old))
			s.index(old, -1)
			s.reprioritize(old)
			s.resupply(old)
		}
	}
}

// index enters an object in what is derived from its kind, or takes it out.
func (s *State) index(obj metav1.Object, sign int) {
	s.log.objects++
	switch o := obj.(type) {
	case *v1.Namespace:
		s.log.upheavals++
		for key, value := range o.Labels {
			s.namespaces.File(match.Label{Key: key, Value: value}, o.Name, sign)
		}
	case *gang.Group:
		store(&s.groups, groupKey{o.Key(), o.FromJob()}, o, sign)
	case *gang.Queue:
		s.issueTickets()
	case *v1.Service:
		s.indexService(o, sign)
	case *policyv1.PodDisruptionBudget:
		if sign > 0 {
			s.budgets.Add(o)
		} else {
			s.budgets.Remove(o)
		}
	}
	for _, store := range s.Rules {
		store.Index(obj, sign)
	}
	s.countSupplies(obj, sign)
}

func store[K comparable, V any](m *cow.Map[K, V], key K, value V, sign int) {
	if sign > 0 {
		m.Set(key, value)
	} else {
		m.Delete(key)
	}
}

// Namespace returns the labels of a Namespace object, or nil if there is none.
func (s *State) Namespace(name string) map[string]string {
	ns := model.Get[*v1.Namespace](&s.Objects, "", name)
	switch {
	case ns == nil:
		return nil
	case ns.Labels == nil:
		return map[string]string{}
	}
	return ns.Labels
}
