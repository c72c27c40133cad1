package manifest

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flowsched/flowsched/internal/admission"
	"github.com/flowsched/flowsched/internal/workload"
)

// createNamed opens the accounts of quotas and volumes, and takes through them the new
// objects that manifests named, in an order that does not depend on the input's.
func (x *expander) createNamed() {
	x.unspent = admission.NewQuotas(x.snapshot(func(e *entry) bool { return e.kind.name == "ResourceQuota" || !e.fresh }))
	x.quotas = x.unspent.Clone()
	x.binder = admission.NewBinder(x.snapshot(func(e *entry) bool { return e.kind.name != "Pod" }))

	named := slices.DeleteFunc(slices.Clone(x.entries), func(e *entry) bool {
		return !e.named || e.kind.custom || e.kind.name == "ResourceQuota" || e.rejected != nil || e.refused != nil
	})
	slices.SortFunc(named, compareEntries)
	for _, e := range named {
		pod, isPod := e.object.(*v1.Pod)
		if e.fresh && isPod {
			e.rejected = x.quotasFor(e).Charge(pod)
		} else if e.fresh {
			x.refuse(e, x.quotas.Charge(e.object))
		}
		if isPod && e.rejected == nil && !e.admitted && pod.Spec.NodeName == "" {
			e.rejected = x.ownClaims(e, pod)
		}
		if claim, ok := e.object.(*v1.PersistentVolumeClaim); ok && e.fresh && e.refused == nil {
			x.bind(e, claim)
		}
	}
}

func compareEntries(a, b *entry) int {
	p, q := a.key(), b.key()
	return cmp.Or(cmp.Compare(p.kind.name, q.kind.name), cmp.Compare(p.kind.group, q.kind.group), cmp.Compare(p.namespace, q.namespace), cmp.Compare(p.name, q.name))
}

// quotasFor returns the account for an entry's pods. A hook that ends first has its own.
func (x *expander) quotasFor(e *entry) *admission.Quotas {
	if e.endsFirst() {
		return x.unspent.Clone()
	}
	return x.quotas
}

// fulfil makes the pods of an order, and returns how many of them were admitted.
func (x *expander) fulfil(o order) (made int) {
	model := v1.Pod{ObjectMeta: x.childOf(o.owner), Spec: o.template.Spec}
	model.Labels, model.Annotations = o.template.Labels, o.template.Annotations
	model.GenerateName = o.owner.GetName() + "-"
	refusal := x.rules.Pod(&model, o.like)
	if o.from.refused != nil {
		refusal = fmt.Errorf("its %s is refused: %w", o.from.kind.name, o.from.refused)
	}
	admission.PinToNode(&model.Spec)
	x.noteConfined(x.rules, model.Namespace)

	quotas := x.quotasFor(o.from)
	for _, slot := range o.slots {
		pod := new(model)
		var claims []*v1.PersistentVolumeClaim
		if o.stateful != nil {
			claims = workload.Identify(pod, o.stateful, int32(slot))
		}
		if o.vary != nil {
			o.vary(pod, slot)
		}
		e := x.create(o.from, pod)
		e.maker = o.from
		e.rejected = refusal
		if refusal == nil {
			e.rejected = x.provide(e, pod, claims, quotas)
		}
		if e.rejected == nil {
			made++
		}
	}
	return made
}

// provide gives a new pod its claims and its share of the quotas, in the order in which
// controllers ask for them.
func (x *expander) provide(e *entry, pod *v1.Pod, claims []*v1.PersistentVolumeClaim, quotas *admission.Quotas) error {
	if err := x.claim(e, claims...); err != nil {
		return err
	}
	if err := quotas.Charge(pod); err != nil {
		return err
	}
	return x.ownClaims(e, pod)
}

// ownClaims makes the claims, for volumes and for devices, that come and go with a pod.
func (x *expander) ownClaims(e *entry, pod *v1.Pod) error {
	if err := x.ephemeralClaims(e, pod); err != nil {
		return err
	}
	return x.deviceClaims(e, pod)
}

// ephemeralClaims makes the claims that a pod owns, which know it by its UID.
func (x *expander) ephemeralClaims(e *entry, pod *v1.Pod) error {
	if !slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Ephemeral != nil }) {
		return nil
	}
	pod.UID = cmp.Or(pod.UID, stableUID(e.key()))
	return x.claim(e, workload.EphemeralClaims(pod)...)
}

// claim creates the claims that do not exist yet, up to the first that is refused.
func (x *expander) claim(from *entry, claims ...*v1.PersistentVolumeClaim) error {
	for _, claim := range claims {
		if x.entryOf(claim, claim.Namespace, claim.Name) != nil {
			continue
		}
		err := x.rules.Claim(claim)
		if err == nil {
			err = x.quotas.Charge(claim)
		}
		if err != nil {
			return fmt.Errorf("PersistentVolumeClaim %q: %w", claim.Name, err)
		}
		x.bind(x.create(from, claim), claim)
	}
	return nil
}

// bind gives a new claim its volume, if it gets one before its pod has a node.
func (x *expander) bind(e *entry, claim *v1.PersistentVolumeClaim) {
	claim, volume := x.binder.Bind(claim)
	if claim == nil {
		return
	}
	e.object = claim
	if existing := x.entryOf(volume, "", volume.Name); existing != nil {
		existing.object = volume
		return
	}
	x.create(e, volume)
	x.warn(e, fmt.Sprintf("is provisioned at once by StorageClass %q, which picks a zone without regard to the pod; any zone was assumed",
		volume.Spec.StorageClassName))
}

// childOf returns the metadata of a new object that owner controls.
func (x *expander) childOf(owner metav1.Object) metav1.ObjectMeta {
	ref := metav1.NewControllerRef(owner, owner.(runtime.Object).GetObjectKind().GroupVersionKind())
	return metav1.ObjectMeta{Namespace: owner.GetNamespace(), OwnerReferences: []metav1.OwnerReference{*ref}}
}

// create adds a typed object, in place of any that has its name.
func (x *expander) create(from *entry, object metav1.Object) *entry {
	e := &entry{origin: from.origin, kind: typedKind(object), object: object}
	e.setType(metav1.TypeMeta{APIVersion: e.kind.apiVersion(), Kind: e.kind.name})
	if object.GetName() == "" {
		object.SetName(x.freeName(e.key(), object.GetGenerateName()))
	}
	object.SetUID(stableUID(e.key()))
	object.SetCreationTimestamp(x.now)
	return x.put(e)
}
