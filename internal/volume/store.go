// Package volume applies kube-scheduler's volume filters (VolumeBinding,
// VolumeZone, NodeVolumeLimits and VolumeRestrictions) and dataset locality.
//
// A [Store] holds the storage objects and the bound pods that use them. For one
// plan, [Rules] turns each pending pod into a [Need]. What no placement can change
// is a mask over the nodes; the rest is checked against a [Book], which records
// the placements of one attempt.
package volume

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/volume/claim"
)

// Binding settles an unbound claim in a pod's namespace.
type Binding struct {
	Claim  string
	Volume string // empty: provision one for the pod's node
}

// Store holds what the volume rules read. Objects are kept, not copied. The zero
// value is empty and ready to use. It is not safe for concurrent use.
type Store struct {
	volumes     cow.Map[string, *v1.PersistentVolume]
	claims      cow.Map[objectName, *v1.PersistentVolumeClaim]
	classes     cow.Map[string, *storagev1.StorageClass]
	drivers     cow.Map[string, *storagev1.CSIDriver]
	capacities  cow.Map[objectName, *storagev1.CSIStorageCapacity]
	attachments cow.Map[string, *storagev1.VolumeAttachment]
	hosts       cow.Map[string, *host]
	crowded     cow.Map[string, bool] // the hosts that may have fewer than headroom attachments left

	available       cow.Multimap[string, *v1.PersistentVolume]          // by class
	reserved        cow.Multimap[objectName, *v1.PersistentVolume]      // by spec.claimRef
	classCapacities cow.Multimap[string, *storagev1.CSIStorageCapacity] // by class
	provisioning    cow.Multimap[string, *v1.PersistentVolumeClaim]     // by class: unbound, with a node selected
	users           cow.Multimap[objectName, *v1.Pod]                   // by claim
	handles         cow.Multimap[volumeID, string]                      // names of persistent volumes
	refs            cow.Map[ref, int]
}

type objectName struct{ namespace, name string }

func nameIn(namespace, name string) objectName {
	return objectName{cmp.Or(namespace, metav1.NamespaceDefault), name}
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
	residents   []resident
	attachments []*storagev1.VolumeAttachment
	mentions    int // of volumes by residents and attachments: at least the number attached
}

type limit struct {
	driver string
	count  int64
}

// resident is a bound pod.
type resident struct {
	pod   *v1.Pod
	disks []disk
}

