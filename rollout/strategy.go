package rollout

import (
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Advance runs the strategy once, whether or not the deployment is paused or has been
// scaled. It returns the new set if that is now to be created, and the existing sets
// whose size changes.
//
// A rolling step grows the new set as far as the ceiling allows. If that changes no
// existing set, it shrinks the old ones as far as the floor allows: first by their
// unhealthy replicas, then oldest first. Recreate empties the old sets, waits until
// their pods are gone, and then gives the new set every replica.
func (d *Deployment) Advance(sets []*Set) (create *Set, resizes []Resize, _ error) {
	v, err := d.view(sets)
	if err != nil {
		return nil, nil, err
	}
	create, resizes, _, err = v.advance()
	return create, resizes, err
}

// advance also returns the collision count, which naming a set may raise.
func (v *view) advance() (create *Set, resizes []Resize, collisions *int32, err error) {
	collisions = v.Status.CollisionCount
	want := v.Limits.Replicas
	if v.Strategy != Recreate {
		want = v.grown()
	} else if resizes = emptied(v.old); len(resizes) > 0 || slices.ContainsFunc(v.old, lingers) {
		return nil, resizes, collisions, nil
	}

	newSet := v.newSet
	if newSet == nil {
		create, collisions, err = v.create(want)
		if err != nil {
			return nil, nil, nil, err
		}
		newSet = create
	}
	if newSet.Size != want {
		return nil, []Resize{{newSet.Name, newSet.Size, want}}, collisions, nil
	}
	return create, v.shrinkOld(newSet), collisions, nil
}

func lingers(s *Set) bool { return s.Status.Replicas > 0 || s.Status.Unfinished > 0 }

// available does not believe a status that predates the set's last shrinking.
func available(s *Set) int32 { return min(s.Status.Available, s.Size) }

// grown returns the size that the new set may have in a rolling step.
func (v *view) grown() int32 {
	var current int64
	if v.newSet != nil {
		current = int64(v.newSet.Size)
	}
	room := max(0, int64(v.Limits.Ceiling())-sum(v.old, size)-current)
	return int32(min(current+room, int64(v.Limits.Replicas)))
}

func (v *view) shrinkOld(newSet *Set) (resizes []Resize) {
	// New replicas count only once they are available, so a broken template cannot
	// be rolled out at the expense of old replicas that might yet recover.
	above := int64(available(newSet)) - int64(v.Limits.Floor())
	unhealthyBudget := max(0, above+sum(v.old, size))
	healthyBudget := max(0, above+sum(v.old, available))
	for _, set := range v.old {
		unhealthy := min(unhealthyBudget, int64(set.Size-available(set)))
		healthy := min(healthyBudget, int64(available(set)))
		unhealthyBudget -= unhealthy
		healthyBudget -= healthy
		if removed := int32(unhealthy + healthy); removed > 0 {
			resizes = append(resizes, Resize{set.Name, set.Size, set.Size - removed})
		}
	}
	return resizes
}

func (v *view) create(size int32) (*Set, *int32, error) {
	hash, collisions, err := v.freeHash()
	if err != nil {
		return nil, nil, v.named(err)
	}
	annotations, err := v.NewSetAnnotations(nil, v.old)
	if err != nil {
		return nil, nil, err
	}
	annotations, _ = v.Kind.Stamp(annotations, v.Limits)

	names, value := v.Kind.dialect(), EncodeHash(hash)
	if v.Kind == Machines {
		value = strconv.FormatUint(uint64(hash), 10)
	}
	set := &Set{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   namespaceOf(&v.ObjectMeta),
			Name:        SetName(v.Name, hash),
			Labels:      WithLabel(v.Template.Labels, names.hashLabel, value),
			Annotations: annotations,
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: names.apiVersion, Kind: names.deployment, Name: v.Name, UID: v.UID,
				Controller: new(true), BlockOwnerDeletion: new(true),
			}},
		},
		Size:            size,
		MinReadySeconds: v.MinReadySeconds,
		Selector:        SelectorWithLabel(v.Selector, names.hashLabel, value),
		Template:        v.Template.clone(),
	}
	set.Template.Labels = WithLabel(v.Template.Labels, names.hashLabel, value)
	return set, collisions, nil
}

// freeHash raises the collision count until the hash names no old set.
func (v *view) freeHash() (uint32, *int32, error) {
	taken := make(map[string]bool, len(v.old))
	for _, set := range v.old {
		taken[set.Name] = true
	}
	for collisions := v.Status.CollisionCount; ; collisions = new(valueOr(collisions, 0) + 1) {
		hash, err := v.Kind.Hash(&v.Template, collisions)
		if err != nil || !taken[SetName(v.Name, hash)] {
			return hash, collisions, err
		}
	}
}
