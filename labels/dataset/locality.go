package dataset

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/labels"
)

// Locality is what a pod asks of its distance to the datasets that it mounts.
// Each list is sorted by name, and no dataset appears twice.
type Locality struct {
	// Required datasets must all be cached on the pod's node: see [Dataset.Cached].
	Required []Dataset
	// Preferred datasets draw the pod towards them: see [Weights.Preferences].
	Preferred []Dataset
}

// ForPod returns the locality of a pod. The function claim looks up a claim in
// the pod's namespace, and returns nil for one that it does not know.
//
// A mounted claim takes part if Fluid has marked it. It is required if the
// pod's [SchedKey] label for it is [Required], and otherwise preferred. A pod
// that itself selects by zone or region gets no preferences, and one whose
// [InjectionKey] label is "false" gets nothing.
func ForPod(pod *v1.Pod, claim func(name string) *v1.PersistentVolumeClaim) Locality {
	var l Locality
	if pod.Labels[InjectionKey] == "false" {
		return l
	}
	for i := range pod.Spec.Volumes {
		source := pod.Spec.Volumes[i].PersistentVolumeClaim
		if source == nil || source.ClaimName == "" {
			continue
		}
		c := claim(source.ClaimName)
		if c == nil {
			continue
		}
		d, marked := ForClaim(c)
		d.Namespace = Dataset{Namespace: pod.Namespace}.namespace()
		switch {
		case !marked:
		case pod.Labels[schedPrefix+source.ClaimName+schedSuffix] == Required:
			l.Required = append(l.Required, d)
		default:
			l.Preferred = append(l.Preferred, d)
		}
	}
	l.Required = distinct(l.Required)
	l.Preferred = slices.DeleteFunc(distinct(l.Preferred), func(d Dataset) bool {
		_, required := slices.BinarySearchFunc(l.Required, d, byName)
		return required
	})
	if len(l.Preferred) == 0 || selectsTopology(&pod.Spec) {
		l.Preferred = nil
	}
	return l
}

func byName(a, b Dataset) int { return cmp.Compare(a.Name, b.Name) }

// distinct keeps one entry for each name: the one with a UID, if there is one.
func distinct(datasets []Dataset) []Dataset {
	slices.SortFunc(datasets, func(a, b Dataset) int { return cmp.Or(byName(a, b), cmp.Compare(b.UID, a.UID)) })
	return slices.CompactFunc(datasets, func(a, b Dataset) bool { return a.Name == b.Name })
}

// selectsTopology reports whether the pod has its own view on zones or regions.
func selectsTopology(spec *v1.PodSpec) bool {
	_, zone := spec.NodeSelector[v1.LabelTopologyZone]
	_, region := spec.NodeSelector[v1.LabelTopologyRegion]
	if zone || region {
		return true
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return false
	}
	names := func(term v1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r v1.NodeSelectorRequirement) bool {
			return r.Key == v1.LabelTopologyZone || r.Key == v1.LabelTopologyRegion
		})
	}
	a := spec.Affinity.NodeAffinity
	if r := a.RequiredDuringSchedulingIgnoredDuringExecution; r != nil && slices.ContainsFunc(r.NodeSelectorTerms, names) {
		return true
	}
	return slices.ContainsFunc(a.PreferredDuringSchedulingIgnoredDuringExecution,
		func(p v1.PreferredSchedulingTerm) bool { return names(p.Preference) })
}

// Cached returns the selector of the nodes that cache the dataset.
func (d Dataset) Cached() (labels.Selector, error) {
	key, err := d.CacheKey()
	if err != nil {
		return nil, err
	}
	return in(key, "true"), nil
}

func in(key string, values ...string) labels.Selector {
	return labels.Selector{{Key: key, Operator: labels.In, Values: values}}
}

// Weights says what each kind of nearness is worth, from 0 (off) to 100. They add
// up: a node with the cache is also in the cache's zone and region.
type Weights struct {
	Fuse   int32 // the node runs the dataset's FUSE client
	Node   int32 // the node holds the cache
	Zone   int32 // some node in its zone does
	Region int32 // some node in its region does
}

// DefaultWeights returns Fluid's: node 100, zone 50, region 20, FUSE off.
func DefaultWeights() Weights { return Weights{Node: 100, Zone: 50, Region: 20} }

// Preference adds Weight to the score of the nodes that Selector matches.
type Preference struct {
	Selector labels.Selector
	Weight   int32
}

// Preferences returns the preferences of a pod for one dataset, in the order of
// the fields of [Weights]. The cache's zones and regions are those of the nodes
// that hold it; nodes indexes the labels of every node, and may be nil.
func (w Weights) Preferences(d Dataset, nodes *labels.Index) ([]Preference, error) {
	if min(w.Fuse, w.Node, w.Zone, w.Region) < 0 || max(w.Fuse, w.Node, w.Zone, w.Region) > 100 {
		return nil, d.invalid(fmt.Sprintf("weights %+v are not all from 0 to 100", w))
	}
	cached, errCache := d.Cached()
	fuse, errFuse := d.FuseKey()
	if err := cmp.Or(errCache, errFuse); err != nil {
		return nil, err
	}
	preferences := []Preference{{in(fuse, "true"), w.Fuse}, {cached, w.Node}}
	if nodes != nil {
		holders := nodes.Select(cached)
		near := func(key string, weight int32) {
			if values := valuesOf(nodes, key, holders); len(values) > 0 {
				preferences = append(preferences, Preference{in(key, values...), weight})
			}
		}
		near(v1.LabelTopologyZone, w.Zone)
		near(v1.LabelTopologyRegion, w.Region)
	}
	return slices.DeleteFunc(preferences, func(p Preference) bool { return p.Weight == 0 }), nil
}

// valuesOf returns the values of key on the chosen nodes, sorted.
func valuesOf(nodes *labels.Index, key string, chosen labels.Bitset) []string {
	domain, values := nodes.Domains(key)
	var found []string
	for i := range chosen.All() {
		if domain[i] >= 0 {
			found = append(found, values[domain[i]])
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
