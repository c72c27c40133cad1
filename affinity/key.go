package affinity

import (
	"encoding/binary"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AppendKey appends to b a key for what [Translate] reads. Pods with equal keys
// have equal constraints, or are all invalid; the replicas of a workload have
// equal keys. The bytes may change between releases.
//
// Given room in b it does not allocate, unless the pod has unusually many
// resources, ports or selector pairs, or a quantity that apimachinery holds as a
// big decimal, such as 1.5Gi.
func AppendKey(b []byte, pod *v1.Pod) []byte {
	spec := &pod.Spec
	f := featuresOf(pod)
	k := key(b).footprint(pod, false).
		flags(f.restartAll, f.hostNetworkUsers, f.bindMountOptions, lacksPriority(pod), len(spec.ResourceClaims) > 0).
		pairs(spec.NodeSelector).
		nodeAffinity(pod).
		count(len(spec.Tolerations))
	for i := range spec.Tolerations {
		t := &spec.Tolerations[i]
		k = k.text(t.Key).text(string(t.Operator)).text(t.Value).text(string(t.Effect))
	}
	k = k.count(len(spec.TopologySpreadConstraints))
	for i := range spec.TopologySpreadConstraints {
		k = k.spread(&spec.TopologySpreadConstraints[i], pod)
	}
	return k
}

// AppendFootprintKey is to [FootprintOf] what [AppendKey] is to [Translate].
func AppendFootprintKey(b []byte, pod *v1.Pod) []byte { return key(b).footprint(pod, true) }

// key is an encoding in which every part says where it ends.
type key []byte

// smallList is how many ports or map entries are handled on the stack.
const smallList = 8

func (k key) count(n int) key    { return binary.AppendUvarint(k, uint64(n)) }
func (k key) number(n int32) key { return binary.AppendUvarint(k, uint64(uint32(n))) }
func (k key) text(s string) key  { return append(k.count(len(s)), s...) }

func (k key) flags(all ...bool) key {
	var bits byte
	for i, set := range all {
		if set {
			bits |= 1 << i
		}
	}
	return append(k, bits)
}

func (k key) texts(all []string) key {
	k = k.count(len(all))
	for _, s := range all {
		k = k.text(s)
	}
	return k
}

// label appends the value that set has for name, or its absence.
func (k key) label(set map[string]string, name string) key {
	if value, ok := set[name]; ok {
		return append(k, 1).text(value)
	}
	return append(k, 0)
}

// labelKeys appends names with the values that set has for them.
func (k key) labelKeys(set map[string]string, names []string) key {
	k = k.count(len(names))
	for _, name := range names {
		k = k.text(name).label(set, name)
	}
	return k
}

func (k key) pairs(set map[string]string) key {
	if len(set) == 0 {
		return k.count(0)
	}
	var room [smallList]string
	return k.labelKeys(set, appendSortedKeys(room[:0], set))
}

func appendSortedKeys(names []string, set map[string]string) []string {
	for name := range set {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func (k key) footprint(pod *v1.Pod, bound bool) key {
	var entries [tallySize]entry
	total := requestsOf(entries[:0], pod, bound)
	k = k.count(len(total))
	for i := range total {
		k = binary.LittleEndian.AppendUint64(k.text(string(total[i].name)), total[i].units())
	}
	var room [smallList]Port
	ports := appendPorts(room[:0], &pod.Spec)
	k = k.count(len(ports))
	for _, p := range ports {
		k = k.number(p.Number).text(string(p.Protocol)).text(p.IP)
	}
	affinity, anti := podRules(pod)
	return k.label(pod.Labels, BandwidthLabel).label(pod.Labels, ClassLabel).podRule(affinity, pod).podRule(anti, pod)
}

func (k key) podRule(rule podRule, pod *v1.Pod) key {
	k = k.count(len(rule.required)).count(len(rule.preferred))
	for i := range rule.required {
		k = k.podTerm(&rule.required[i], pod)
	}
	for i := range rule.preferred {
		k = k.number(rule.preferred[i].Weight).podTerm(&rule.preferred[i].PodAffinityTerm, pod)
	}
	return k
}

func (k key) podTerm(t *v1.PodAffinityTerm, pod *v1.Pod) key {
	return k.text(t.TopologyKey).text(namespaceOf(pod)).texts(t.Namespaces).
		selector(t.LabelSelector).selector(t.NamespaceSelector).
		labelKeys(pod.Labels, t.MatchLabelKeys).labelKeys(pod.Labels, t.MismatchLabelKeys).
		flags(stored(pod) && len(t.MatchLabelKeys)+len(t.MismatchLabelKeys) > 0)
}

func (k key) selector(s *metav1.LabelSelector) key {
	if s == nil {
		return k.count(0)
	}
	k = k.count(1 + len(s.MatchExpressions)).pairs(s.MatchLabels)
	for i := range s.MatchExpressions {
		e := &s.MatchExpressions[i]
		k = k.text(e.Key).text(string(e.Operator)).texts(e.Values)
	}
	return k
}

func (k key) nodeAffinity(pod *v1.Pod) key {
	required, preferred := nodeRules(pod)
	k = k.count(len(preferred))
	for i := range preferred {
		k = k.number(preferred[i].Weight).nodeTerm(&preferred[i].Preference)
	}
	if required == nil {
		return k.count(0)
	}
	k = k.count(1 + len(required.NodeSelectorTerms))
	for i := range required.NodeSelectorTerms {
		k = k.nodeTerm(&required.NodeSelectorTerms[i])
	}
	return k
}

func (k key) nodeTerm(t *v1.NodeSelectorTerm) key {
	for _, list := range [...][]v1.NodeSelectorRequirement{t.MatchExpressions, t.MatchFields} {
		k = k.count(len(list))
		for i := range list {
			k = k.text(list[i].Key).text(string(list[i].Operator)).texts(list[i].Values)
		}
	}
	return k
}

func (k key) spread(c *v1.TopologySpreadConstraint, pod *v1.Pod) key {
	k = k.text(c.TopologyKey).text(namespaceOf(pod)).text(string(c.WhenUnsatisfiable)).
		number(c.MaxSkew).number(valueOr(c.MinDomains, 1)).
		text(string(valueOr(c.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor))).
		text(string(valueOr(c.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore))).
		selector(c.LabelSelector).labelKeys(pod.Labels, c.MatchLabelKeys)
	return k.flags(c.LabelSelector != nil && selects(c.LabelSelector, pod.Labels))
}

// selects evaluates a valid selector without converting it.
func selects(s *metav1.LabelSelector, set map[string]string) bool {
	for name, want := range s.MatchLabels {
		if value, ok := set[name]; !ok || value != want {
			return false
		}
	}
	for i := range s.MatchExpressions {
		e := &s.MatchExpressions[i]
		value, hit := set[e.Key]
		hit = hit && (len(e.Values) == 0 || slices.Contains(e.Values, value))
		if hit != (e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpExists) {
			return false
		}
	}
	return true
}
