package volume

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// zoneSeparator joins the zones of a replicated disk in one label value.
const zoneSeparator = "__"

// nodeSet is an interned set of nodes: equal sets are one pointer.
type nodeSet struct {
	labels.Bitset
	id int
}

// question is the key under which a set is remembered.
type question struct{ topic, a, b string }

func (r *Rules) intern(set labels.Bitset) *nodeSet {
	key := make([]byte, 0, 256)
	for i, word := range set {
		if word != 0 { // as few are, for a local volume
			key = binary.LittleEndian.AppendUint64(binary.AppendUvarint(key, uint64(i)), word)
		}
	}
	if r.sets[string(key)] == nil {
		r.sets[string(key)] = &nodeSet{set, len(r.sets)}
	}
	return r.sets[string(key)]
}

// once works a set out the first time that it is asked for.
func (r *Rules) once(q question, answer func() labels.Bitset) *nodeSet {
	set := r.answers[q]
	if set == nil {
		set = r.intern(answer())
		r.answers[q] = set
	}
	return set
}

func (r *Rules) where(test func(node int) bool) labels.Bitset {
	set := labels.NewBitset(len(r.Nodes))
	for i := range r.Nodes {
		if test(i) {
			set.Add(i)
		}
	}
	return set
}

// selected returns the nodes that s matches. Nil matches all.
func (r *Rules) selected(s *v1.NodeSelector) *nodeSet {
	if s == nil {
		return r.all
	}
	// Converting validates every label, which costs more than this key.
	key := make([]byte, 0, 128)
	for _, term := range s.NodeSelectorTerms {
		for _, list := range [...][]v1.NodeSelectorRequirement{term.MatchExpressions, term.MatchFields} {
			key = model.AppendInt(key, len(list))
			for _, e := range list {
				key = model.AppendText(model.AppendText(key, e.Key, string(e.Operator)), e.Values...)
			}
		}
	}
	evaluate := func() labels.Bitset { return r.Index.Select(affinity.NodeSelectorOf(s)) }
	return r.once(question{topic: "selector", a: string(key)}, func() labels.Bitset { return r.Remember(string(key), evaluate) })
}

func requiredNodes(pv *v1.PersistentVolume) *v1.NodeSelector {
	if pv.Spec.NodeAffinity == nil {
		return nil
	}
	return pv.Spec.NodeAffinity.Required
}

// reach returns the nodes that can use a bound volume. A node that has moved the
// volume's plugin to CSI is tested by the driver's labels instead.
func (r *Rules) reach(pv *v1.PersistentVolume, v source) *nodeSet {
	plain := r.selected(requiredNodes(pv))
	if v.plugin == "" {
		return plain
	}
	moved := r.once(question{topic: "migrated", a: v.plugin}, func() labels.Bitset {
		return r.where(func(node int) bool {
			csi := r.host(node).csi
			return csi != nil && slices.Contains(strings.Split(csi.Annotations[v1.MigratedPluginsAnnotationKey], ","), v.plugin)
		})
	})
	set := plain.Clone()
	set.AndNot(moved.Bitset)
	if !v.untranslatable() {
		translated := r.selected(translatedAffinity(pv, v.plugin)).Clone()
		translated.And(moved.Bitset)
		set.Or(translated)
	}
	return r.intern(set)
}

// translatedAffinity restates an in-tree volume's zone in its CSI driver's terms.
func translatedAffinity(pv *v1.PersistentVolume, plugin string) *v1.NodeSelector {
	_, driverKey := successor(plugin)
	if driverKey == "" {
		return requiredNodes(pv)
	}
	s := requiredNodes(pv).DeepCopy()
	uses := map[string][]*v1.NodeSelectorRequirement{}
	for i := 0; s != nil && i < len(s.NodeSelectorTerms); i++ {
		list := s.NodeSelectorTerms[i].MatchExpressions
		for j := range list {
			uses[list[j].Key] = append(uses[list[j].Key], &list[j])
		}
	}
	rename := func(from, to string) bool {
		if !slices.ContainsFunc(uses[from], func(e *v1.NodeSelectorRequirement) bool { return len(e.Values) > 0 }) {
			return false
		}
		for _, e := range uses[from] {
			e.Key = to
		}
		return true
	}
	// The affinity decides between the two generations of label, then the volume's labels.
	zoneKey, oldKey := v1.LabelTopologyZone, v1.LabelFailureDomainBetaZone
	if uses[zoneKey] == nil && (uses[oldKey] != nil || !metav1.HasLabel(pv.ObjectMeta, zoneKey) && metav1.HasLabel(pv.ObjectMeta, oldKey)) {
		zoneKey = oldKey
		rename(v1.LabelFailureDomainBetaRegion, v1.LabelTopologyRegion)
	}
	zones := slices.DeleteFunc(splitZones(pv.Labels[zoneKey]), func(zone string) bool { return zone == "" })
	if rename(zoneKey, driverKey) || len(zones) == 0 {
		return s
	}
	if s == nil || len(s.NodeSelectorTerms) == 0 {
		s = &v1.NodeSelector{NodeSelectorTerms: make([]v1.NodeSelectorTerm, 1)}
	}
	for i := range s.NodeSelectorTerms {
		term := &s.NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, in(driverKey, zones...))
	}
	return s
}

