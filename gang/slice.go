package gang

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
)

const (
	kueueIndexKey       = "kueue.x-k8s.io/pod-group-pod-index"
	kueueIndexLabelKey  = "kueue.x-k8s.io/pod-group-pod-index-label"
	kueueIndexOffsetKey = "kueue.x-k8s.io/pod-index-offset"

	// maxLayers is Kueue's own limit.
	maxLayers = 3
)

// layer cuts a pod set, or each slice of the layer above, into slices of Size pods that
// must each share a value of the Topology key.
type layer struct {
	Topology string `json:"topology"`
	Size     int32  `json:"size"`
}

// sliceLayers returns the layers that the members of a pod set state, widest first.
func sliceLayers(members []*v1.Pod) ([]layer, error) {
	if slices.ContainsFunc(members, admittedByKueue) { // it has cut the set in a way of its own
		return nil, nil
	}
	var first *v1.Pod
	text := func(pod *v1.Pod) [3]string {
		return [3]string{pod.Annotations[kueueSliceKey], pod.Annotations[kueueSliceSizeKey], pod.Annotations[kueueLayersKey]}
	}
	for _, pod := range members {
		switch {
		case text(pod) == [3]string{}:
		case first == nil:
			first = pod
		case text(pod) != text(first):
			return nil, invalid("pods %q and %q are of one pod set, but state different slices", first.Name, pod.Name)
		}
	}
	if first == nil {
		return nil, nil
	}
	layers, err := readLayers(first.Annotations[kueueSliceKey], first.Annotations[kueueSliceSizeKey], first.Annotations[kueueLayersKey])
	if err != nil {
		return nil, fmt.Errorf("pod %q: %w", first.Name, err)
	}
	return layers, nil
}

func readLayers(key, size, list string) (layers []layer, err error) {
	if list == "" {
		n, ok := decimal(size)
		if !ok || n < 1 || key == "" {
			return nil, invalid("annotation %s is %q and %s is %q, must be a label key and an integer of at least 1", kueueSliceKey, key, kueueSliceSizeKey, size)
		}
		return []layer{{key, int32(n)}}, nil
	}
	if err := json.Unmarshal([]byte(list), &layers); err != nil {
		return nil, invalid("annotation %s: %v", kueueLayersKey, err)
	}
	if key+size != "" || len(layers) == 0 || len(layers) > maxLayers {
		return nil, invalid("annotation %s must list 1 to %d layers, and be the only one about slices", kueueLayersKey, maxLayers)
	}
	for i, l := range layers {
		if l.Size < 1 || i > 0 && layers[i-1].Size%l.Size != 0 || slices.ContainsFunc(layers[:i], func(above layer) bool { return above.Topology == l.Topology }) {
			return nil, invalid("annotation %s: layer %d needs a key of its own, and a size that divides the one before", kueueLayersKey, i)
		}
	}
	return layers, nil
}

// slicer cuts one pod set.
type slicer struct {
	*Gang
	lookup Lookup
	layers []layer
	ranks  map[*v1.Pod]int // nil if the slices do not go by rank
}

// addSlices cuts a pod set as Kueue does: by rank, so that neighbours share a slice, if
// the ranks are usable and the running members are where they say. Otherwise new members
// first fill the gaps in the slices that are running.
func (g *Gang) addSlices(parent *Part, members []*v1.Pod, layers []layer, lookup Lookup) {
	s := &slicer{Gang: g, lookup: lookup, layers: layers}
	members = slices.DeleteFunc(slices.Clone(members), func(pod *v1.Pod) bool {
		return pod.Status.Phase == v1.PodSucceeded || pod.Spec.NodeName != "" && slices.Contains(s.place(pod), "")
	})
	s.ranks = ranksOf(members, g.Absent)
	if s.ranks != nil && !s.runsByRank(members) {
		s.ranks = nil
	}
	if s.ranks != nil {
		slices.SortFunc(members, func(a, b *v1.Pod) int { return cmp.Compare(s.ranks[a], s.ranks[b]) })
	}
	s.cut(parent, members, 0)
}

