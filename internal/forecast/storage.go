package forecast

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
	"github.com/flowsched/flowsched/internal/workload"
)

// storage is what a play has done to claims and volumes.
type storage struct {
	binding *admission.Binder
	// newClaims has the claims that were made or bound, and nil for those deleted.
	newClaims  map[model.Key]*v1.PersistentVolumeClaim
	newVolumes map[string]*v1.PersistentVolume
	attached   map[model.Key][]*replica // by claim, beside the snapshot's mounts
}

func newStorage(binder *admission.Binder) storage {
	return storage{binder.Clone(), map[model.Key]*v1.PersistentVolumeClaim{}, map[string]*v1.PersistentVolume{}, map[model.Key][]*replica{}}
}

// claimsOf yields the claims that a pod names, which other pods may name too.
func claimsOf(pod *v1.Pod) iter.Seq[model.Key] {
	return func(yield func(model.Key) bool) {
		for i := range pod.Spec.Volumes {
			if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil && !yield(model.NewKey(pod.Namespace, source.ClaimName)) {
				return
			}
		}
	}
}

func (p *play) claim(key model.Key) *v1.PersistentVolumeClaim {
	if c, changed := p.newClaims[key]; changed {
		return c
	}
	return p.claims[key]
}

// ephemeralClaims returns those of a pod that a controller made. A rival has its own.
func (p *play) ephemeralClaims(r *replica) []*v1.PersistentVolumeClaim {
	if r.run == nil {
		return nil
	}
	return workload.EphemeralClaims(r.pod)
}

// createClaims creates those that do not exist, until one is refused.
func (p *play) createClaims(claims []*v1.PersistentVolumeClaim) error {
	for _, c := range claims {
		if p.claim(model.KeyOf(c)) != nil {
			continue
		}
		err := p.rules.Claim(c)
		if err == nil {
			err = p.quotas.Charge(c)
		}
		if err != nil {
			return fmt.Errorf("claim %s: %w", c.Name, err)
		}
		bound, volume := p.binding.Bind(c)
		p.store(cmp.Or(bound, c), volume)
	}
	return nil
}

func (p *play) store(c *v1.PersistentVolumeClaim, volume *v1.PersistentVolume) {
	if volume != nil {
		p.newVolumes[volume.Name] = volume
		p.upsert(volume)
	}
	p.newClaims[model.KeyOf(c)] = c
	p.upsert(c)
}

func (p *play) deleteClaims(claims []*v1.PersistentVolumeClaim) {
	for _, named := range claims {
		if c := p.claim(model.KeyOf(named)); c != nil {
			p.newClaims[model.KeyOf(c)] = nil
			p.quotas.Release(c)
			p.delete(c)
		}
	}
}

// sharesUnboundClaim reports whether a pod's siblings must wait to see where its claim
// is provisioned.
func (p *play) sharesUnboundClaim(r *replica) bool {
	if r.run == nil || r.revision.template == nil {
		return false
	}
	for key := range claimsOf(&v1.Pod{ObjectMeta: r.pod.ObjectMeta, Spec: r.revision.template.Spec}) {
		if _, settled := p.newClaims[key]; !settled && p.claims[key] != nil && p.claims[key].Spec.VolumeName == "" {
			return true
		}
	}
	return false
}

// settleClaims plays the provisioner for the snapshot's claims that waited for a pod.
// Until then the engine keeps every pod of such a claim on the first one's node.
func (p *play) settleClaims(r *replica, placement model.Placement) {
	for _, binding := range placement.Claims {
		key := model.NewKey(r.pod.Namespace, binding.Claim)
		if _, made := p.newClaims[key]; made || p.claims[key] == nil {
			continue
		}
		c := p.claims[key].DeepCopy()
		c.Spec.VolumeName, p.newClaims[key] = binding.Volume, c
		class := p.classes[claim.ClassName(c)]
		if binding.Volume != "" || class == nil {
			continue
		}
		topology, known := p.topology(class.Provisioner, r.node)
		if !known {
			continue
		}
		// This is the volume that the class would give at once, were it allowed only there.
		at := class.DeepCopy()
		at.VolumeBindingMode, at.AllowedTopologies = nil, topology
		if bound, volume := admission.NewBinder(&model.Snapshot{StorageClasses: []*storagev1.StorageClass{at}}).Bind(c); bound != nil {
			p.store(bound, volume)
		}
	}
}

