package admission

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
)

// accessModes is the most that a volume can have.
const accessModes = 4

// Binder plays the volume controller and the provisioners for new claims. It is not safe
// for concurrent use.
type Binder struct {
	classes  map[string]*storagev1.StorageClass
	volumes  map[string]*v1.PersistentVolume
	reserved map[model.Key][]*v1.PersistentVolume // by the claim that they name
	free     map[shelf][]*v1.PersistentVolume     // smallest first
	taken    map[*v1.PersistentVolume]bool
}

// shelf groups the free volumes of a class by their number of access modes, because a
// claim gets a volume with as few as will do.
type shelf struct {
	class string
	modes int
}

// NewBinder returns a binder for the volumes and classes of a cluster.
func NewBinder(s *model.Snapshot) *Binder {
	b := &Binder{
		classes: byName(s.StorageClasses), volumes: byName(s.PersistentVolumes), taken: map[*v1.PersistentVolume]bool{},
		reserved: map[model.Key][]*v1.PersistentVolume{}, free: map[shelf][]*v1.PersistentVolume{},
	}
	spokenFor := map[string]bool{}
	for _, c := range s.PersistentVolumeClaims {
		spokenFor[c.Spec.VolumeName] = true
	}
	for _, pv := range sorted(s.PersistentVolumes) {
		if ref := pv.Spec.ClaimRef; ref != nil {
			key := model.NewKey(ref.Namespace, ref.Name)
			b.reserved[key] = append(b.reserved[key], pv)
		} else if cmp.Or(pv.Status.Phase, v1.VolumeAvailable) == v1.VolumeAvailable && !spokenFor[pv.Name] {
			at := shelf{classOf(pv), min(len(pv.Spec.AccessModes), accessModes)}
			b.free[at] = append(b.free[at], pv)
		}
	}
	for _, volumes := range b.free {
		slices.SortStableFunc(volumes, func(a, b *v1.PersistentVolume) int { return compareSize(a, b.Spec.Capacity[v1.ResourceStorage]) })
	}
	return b
}

// Clone returns a binder that goes its own way from here.
func (b *Binder) Clone() *Binder {
	clone := *b
	clone.free, clone.taken = maps.Clone(b.free), maps.Clone(b.taken)
	return &clone
}

// Bind returns copies of a new claim and of its volume, bound to each other. That is the
// volume which the claim names, or one reserved for it. If its class binds immediately, it
// may also be the smallest that is free, or a new one. Both results are nil if the claim
// would stay unbound, as one does that waits for its first consumer.
func (b *Binder) Bind(c *v1.PersistentVolumeClaim) (*v1.PersistentVolumeClaim, *v1.PersistentVolume) {
	pv := b.choose(c)
	if pv == nil {
		return nil, nil
	}
	if b.volumes[pv.Name] == pv {
		b.taken[pv] = true
	}
	c, pv = c.DeepCopy(), pv.DeepCopy()
	pv.Spec.ClaimRef = &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespaceOf(c), Name: c.Name, UID: c.UID}
	pv.Status.Phase = v1.VolumeBound
	c.Spec.VolumeName = pv.Name
	c.Status = v1.PersistentVolumeClaimStatus{Phase: v1.ClaimBound, AccessModes: pv.Spec.AccessModes, Capacity: pv.Spec.Capacity}
	Default(c)
	return c, pv
}

func (b *Binder) choose(c *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	name := claim.ClassName(c)
	if c.Spec.VolumeName != "" {
		pv := b.volumes[c.Spec.VolumeName]
		if pv != nil && (isReservedFor(pv, c) || pv.Spec.ClaimRef == nil && classOf(pv) == name && b.suits(pv, c)) {
			return pv
		}
		return nil
	}
	for _, pv := range b.reserved[model.KeyOf(c)] {
		if isReservedFor(pv, c) && b.suits(pv, c) { // whatever its class
			return pv
		}
	}
	class := b.classes[name]
	if class != nil && text(class.VolumeBindingMode) == string(storagev1.VolumeBindingWaitForFirstConsumer) {
		return nil
	}
	if pv := b.smallest(c, name); pv != nil {
		return pv
	}
	// Provisioners refuse a claim that selects its volume by labels.
	if class == nil || class.Provisioner == "" || class.Provisioner == "kubernetes.io/no-provisioner" || c.Spec.Selector != nil {
		return nil
	}
	return provision(c, class)
}

