package verify

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
)

// settlement is a claim binding with its objects looked up.
type settlement struct {
	claim  *v1.PersistentVolumeClaim
	volume *v1.PersistentVolume
	source *storagev1.CSIStorageCapacity // that a new volume comes out of, if any
}

func (t *trial) checkClaims(at site) *objection {
	_, ob := t.cluster.storage.bind(t.pod, at.node, t.chosen)
	return ob
}

// reserve keeps later pods from the volumes that this one takes.
func (s *storage) reserve(p *pod, n *node, chosen map[string]string) {
	bindings, _ := s.bind(p, n, chosen)
	for _, b := range bindings {
		if b.volume != nil {
			s.givenTo[b.volume] = b.claim
		} else {
			s.madeFor[b.claim] = n.Name
			s.drawn[b.source] += b.claim.Spec.Resources.Requests.Storage().Value()
		}
	}
}

// bind checks the pod's bound claims and settles the others, smallest first.
func (s *storage) bind(p *pod, n *node, chosen map[string]string) ([]settlement, *objection) {
	var unbound []*v1.PersistentVolumeClaim
	for _, m := range p.mounts() {
		claim := s.claims[m.claim]
		if ob := s.checkMount(p, n, m, claim); ob != nil {
			return nil, ob
		}
		if claim.Spec.VolumeName == "" && !slices.Contains(unbound, claim) {
			unbound = append(unbound, claim)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		if !slices.Contains(unbound, s.claims[keyOf(p.Namespace, name)]) {
			return nil, object(Volume, "the plan settles %q, which is not an unbound claim of the pod", name)
		}
	}
	slices.SortStableFunc(unbound, func(a, b *v1.PersistentVolumeClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	var bindings []settlement
	for _, claim := range unbound {
		options := s.options(claim, n)
		name, settled := chosen[claim.Name]
		i := slices.IndexFunc(options, func(pv *v1.PersistentVolume) bool {
			if pv == nil {
				return name == ""
			}
			taken := slices.ContainsFunc(bindings, func(b settlement) bool { return b.volume == pv })
			return !taken && (!settled || name == pv.Name)
		})
		if i < 0 {
			if settled {
				return nil, object(Volume, "the claim %q cannot be settled here with the plan's volume %q", claim.Name, name)
			}
			return nil, object(Volume, "no volume can be found or made here for the claim %q", claim.Name)
		}
		b := settlement{claim: claim, volume: options[i]}
		_, underWay := s.madeFor[claim]
		if _, tracked := s.trackedSize(claim); tracked && b.volume == nil && !underWay {
			b.source = s.source(claim, n, bindings)
			if b.source == nil {
				return nil, object(Volume, "other claims have used up the storage capacity that the claim %q needs", claim.Name)
			}
		}
		bindings = append(bindings, b)
	}
	return bindings, nil
}

// checkMount passes a claim whose volume the node reaches, or which waits for its first consumer.
func (s *storage) checkMount(p *pod, n *node, m mount, claim *v1.PersistentVolumeClaim) *objection {
	name := m.claim.Name
	switch {
	case claim == nil:
		return object(Volume, "the claim %q does not exist", name)
	case claim.DeletionTimestamp != nil || claim.Status.Phase == v1.ClaimLost:
		return object(Volume, "the claim %q is lost or being deleted", name)
	case m.ephemeral && !ownedBy(claim, p):
		return object(Volume, "the claim %q was not made for this pod", name)
	case claim.Spec.VolumeName == "":
		class := s.classOf(claim)
		if class == nil || valueOr(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
			return object(Volume, "the claim %q is not bound", name)
		}
		return nil
	case !metav1.HasAnnotation(claim.ObjectMeta, bindCompleted) && claim.Status.Phase != v1.ClaimBound:
		return object(Volume, "the claim %q is not yet fully bound", name)
	}
	switch pv := s.volumes[global(claim.Spec.VolumeName)]; {
	case pv == nil:
		return object(Volume, "the volume %q does not exist", claim.Spec.VolumeName)
	case !reaches(n, s.migratedAffinity(pv, n)):
		return object(Volume, "the node fails the node affinity of the volume %q", pv.Name)
	case !m.ephemeral && !inZone(n, pv):
		return object(Volume, "the node is outside the zone of the volume %q", pv.Name)
	}
	return nil
}

func reaches(n *node, affinity *v1.VolumeNodeAffinity) bool {
	if affinity == nil || affinity.Required == nil {
		return true
	}
	ok, _ := corehelpers.MatchNodeSelectorTerms(n.Node, affinity.Required) // a malformed term matches nothing
	return ok
}

// inZone applies a volume's zone and region labels, to nodes that have any such label.
func inZone(n *node, pv *v1.PersistentVolume) bool {
	zoned, inside := false, true
	for key, successor := range map[string]string{
		v1.LabelTopologyZone: v1.LabelTopologyZone, v1.LabelFailureDomainBetaZone: v1.LabelTopologyZone,
		v1.LabelTopologyRegion: v1.LabelTopologyRegion, v1.LabelFailureDomainBetaRegion: v1.LabelTopologyRegion,
	} {
		value, ok := n.Labels[key]
		zoned = zoned || ok
		if !ok {
			value = n.Labels[successor]
		}
		// A label that is absent or has an empty part says nothing.
		if allowed := strings.Split(pv.Labels[key], "__"); !slices.Contains(allowed, "") && !slices.Contains(allowed, value) {
			inside = false
		}
	}
	return inside || !zoned
}

// options lists how the claim could be settled on the node, in kube-scheduler's
// order of preference: volumes from the smallest up, then nil for provisioning.
func (s *storage) options(claim *v1.PersistentVolumeClaim, n *node) (options []*v1.PersistentVolume) {
	if node, provisioning := s.madeFor[claim]; provisioning {
		if node == n.Name && s.provisions(claim, n) {
			options = append(options, nil)
		}
		return options
	}
	for _, pv := range s.bySize[s.classOf(claim).Name] {
		mine, free := s.ownership(pv, claim)
		if !mine && !free || !compatible(pv, claim) {
			continue
		}
		near := reaches(n, pv.Spec.NodeAffinity)
		if mine && near {
			return []*v1.PersistentVolume{pv}
		}
		if mine { // rules out other volumes, but not a new one
			options = nil
			break
		}
		if near && offered(pv, claim) {
			options = append(options, pv)
		}
	}
	if s.provisions(claim, n) {
		options = append(options, nil)
	}
	return options
}

// ownership reports whether the volume is set aside for this claim, or for none.
func (s *storage) ownership(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) (mine, free bool) {
	if owner := s.givenTo[pv]; owner != nil {
		return owner == claim, false
	}
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return false, true
	}
	return keyOf(ref.Namespace, ref.Name) == keyOf(claim.Namespace, claim.Name) && (ref.UID == "" || ref.UID == claim.UID), false
}

// compatible is what is asked even of a volume set aside for the claim.
func compatible(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	return pv.DeletionTimestamp == nil &&
		pv.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 &&
		valueOr(pv.Spec.VolumeMode, v1.PersistentVolumeFilesystem) == valueOr(claim.Spec.VolumeMode, v1.PersistentVolumeFilesystem) &&
		valueOr(pv.Spec.VolumeAttributesClassName, "") == valueOr(claim.Spec.VolumeAttributesClassName, "")
}

// offered is what is further asked of a free volume.
func offered(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	lacks := func(mode v1.PersistentVolumeAccessMode) bool { return !slices.Contains(pv.Spec.AccessModes, mode) }
	return pv.Status.Phase == v1.VolumeAvailable && !slices.ContainsFunc(claim.Spec.AccessModes, lacks) &&
		(claim.Spec.Selector == nil || matches(claim.Spec.Selector, pv.Labels))
}

// matches is false for a nil or malformed selector.
func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func (s *storage) provisions(claim *v1.PersistentVolumeClaim, n *node) bool {
	class := s.classOf(claim)
	if class.Provisioner == "" || class.Provisioner == noProvisioner || !inTopology(n, class.AllowedTopologies) {
		return false
	}
	size, tracked := s.trackedSize(claim)
	return !tracked || slices.ContainsFunc(s.capacities[class.Name], func(c *storagev1.CSIStorageCapacity) bool { return allows(c, n, size) })
}

func inTopology(n *node, allowed []v1.TopologySelectorTerm) bool {
	fails := func(r v1.TopologySelectorLabelRequirement) bool {
		value, ok := n.Labels[r.Key]
		return !ok || !slices.Contains(r.Values, value)
	}
	return len(allowed) == 0 || slices.ContainsFunc(allowed, func(t v1.TopologySelectorTerm) bool {
		return len(t.MatchLabelExpressions) > 0 && !slices.ContainsFunc(t.MatchLabelExpressions, fails)
	})
}
