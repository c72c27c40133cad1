package verify

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/internal/model"
)

const (
	bindCompleted = "pv.kubernetes.io/bind-completed"
	selectedNode  = "volume.kubernetes.io/selected-node"
	noProvisioner = "kubernetes.io/no-provisioner"
)

// storage is the snapshot's storage objects, and what the plan has done to them.
type storage struct {
	claims      map[types.NamespacedName]*v1.PersistentVolumeClaim
	volumes     map[types.NamespacedName]*v1.PersistentVolume
	classes     map[types.NamespacedName]*storagev1.StorageClass
	csiNodes    map[types.NamespacedName]*storagev1.CSINode
	drivers     map[types.NamespacedName]*storagev1.CSIDriver
	capacities  map[string][]*storagev1.CSIStorageCapacity // by class
	attachments map[string][]*storagev1.VolumeAttachment   // by node
	bySize      map[string][]*v1.PersistentVolume          // by class; then by name

	users   map[types.NamespacedName]*pod // a resident that names the claim
	givenTo map[*v1.PersistentVolume]*v1.PersistentVolumeClaim
	madeFor map[*v1.PersistentVolumeClaim]string // the node it is provisioned for
	drawn   map[*storagev1.CSIStorageCapacity]int64
}

func newStorage(err *error, from *model.Snapshot) *storage {
	s := &storage{
		claims:      index(err, "PersistentVolumeClaim", true, from.PersistentVolumeClaims),
		volumes:     index(err, "PersistentVolume", false, from.PersistentVolumes),
		classes:     index(err, "StorageClass", false, from.StorageClasses),
		csiNodes:    index(err, "CSINode", false, from.CSINodes),
		drivers:     index(err, "CSIDriver", false, from.CSIDrivers),
		capacities:  map[string][]*storagev1.CSIStorageCapacity{},
		attachments: map[string][]*storagev1.VolumeAttachment{},
		bySize:      map[string][]*v1.PersistentVolume{},
		users:       map[types.NamespacedName]*pod{},
		givenTo:     map[*v1.PersistentVolume]*v1.PersistentVolumeClaim{},
		drawn:       map[*storagev1.CSIStorageCapacity]int64{},
		madeFor:     map[*v1.PersistentVolumeClaim]string{},
	}
	for _, c := range sorted(index(err, "CSIStorageCapacity", true, from.CSIStorageCapacities)) {
		s.capacities[c.StorageClassName] = append(s.capacities[c.StorageClassName], c)
	}
	for _, a := range index(err, "VolumeAttachment", false, from.VolumeAttachments) {
		s.attachments[a.Spec.NodeName] = append(s.attachments[a.Spec.NodeName], a)
	}
	for _, pv := range slices.SortedFunc(maps.Values(s.volumes), func(a, b *v1.PersistentVolume) int {
		return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
	}) {
		class := className(pv.Annotations, &pv.Spec.StorageClassName)
		s.bySize[class] = append(s.bySize[class], pv)
	}
	for _, claim := range s.claims {
		if node, ok := claim.Annotations[selectedNode]; ok {
			s.madeFor[claim] = node
		}
	}
	return s
}

func className(annotations map[string]string, field *string) string {
	if name, ok := annotations[v1.BetaStorageClassAnnotation]; ok {
		return name
	}
	return valueOr(field, "")
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

func (s *storage) classOf(claim *v1.PersistentVolumeClaim) *storagev1.StorageClass {
	return s.classes[global(className(claim.Annotations, claim.Spec.StorageClassName))]
}

// mount is a pod's use of a claim.
type mount struct {
	claim     types.NamespacedName
	ephemeral bool
}

func (p *pod) mounts() (mounts []mount) {
	for i := range p.Spec.Volumes {
		switch v := &p.Spec.Volumes[i]; {
		case v.PersistentVolumeClaim != nil:
			mounts = append(mounts, mount{keyOf(p.Namespace, v.PersistentVolumeClaim.ClaimName), false})
		case v.Ephemeral != nil:
			mounts = append(mounts, mount{keyOf(p.Namespace, p.Name+"-"+v.Name), true})
		}
	}
	return mounts
}

func (s *storage) use(p *pod) {
	for _, m := range p.mounts() {
		if !m.ephemeral {
			s.users[m.claim] = p
		}
	}
}

// checkExclusiveClaims enforces ReadWriteOncePod.
func (t *trial) checkExclusiveClaims(at site) *objection {
	s := t.cluster.storage
	for _, m := range t.mounts() {
		claim := s.claims[m.claim]
		if m.ephemeral || claim == nil || !slices.Contains(claim.Spec.AccessModes, v1.ReadWriteOncePod) {
			continue
		}
		user := s.users[m.claim]
		for _, g := range at.guests {
			if slices.Contains(g.mounts(), m) {
				user = g
			}
		}
		if user != nil {
			return object(Volume, "the ReadWriteOncePod claim %q is in use by %q", claim.Name, user.key)
		}
	}
	return nil
}

// checkDisks keeps apart pods that mount the same disk directly.
func (t *trial) checkDisks(at site) *objection {
	for i := range t.Spec.Volumes {
		mine := &t.Spec.Volumes[i]
		if mine.GCEPersistentDisk == nil && mine.AWSElasticBlockStore == nil && mine.ISCSI == nil && mine.RBD == nil {
			continue
		}
		for _, other := range at.pods {
			if slices.ContainsFunc(other.Spec.Volumes, func(theirs v1.Volume) bool { return disksClash(mine, &theirs) }) {
				return object(Volume, "the disk of volume %q is in use by %q", mine.Name, other.key)
			}
		}
	}
	return nil
}

func disksClash(a, b *v1.Volume) bool {
	if x, y := a.AWSElasticBlockStore, b.AWSElasticBlockStore; x != nil && y != nil {
		return x.VolumeID == y.VolumeID
	}
	if x, y := a.GCEPersistentDisk, b.GCEPersistentDisk; x != nil && y != nil {
		return x.PDName == y.PDName && (!x.ReadOnly || !y.ReadOnly)
	}
	if x, y := a.ISCSI, b.ISCSI; x != nil && y != nil {
		return x.IQN == y.IQN && (!x.ReadOnly || !y.ReadOnly)
	}
	if x, y := a.RBD, b.RBD; x != nil && y != nil {
		oneCluster := slices.ContainsFunc(x.CephMonitors, func(m string) bool { return slices.Contains(y.CephMonitors, m) })
		return oneCluster && cmp.Or(x.RBDPool, "rbd") == cmp.Or(y.RBDPool, "rbd") && x.RBDImage == y.RBDImage && (!x.ReadOnly || !y.ReadOnly)
	}
	return false
}

// ownedBy also accepts an owner of the pod's name where hand-written objects have no UIDs.
func ownedBy(claim *v1.PersistentVolumeClaim, p *pod) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.UID == p.UID && (p.UID != "" || owner.Name == p.Name)
}