// place returns the domain of a bound pod in each layer, with "" for one that it has none in.
func (s *slicer) place(pod *v1.Pod) []string {
	domains := make([]string, len(s.layers))
	if s.lookup.Node == nil {
		return domains
	}
	if node := s.lookup.Node(pod.Spec.NodeName); node != nil {
		for i, l := range s.layers {
			if value, ok := node.Labels[l.Topology]; ok {
				domains[i] = "=" + value
			}
		}
	}
	return domains
}

// ranksOf returns nil unless each member has a rank of its own, below the size of the set.
func ranksOf(members []*v1.Pod, absent int) map[*v1.Pod]int {
	ranks, taken := make(map[*v1.Pod]int, len(members)), make(map[int]bool, len(members))
	for _, pod := range members {
		index, ok := decimal(cmp.Or(pod.Labels[kueueIndexKey], pod.Labels[pod.Annotations[kueueIndexLabelKey]],
			marker(pod, batchv1.JobCompletionIndexAnnotation), pod.Labels[appsv1.PodIndexLabel]))
		offset, _ := decimal(pod.Annotations[kueueIndexOffsetKey])
		rank := index - offset
		if !ok || rank < 0 || rank-absent >= len(members) || taken[rank] {
			return nil
		}
		ranks[pod], taken[rank] = rank, true
	}
	return ranks
}

// runsByRank reports whether the running members that their ranks put in one slice share its domain.
func (s *slicer) runsByRank(members []*v1.Pod) bool {
	domains := map[[2]int]string{} // by layer and slice
	for _, pod := range members {
		if pod.Spec.NodeName == "" {
			continue
		}
		for i, domain := range s.place(pod) {
			slice := [2]int{i, s.ranks[pod] / int(s.layers[i].Size)}
			domains[slice] = cmp.Or(domains[slice], domain)
			if domains[slice] != domain {
				return false
			}
		}
	}
	return true
}

// cut makes the slices of one layer, and within each those of the next.
func (s *slicer) cut(parent *Part, members []*v1.Pod, depth int) {
	size, cuts := int(s.layers[depth].Size), s.byRank
	if s.ranks == nil {
		cuts = s.byPlace
	}
	for _, pods := range cuts(members, depth) {
		part := &Part{
			Name: fmt.Sprintf("the slice of %q", pods[0].Name), Parent: parent, Members: pods,
			Required: []string{s.layers[depth].Topology}, Absent: min(s.Absent, size-len(pods)),
		}
		if s.ranks == nil {
			part.SliceSize = size
		}
		s.Parts = append(s.Parts, part)
		if depth+1 < len(s.layers) {
			s.cut(part, pods, depth+1)
		} else {
			part.Minimum = len(pods)
		}
	}
}

// byRank takes the members in the order of their ranks.
func (s *slicer) byRank(members []*v1.Pod, depth int) (cuts [][]*v1.Pod) {
	size := int(s.layers[depth].Size)
	for i, pod := range members {
		if i == 0 || s.ranks[pod]/size != s.ranks[members[i-1]]/size {
			cuts = append(cuts, nil)
		}
		cuts[len(cuts)-1] = append(cuts[len(cuts)-1], pod)
	}
	return cuts
}

func (s *slicer) byPlace(members []*v1.Pod, depth int) (cuts [][]*v1.Pod) {
	size, running := int(s.layers[depth].Size), map[string][]*v1.Pod{}
	var unbound []*v1.Pod
	for _, pod := range members {
		if pod.Spec.NodeName == "" {
			unbound = append(unbound, pod)
		} else {
			domain := s.place(pod)[depth]
			running[domain] = append(running[domain], pod)
		}
	}
	// Gated members come last, so that they keep as few slices waiting as can be.
	slices.SortStableFunc(unbound, func(a, b *v1.Pod) int {
		return cmp.Compare(min(len(a.Spec.SchedulingGates), 1), min(len(b.Spec.SchedulingGates), 1))
	})
	for _, domain := range slices.Sorted(maps.Keys(running)) {
		slices.SortStableFunc(running[domain], func(a, b *v1.Pod) int { return slices.Compare(s.place(a), s.place(b)) })
		for pods := range slices.Chunk(running[domain], size) {
			gap := min(size-len(pods), len(unbound))
			cuts, unbound = append(cuts, append(pods, unbound[:gap]...)), unbound[gap:]
		}
	}
	return slices.AppendSeq(cuts, slices.Chunk(unbound, size))
}
