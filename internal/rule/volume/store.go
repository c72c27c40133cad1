// Package volume applies kube-scheduler's volume filters (VolumeBinding,
// VolumeZone, NodeVolumeLimits and VolumeRestrictions) and dataset locality.
//
// It is a [rule.Store]. For one plan, it turns each pending pod into a [Need]. What no placement
// can change is a mask over the nodes; the rest is checked against the state of one attempt.
package volume

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
)

// Store holds the indexes that the volume rules read. The zero value is empty and ready to use.
type Store struct {
	hosts   cow.Map[string, *host]
	crowded cow.Map[string, bool] // the hosts that may have fewer than headroom attachments left

	available       cow.Multimap[string, *v1.PersistentVolume]          // by class
	reserved        cow.Multimap[model.Key, *v1.PersistentVolume]       // by spec.claimRef
	classCapacities cow.Multimap[string, *storagev1.CSIStorageCapacity] // by class
	provisioning    cow.Multimap[string, *v1.PersistentVolumeClaim]     // by class: unbound, with a node selected
	users           cow.Multimap[model.Key, *v1.Pod]                    // by claim
	handles         cow.Multimap[volumeID, string]                      // names of persistent volumes
	refs            cow.Map[ref, int]
}

// ref is something whose mentions are counted.
type ref struct {
	kind        refKind
	scope, name string
}

type refKind uint8

const (
	mounted  refKind = iota // a claim, by expected pods
	claimed                 // a persistent volume, by claims
	attached                // a persistent volume, by attachments
	inline                  // a driver's handle, by pods' inline volumes
	limited                 // a driver, by nodes that limit its volumes
)

// host is what the store knows of one node. It is replaced, never changed.
type host struct {
	csi         *storagev1.CSINode
	limits      []limit
	residents   []*v1.Pod
	withDisks   []*v1.Pod // among those
	attachments []*storagev1.VolumeAttachment
	mentions    int // of volumes by residents and attachments: at least the number attached
}

type limit struct {
	driver string
	count  int64
}

// Concerns reports whether the pod has a volume that some rule reads.
func (*Store) Concerns(pod *v1.Pod) bool {
	for i := range pod.Spec.Volumes {
		if read(&pod.Spec.Volumes[i]) {
			return true
		}
	}
	return false
}

func read(v *v1.Volume) bool {
	return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.ISCSI != nil || v.RBD != nil ||
		v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.AzureDisk != nil || v.Cinder != nil || v.PortworxVolume != nil
}

// Names returns the pod's claims.
func (*Store) Names(pod *v1.Pod) (claims []model.Key) {
	for i := range pod.Spec.Volumes {
		if name, ok := claim.Name(pod, &pod.Spec.Volumes[i]); ok {
			claims = append(claims, model.NewKey(pod.Namespace, name))
		}
	}
	return claims
}

// Fork returns an independent copy.
func (s *Store) Fork() rule.Store { return s.fork() }

func (s *Store) fork() *Store {
	return &Store{
		s.hosts.Fork(), s.crowded.Fork(), s.available.Fork(), s.reserved.Fork(), s.classCapacities.Fork(),
		s.provisioning.Fork(), s.users.Fork(), s.handles.Fork(), s.refs.Fork(),
	}
}

// Index enters a storage object, or takes it out.
func (s *Store) Index(obj metav1.Object, sign int) {
	switch o := obj.(type) {
	case *v1.PersistentVolume:
		s.indexVolume(o, sign)
	case *v1.PersistentVolumeClaim:
		s.indexClaim(o, sign)
	case *storagev1.CSIStorageCapacity:
		s.classCapacities.File(o.StorageClassName, o, sign)
	case *storagev1.VolumeAttachment:
		s.indexAttachment(o, sign)
	case *storagev1.CSINode:
		s.indexCSINode(o, sign)
	}
}

