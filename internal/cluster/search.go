package cluster

import (
	"iter"
	"slices"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// Search finds the bound pods that indexed selectors pick. It is good until the state changes.
type Search struct {
	state *State
	// A large set of candidates that comes up again is sorted by another label, so that selectors of only
	// common labels do not each read all of it. See BenchmarkAwkward/apart_by_two_common_labels.
	sorted map[sorting]map[string][]*Pod // nil for one that has come up once
}

// sorting is a set of the index, known by where it starts, and a label key.
type sorting struct {
	set **Pod
	key string
}

// largeSet is how many pods are worth sorting.
const largeSet = 64

// Search returns one that knows nothing yet.
func (s *State) Search() *Search { return &Search{state: s} }

// Matching yields the pods that a selector picks.
func (s *Search) Matching(selector *affinity.PodSelector) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		if selector.None {
			return
		}
		exact := len(selector.Labels) == 1 && match.IsIn(selector.Labels[0])
		for _, namespace := range s.state.namespacesOf(selector) {
			for _, set := range s.state.bound.candidates(namespace, selector.Labels) {
				for _, pod := range s.narrow(namespace, set, selector.Labels) {
					if (exact || selector.Labels.Matches(pod.Object.Labels)) && !yield(pod) {
						return
					}
				}
			}
		}
	}
}

// Size returns about how many pods it takes a look at to find those that a selector picks.
func (s *Search) Size(selector *affinity.PodSelector) (pods int) {
	if selector.None {
		return 0
	}
	for _, namespace := range s.state.namespacesOf(selector) {
		pods += size(s.state.bound.candidates(namespace, selector.Labels))
	}
	return pods
}

// narrow returns a part of a set that holds every match.
func (s *Search) narrow(namespace string, set []*Pod, selector labels.Selector) []*Pod {
	for i := 0; i < len(selector) && len(set) >= largeSet && len(selector) > 1; i++ {
		r := &selector[i]
		if !match.IsIn(*r) || len(r.Values) != 1 {
			continue
		}
		having := s.state.bound.byLabel.Members(match.Anchor{Namespace: namespace, Label: match.Label{Key: r.Key, Value: r.Values[0]}})
		if len(having) > 0 && &having[0] == &set[0] {
			continue
		}
		key := sorting{&set[0], r.Key}
		byValue, seen := s.sorted[key]
		if seen && byValue == nil {
			byValue = map[string][]*Pod{}
			for _, pod := range set {
				value := pod.Object.Labels[r.Key]
				byValue[value] = append(byValue[value], pod)
			}
		}
		if s.sorted == nil {
			s.sorted = map[sorting]map[string][]*Pod{}
		}
		s.sorted[key] = byValue
		if seen {
			set = byValue[r.Values[0]]
		}
	}
	return set
}

// namespacesOf returns the namespaces that a selector covers, or at least those with a pod that it picks.
func (s *State) namespacesOf(selector *affinity.PodSelector) []string {
	if selector.NamespaceLabels == nil {
		return selector.Namespaces
	}
	names := match.Namespaces(selector)
	if names[0] == "" {
		byPods, found := fewest(selector.Labels, s.bound.spaces.Members)
		if byOwn, listed := fewest(*selector.NamespaceLabels, s.namespaces.Members); listed && (!found || size(byOwn) < size(byPods)) {
			byPods, found = byOwn, true
		}
		names = slices.Clone(selector.Namespaces)
		for _, set := range byPods {
			names = append(names, set...)
		}
		if !found {
			names = append(names, s.bound.spaces.Members(match.Label{})...)
		}
		slices.Sort(names)
	}
	scope := affinity.PodSelector{Namespaces: selector.Namespaces, NamespaceLabels: selector.NamespaceLabels}
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !scope.Matches(name, s.Namespace(name), nil) })
}

// candidates returns disjoint sets that hold every match.
func (x *boundIndex) candidates(namespace string, selector labels.Selector) [][]*Pod {
	sets, found := fewest(selector, func(label match.Label) []*Pod {
		return x.byLabel.Members(match.Anchor{Namespace: namespace, Label: label})
	})
	if key := onlyExists(selector); key != "" {
		for _, value := range x.values.Members(model.Key{Namespace: namespace, Name: key}) {
			sets = append(sets, x.byLabel.Members(match.Anchor{Namespace: namespace, Label: match.Label{Key: key, Value: value}}))
		}
	} else if !found {
		sets = append(sets, x.byLabel.Members(match.Anchor{Namespace: namespace}))
	}
	return sets
}

// fewest returns what has the labels of the requirement that the least meets, if any lists its labels.
func fewest[T comparable](selector labels.Selector, having func(match.Label) []T) (best [][]T, found bool) {
	for i := range selector {
		if !match.IsIn(selector[i]) {
			continue
		}
		var sets [][]T
		for _, label := range match.LabelsOf(&selector[i]) {
			sets = append(sets, having(label))
		}
		if !found || size(sets) < size(best) {
			best, found = sets, true
		}
	}
	return best, found
}

func size[T comparable](sets [][]T) (sum int) {
	for _, set := range sets {
		sum += len(set)
	}
	return sum
}