// Uses reports whether the pod has a volume that some rule reads.
func Uses(pod *v1.Pod) bool {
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

// Fork returns an independent copy. It counts as a write to s.
func (s *Store) Fork() Store {
	return Store{
		s.volumes.Fork(), s.claims.Fork(), s.classes.Fork(), s.drivers.Fork(), s.capacities.Fork(),
		s.attachments.Fork(), s.hosts.Fork(), s.crowded.Fork(),
		s.available.Fork(), s.reserved.Fork(), s.classCapacities.Fork(), s.provisioning.Fork(), s.users.Fork(), s.handles.Fork(), s.refs.Fork(),
	}
}

// Upsert adds or replaces an object, and reports whether it is of a kind that the
// store holds.
func (s *Store) Upsert(obj metav1.Object) (handled bool) { return s.put(obj, true) }

// Delete removes the object of this kind and name, and reports whether the store
// holds that kind.
func (s *Store) Delete(obj metav1.Object) (handled bool) { return s.put(obj, false) }

func (s *Store) put(obj metav1.Object, keep bool) bool {
	switch o := obj.(type) {
	case *v1.PersistentVolume:
		replace(&s.volumes, o.Name, o, keep, s.indexVolume)
	case *v1.PersistentVolumeClaim:
		replace(&s.claims, nameIn(o.Namespace, o.Name), o, keep, s.indexClaim)
	case *storagev1.StorageClass:
		replace(&s.classes, o.Name, o, keep, nil)
	case *storagev1.CSIDriver:
		replace(&s.drivers, o.Name, o, keep, nil)
	case *storagev1.CSIStorageCapacity:
		replace(&s.capacities, nameIn(o.Namespace, o.Name), o, keep, s.indexCapacity)
	case *storagev1.VolumeAttachment:
		replace(&s.attachments, o.Name, o, keep, s.indexAttachment)
	case *storagev1.CSINode:
		s.putCSINode(o, keep)
	default:
		return false
	}
	return true
}

// replace swaps the object under key, and calls index with -1 for the one that
// goes and +1 for the one that comes.
func replace[K comparable, T any](m *cow.Map[K, *T], key K, obj *T, keep bool, index func(*T, int)) {
	if old := m.Get(key); old != nil && index != nil {
		index(old, -1)
	}
	if !keep {
		m.Delete(key)
		return
	}
	m.Set(key, obj)
	if index != nil {
		index(obj, 1)
	}
}

func member[K, M comparable](m *cow.Multimap[K, M], key K, value M, delta int) {
	if delta > 0 {
		m.Add(key, value)
	} else {
		m.Remove(key, value)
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
		member(&s.reserved, nameIn(to.Namespace, to.Name), pv, delta)
	case pv.Status.Phase == v1.VolumeAvailable:
		member(&s.available, className(pv), pv, delta)
	}
	if v := persistentSource(pv); v.counts() {
		member(&s.handles, v.volumeID, pv.Name, delta)
	}
}

func (s *Store) indexClaim(c *v1.PersistentVolumeClaim, delta int) {
	if c.Spec.VolumeName != "" {
		s.count(ref{kind: claimed, name: c.Spec.VolumeName}, delta)
	} else if metav1.HasAnnotation(c.ObjectMeta, selectedNodeKey) {
		member(&s.provisioning, claim.ClassName(c), c, delta)
	}
}

func (s *Store) indexCapacity(c *storagev1.CSIStorageCapacity, delta int) {
	member(&s.classCapacities, c.StorageClassName, c, delta)
}

func (s *Store) indexAttachment(a *storagev1.VolumeAttachment, delta int) {
	if a.Spec.Source.PersistentVolumeName == nil {
		return
	}
	s.count(ref{kind: attached, name: *a.Spec.Source.PersistentVolumeName}, delta)
	s.editHost(a.Spec.NodeName, func(h *host) {
		h.mentions += delta
		if delta > 0 {
			h.attachments = append(slices.Clip(h.attachments), a)
		} else {
			h.attachments = without(h.attachments, slices.Index(h.attachments, a))
		}
	})
}

func (s *Store) putCSINode(node *storagev1.CSINode, keep bool) {
	s.editHost(node.Name, func(h *host) {
		for _, l := range h.limits {
			s.count(ref{kind: limited, name: l.driver}, -1)
		}
		h.csi, h.limits = nil, nil
		if !keep {
			return
		}
		h.csi = node
		for _, d := range node.Spec.Drivers {
			if d.Allocatable != nil && d.Allocatable.Count != nil {
				h.limits = append(h.limits, limit{d.Name, int64(*d.Allocatable.Count)})
				s.count(ref{kind: limited, name: d.Name}, 1)
			}
		}
	})
}

// AddPod records a bound, unfinished pod.
func (s *Store) AddPod(pod *v1.Pod) {
	s.editHost(pod.Spec.NodeName, func(h *host) {
		h.residents = append(slices.Clip(h.residents), resident{pod, disksOf(pod)})
		s.indexPod(h, pod, 1)
	})
}

// RemovePod undoes AddPod of the same pointer.
func (s *Store) RemovePod(pod *v1.Pod) {
	s.editHost(pod.Spec.NodeName, func(h *host) {
		if i := slices.IndexFunc(h.residents, func(r resident) bool { return r.pod == pod }); i >= 0 {
			h.residents = without(h.residents, i)
			s.indexPod(h, pod, -1)
		}
	})
}

func (s *Store) indexPod(h *host, pod *v1.Pod, delta int) {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if name, ok := claim.Name(pod, volume); ok {
			member(&s.users, nameIn(pod.Namespace, name), pod, delta)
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

// without returns a copy of list that lacks element i.
func without[T any](list []T, i int) []T { return slices.Concat(list[:i], list[i+1:]) }

func (s *Store) claim(namespace, name string) *v1.PersistentVolumeClaim {
	return s.claims.Get(nameIn(namespace, name))
}

func className(pv *v1.PersistentVolume) string {
	if name, ok := pv.Annotations[v1.BetaStorageClassAnnotation]; ok {
		return name
	}
	return pv.Spec.StorageClassName
}