func in(key string, values ...string) v1.NodeSelectorRequirement {
	return v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}
}

func splitZones(value string) []string {
	zones := strings.Split(value, zoneSeparator)
	for i := range zones {
		zones[i] = strings.TrimSpace(zones[i])
	}
	return zones
}

// zoneLabel is a label that ties a volume to a place, with the label that stands
// in for it on a node that lacks it.
type zoneLabel struct{ key, fallback string }

func zoneLabels() [4]zoneLabel {
	return [...]zoneLabel{
		{v1.LabelTopologyZone, v1.LabelTopologyZone},
		{v1.LabelTopologyRegion, v1.LabelTopologyRegion},
		{v1.LabelFailureDomainBetaZone, v1.LabelTopologyZone},
		{v1.LabelFailureDomainBetaRegion, v1.LabelTopologyRegion},
	}
}

// zoned returns the nodes that agree with one zone or region label of a volume. A
// node that has none of those labels agrees with all.
func (r *Rules) zoned(l zoneLabel, value string) *nodeSet {
	return r.once(question{"zone", l.key, value}, func() labels.Bitset {
		zones := splitZones(value)
		if slices.Contains(zones, "") {
			return r.all.Bitset
		}
		var unlabelled labels.Selector
		for _, other := range zoneLabels() {
			unlabelled = append(unlabelled, labels.Requirement{Key: other.key, Operator: labels.DoesNotExist})
		}
		return r.Index.Select(affinity.NodeSelector{
			{Labels: unlabelled},
			{Labels: labels.Selector{{Key: l.key, Operator: labels.In, Values: zones}}},
			{Labels: labels.Selector{{Key: l.key, Operator: labels.DoesNotExist}, {Key: l.fallback, Operator: labels.In, Values: zones}}},
		})
	})
}

// served returns the nodes that the volume's driver does not rule out by being
// absent. A node without a CSINode is taken to run in-tree plugins itself.
func (r *Rules) served(v source) *nodeSet {
	if v.untranslatable() {
		return r.once(question{topic: "in-tree"}, func() labels.Bitset {
			return r.where(func(node int) bool { return r.host(node).csi == nil })
		})
	}
	if d := r.driver(v.driver); d == nil || !isTrue(d.Spec.PreventPodSchedulingIfMissing) {
		return r.all
	}
	return r.once(question{"driver", v.driver, v.plugin}, func() labels.Bitset {
		return r.where(func(node int) bool {
			csi := r.host(node).csi
			if csi == nil {
				return v.plugin != ""
			}
			return slices.ContainsFunc(csi.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == v.driver })
		})
	})
}

// provisionable returns the nodes for which the class can make a volume.
func (r *Rules) provisionable(class *storagev1.StorageClass) *nodeSet {
	return r.once(question{topic: "class", a: class.Name}, func() labels.Bitset {
		if class.Provisioner == "" || class.Provisioner == "kubernetes.io/no-provisioner" {
			return labels.NewBitset(len(r.Nodes))
		}
		if len(class.AllowedTopologies) == 0 {
			return r.all.Bitset
		}
		terms := make([]v1.NodeSelectorTerm, len(class.AllowedTopologies))
		for i, allowed := range class.AllowedTopologies {
			for _, e := range allowed.MatchLabelExpressions {
				terms[i].MatchExpressions = append(terms[i].MatchExpressions, in(e.Key, e.Values...))
			}
		}
		return r.selected(&v1.NodeSelector{NodeSelectorTerms: terms}).Bitset
	})
}

// topology returns the nodes that a label selector matches. Nil matches none.
func (r *Rules) topology(s *metav1.LabelSelector) *nodeSet {
	if s == nil {
		return r.selected(&v1.NodeSelector{})
	}
	var term v1.NodeSelectorTerm
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		term.MatchExpressions = append(term.MatchExpressions, in(key, s.MatchLabels[key]))
	}
	for _, e := range s.MatchExpressions {
		term.MatchExpressions = append(term.MatchExpressions,
			v1.NodeSelectorRequirement{Key: e.Key, Operator: v1.NodeSelectorOperator(e.Operator), Values: e.Values})
	}
	if len(term.MatchExpressions) == 0 {
		return r.all
	}
	return r.selected(&v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}})
}

func isTrue(flag *bool) bool { return flag != nil && *flag }
