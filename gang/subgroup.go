package gang

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// maxSubGroupDepth bounds how far sub-groups nest, and so finds a cycle of parents. Each
// level stands for one of a network, and no real one has as many.
const maxSubGroupDepth = 16

func labelled(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func validateSubGroups(subs []SubGroup) error {
	if len(subs) == 0 {
		return nil
	}
	byName, isParent := map[string]*SubGroup{}, map[string]bool{}
	for i := range subs {
		if byName[subs[i].Name] != nil {
			return invalid("sub-group %q is named twice", subs[i].Name)
		}
		byName[subs[i].Name], isParent[subs[i].Parent] = &subs[i], subs[i].Parent != ""
	}
	for _, sub := range subs {
		if sub.Size < 0 || sub.Minimum < 0 {
			return invalid("sub-group %q: its size (%d) or minimum (%d) is negative", sub.Name, sub.Size, sub.Minimum)
		}
		for name, depth := sub.Parent, 1; name != ""; name, depth = byName[name].Parent, depth+1 {
			switch above := byName[name]; {
			case above == nil:
				return invalid("sub-group %q: the parent %q is not found", sub.Name, name)
			case depth > maxSubGroupDepth:
				return invalid("sub-group %q: its parents form a cycle, or are more than %d", sub.Name, maxSubGroupDepth)
			case above.Minimum > 0 && (sub.Minimum > 0 || isParent[sub.Name]):
				return unsupported(fmt.Sprintf("the minimum of sub-group %q over the minimum or children of %q", name, sub.Name))
			}
		}
	}
	return nil
}

// division makes the parts of a gang from its group's sub-groups.
type division struct {
	*Gang
	byName  map[string]*SubGroup
	parts   map[string]*Part // by name
	quorums map[string]*Quorum

	byKAILabel map[string][]*v1.Pod
}

// addSubGroups gives each member to the first sub-group that picks it.
func (g *Gang) addSubGroups(group *Group, members []*v1.Pod) error {
	if len(group.SubGroups) == 0 {
		return nil
	}
	d := &division{g, map[string]*SubGroup{}, map[string]*Part{}, map[string]*Quorum{}, map[string][]*v1.Pod{}}
	for _, pod := range members {
		d.byKAILabel[pod.Labels[kaiSubGroupKey]] = append(d.byKAILabel[pod.Labels[kaiSubGroupKey]], pod)
	}
	isParent := map[string]bool{}
	for i := range group.SubGroups {
		sub := &group.SubGroups[i]
		d.byName[sub.Name], isParent[sub.Parent] = sub, sub.Parent != ""
		if sub.Minimum > 0 {
			d.quorums[sub.Name] = &Quorum{Name: fmt.Sprintf("sub-group %q", sub.Name), Minimum: sub.Minimum}
			g.Quorums = append(g.Quorums, d.quorums[sub.Name])
		}
	}
	entered := make(map[*v1.Pod]bool, len(members))
	for i := range group.SubGroups {
		sub := &group.SubGroups[i]
		if isParent[sub.Name] {
			continue
		}
		picked, err := d.pick(sub.Selector, members)
		if err != nil {
			return invalid("sub-group %q: %v", sub.Name, err)
		}
		for _, pod := range picked {
			if !entered[pod] {
				entered[pod] = d.enter(sub, pod)
			}
		}
	}
	for _, pod := range members {
		if group.Source == KAI && isCandidate(pod) && !entered[pod] { // KAI would never place it
			return invalid("pod %q: label %s is %q, which is no sub-group without children", pod.Name, kaiSubGroupKey, pod.Labels[kaiSubGroupKey])
		}
	}
	return nil
}

// pick returns the members that a selector picks. KAI's label is looked up, since a
// group of KAI's may have a sub-group for every few members.
func (d *division) pick(from *metav1.LabelSelector, members []*v1.Pod) ([]*v1.Pod, error) {
	if from == nil {
		return members, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		return nil, err
	}
	if value, ok := selector.RequiresExactMatch(kaiSubGroupKey); ok {
		members = d.byKAILabel[value]
	}
	return slices.DeleteFunc(slices.Clone(members), func(pod *v1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) }), nil
}

// enter adds a pod to its part of the sub-group, and reports whether it has one.
func (d *division) enter(sub *SubGroup, pod *v1.Pod) bool {
	values := make([]string, len(sub.MatchLabelKeys))
	for i, key := range sub.MatchLabelKeys {
		values[i] = pod.Labels[key]
		if values[i] == "" {
			return false
		}
	}
	part, isNew := d.part(sub, values)
	if isNew {
		part.Minimum = sub.Size
		if quorum := d.quorums[sub.Name]; quorum != nil {
			quorum.Parts = append(quorum.Parts, part)
		} else if quorum = d.quorums[sub.Parent]; quorum != nil && sub.Parent != "" && sub.Size > 0 {
			quorum.Parts = append(quorum.Parts, part)
		}
	}
	for ; part != nil; part = part.Parent {
		part.Members = append(part.Members, pod)
	}
	return true
}

// part returns the sub-group's part for the values of its keys, making it and its parents
// if need be.
func (d *division) part(sub *SubGroup, values []string) (part *Part, isNew bool) {
	name := strings.TrimSpace(fmt.Sprintf("sub-group %q %s", sub.Name, strings.Join(values, "/")))
	part = d.parts[name]
	if part != nil {
		return part, false
	}
	part = &Part{Name: name, Required: slices.Clone(sub.Required), Preferred: slices.Clone(sub.Preferred)}
	if sub.Parent != "" {
		part.Parent, _ = d.part(d.byName[sub.Parent], nil)
	}
	d.parts[name], d.Parts = part, append(d.Parts, part)
	return part, true
}