func (b *Binder) smallest(c *v1.PersistentVolumeClaim, class string) *v1.PersistentVolume {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(c.Spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return nil
	}
	for modes := range accessModes + 1 {
		at := shelf{class, modes}
		for len(b.free[at]) > 0 && b.taken[b.free[at][0]] { // so that equal claims do not search ever longer
			b.free[at] = b.free[at][1:]
		}
		first, _ := slices.BinarySearchFunc(b.free[at], c.Spec.Resources.Requests[v1.ResourceStorage], compareSize)
		for _, pv := range b.free[at][first:] {
			if b.suits(pv, c) && selector.Matches(labels.Set(pv.Labels)) {
				return pv
			}
		}
	}
	return nil
}

func (b *Binder) suits(pv *v1.PersistentVolume, c *v1.PersistentVolumeClaim) bool {
	isBlock := func(mode *v1.PersistentVolumeMode) bool { return text(mode) == string(v1.PersistentVolumeBlock) }
	return !b.taken[pv] && pv.DeletionTimestamp == nil && compareSize(pv, c.Spec.Resources.Requests[v1.ResourceStorage]) >= 0 &&
		isBlock(pv.Spec.VolumeMode) == isBlock(c.Spec.VolumeMode) &&
		text(pv.Spec.VolumeAttributesClassName) == text(c.Spec.VolumeAttributesClassName) &&
		!slices.ContainsFunc(c.Spec.AccessModes, func(m v1.PersistentVolumeAccessMode) bool { return !slices.Contains(pv.Spec.AccessModes, m) })
}

func compareSize(pv *v1.PersistentVolume, size resource.Quantity) int {
	return pv.Spec.Capacity.Storage().Cmp(size)
}

// isReservedFor is false for a volume that an earlier claim of the same name has released.
func isReservedFor(pv *v1.PersistentVolume, c *v1.PersistentVolumeClaim) bool {
	ref := pv.Spec.ClaimRef
	return ref != nil && model.NewKey(ref.Namespace, ref.Name) == model.KeyOf(c) && (ref.UID == "" || ref.UID == c.UID)
}

func classOf(pv *v1.PersistentVolume) string {
	if name, ok := pv.Annotations[v1.BetaStorageClassAnnotation]; ok {
		return name
	}
	return pv.Spec.StorageClassName
}

// provision makes up a volume. Which zone the provisioner would pick cannot be known, so
// the volume can be reached from all that its class allows.
func provision(c *v1.PersistentVolumeClaim, class *storagev1.StorageClass) *v1.PersistentVolume {
	name := "pvc-" + namespaceOf(c) + "." + c.Name
	pv := &v1.PersistentVolume{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PersistentVolumeSpec{
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: class.Provisioner, VolumeHandle: name}},
			Capacity:               c.Spec.Resources.Requests, AccessModes: c.Spec.AccessModes, VolumeMode: c.Spec.VolumeMode,
			StorageClassName: class.Name, VolumeAttributesClassName: c.Spec.VolumeAttributesClassName,
		},
	}
	var terms []v1.NodeSelectorTerm
	for _, allowed := range class.AllowedTopologies {
		var term v1.NodeSelectorTerm
		for _, e := range allowed.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, v1.NodeSelectorRequirement{Key: e.Key, Operator: v1.NodeSelectorOpIn, Values: e.Values})
		}
		terms = append(terms, term)
	}
	if terms != nil {
		pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: terms}}
	}
	return pv
}