// topology returns from where a driver's volume for a node can be reached. A snapshot
// without CSINodes is taken to have zonal disks. A provisioner that is no CSI driver of
// the node is not known.
func (x *index) topology(driver, node string) (_ []v1.TopologySelectorTerm, known bool) {
	keys, known := []string{v1.LabelTopologyZone}, len(x.CSINodes) == 0
	if i := slices.IndexFunc(x.CSINodes, func(n *storagev1.CSINode) bool { return n.Name == node }); i >= 0 {
		for _, d := range x.CSINodes[i].Spec.Drivers {
			if d.Name == driver {
				keys, known = d.TopologyKeys, true
			}
		}
	}
	var term v1.TopologySelectorTerm
	for _, key := range keys {
		if value, ok := x.nodes[node].Labels[key]; ok {
			term.MatchLabelExpressions = append(term.MatchLabelExpressions, v1.TopologySelectorLabelRequirement{Key: key, Values: []string{value}})
		}
	}
	if len(term.MatchLabelExpressions) == 0 {
		return nil, known
	}
	return []v1.TopologySelectorTerm{term}, known
}

// diskElsewhere explains why a pod cannot start, if another node has one of its disks.
func (p *play) diskElsewhere(r *replica) *engine.Why {
	for key := range claimsOf(r.pod) {
		if len(p.mounts[key])+len(p.attached[key]) == 0 || !p.attachesOnce(p.claim(key)) {
			continue
		}
		var holder *v1.Pod
		var node string
		consider := func(pod *v1.Pod, on string) {
			if node != r.node && (on == r.node || holder == nil || byKey(pod, holder) < 0) {
				holder, node = pod, on
			}
		}
		for _, pod := range p.mounts[key] {
			if !p.gone[pod] {
				consider(pod, pod.Spec.NodeName)
			}
		}
		for _, other := range p.attached[key] {
			if !other.gone {
				consider(other.pod, other.node)
			}
		}
		if holder != nil && node != r.node {
			return why(model.WaitingForVolume, fmt.Sprintf("it is on node %s, and the ReadWriteOnce disk of claim %s stays attached to %s for pod %s", r.node, key.Name, node, holder.Name))
		}
	}
	return nil
}

func (p *play) attach(r *replica) {
	for key := range claimsOf(r.pod) {
		p.attached[key] = append(p.attached[key], r)
	}
}

// attachesOnce reports whether the attach-detach controller gives a claim's volume to
// one node at a time. It heeds access modes only for volumes that are attached at all,
// which network shares and host paths are not.
func (p *play) attachesOnce(c *v1.PersistentVolumeClaim) bool {
	if c == nil {
		return false
	}
	modes, driver := c.Spec.AccessModes, ""
	if volume := cmp.Or(p.newVolumes[c.Spec.VolumeName], p.volumes[c.Spec.VolumeName]); volume != nil {
		source := &volume.Spec.PersistentVolumeSource
		if source.NFS != nil || source.HostPath != nil || source.Local != nil || source.CephFS != nil || source.Glusterfs != nil || source.AzureFile != nil {
			return false
		}
		modes = volume.Spec.AccessModes
		if source.CSI != nil {
			driver = source.CSI.Driver
		}
	} else if class := p.classes[claim.ClassName(c)]; class != nil {
		driver = class.Provisioner
	}
	return len(modes) > 0 && !slices.Contains(modes, v1.ReadWriteMany) && !slices.Contains(modes, v1.ReadOnlyMany) &&
		!slices.ContainsFunc(p.CSIDrivers, func(d *storagev1.CSIDriver) bool {
			return d.Name == driver && d.Spec.AttachRequired != nil && !*d.Spec.AttachRequired
		})
}