func (s *Store) count(r ref, delta int) {
	if n := s.refs.Get(r) + delta; n == 0 {
		s.refs.Delete(r)
	} else {
		s.refs.Set(r, n)
	}
}

func (s *Store) indexVolume(pv *v1.PersistentVolume, delta int) {
	switch to := pv.Spec.ClaimRef; {
	case pv.DeletionTimestamp != nil:
	case to != nil:
		s.reserved.File(model.NewKey(to.Namespace, to.Name), pv, delta)
	case pv.Status.Phase == v1.VolumeAvailable:
		s.available.File(className(pv), pv, delta)
	}
	if v := persistentSource(pv); v.counts() {
		s.handles.File(v.volumeID, pv.Name, delta)
	}
}

func (s *Store) indexClaim(c *v1.PersistentVolumeClaim, delta int) {
	if c.Spec.VolumeName != "" {
		s.count(ref{kind: claimed, name: c.Spec.VolumeName}, delta)
	} else if metav1.HasAnnotation(c.ObjectMeta, selectedNodeKey) {
		s.provisioning.File(claim.ClassName(c), c, delta)
	}
}

func (s *Store) indexAttachment(a *storagev1.VolumeAttachment, delta int) {
	if a.Spec.Source.PersistentVolumeName == nil {
		return
	}
	s.count(ref{kind: attached, name: *a.Spec.Source.PersistentVolumeName}, delta)
	s.editHost(a.Spec.NodeName, func(h *host) {
		h.mentions += delta
		h.attachments = edit(slices.Clone(h.attachments), a, delta)
	})
}

func (s *Store) indexCSINode(node *storagev1.CSINode, sign int) {
	s.editHost(node.Name, func(h *host) {
		h.csi, h.limits = node, nil
		for _, d := range node.Spec.Drivers {
			if d.Allocatable != nil && d.Allocatable.Count != nil {
				h.limits = append(h.limits, limit{d.Name, int64(*d.Allocatable.Count)})
				s.count(ref{kind: limited, name: d.Name}, sign)
			}
		}
		if sign < 0 {
			h.csi, h.limits = nil, nil
		}
	})
}

// Reside enters a bound, unfinished pod, or takes it out.
func (s *Store) Reside(pod *v1.Pod, sign int) {
	s.editHost(pod.Spec.NodeName, func(h *host) {
		h.residents = edit(slices.Clone(h.residents), pod, sign)
		if len(disksOf(pod)) > 0 {
			h.withDisks = edit(slices.Clone(h.withDisks), pod, sign)
		}
		s.indexPod(h, pod, sign)
	})
}

func (s *Store) indexPod(h *host, pod *v1.Pod, delta int) {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if name, ok := claim.Name(pod, volume); ok {
			s.users.File(model.NewKey(pod.Namespace, name), pod, delta)
			h.mentions += delta
		} else if v := inlineSource(volume); v.counts() {
			s.count(v.ref(), delta)
			h.mentions += delta
		}
	}
}

func (s *Store) editHost(name string, edit func(*host)) {
	var h host
	if old := s.hosts.Get(name); old != nil {
		h = *old
	}
	edit(&h)
	if slices.ContainsFunc(h.limits, func(l limit) bool { return l.count < int64(h.mentions+headroom) }) {
		s.crowded.Set(name, true)
	} else {
		s.crowded.Delete(name)
	}
	if h.csi == nil && len(h.residents)+len(h.attachments) == 0 {
		s.hosts.Delete(name)
	} else {
		s.hosts.Set(name, &h)
	}
}

func className(pv *v1.PersistentVolume) string {
	if name, ok := pv.Annotations[v1.BetaStorageClassAnnotation]; ok {
		return name
	}
	return pv.Spec.StorageClassName
}

// Supplies returns nothing.
func (*Store) Supplies(metav1.Object) []v1.ResourceName { return nil }

// HasCounts returns false.
func (*Store) HasCounts() bool { return false }
