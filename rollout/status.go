package rollout

import (
	"cmp"
	"math"
	"slices"
)

// Status is a deployment's status.
type Status struct {
	ObservedGeneration int64  `json:"observedGeneration"`
	Replicas           int32  `json:"replicas"`
	Updated            int32  `json:"updatedReplicas"`
	Ready              int32  `json:"readyReplicas"`
	Available          int32  `json:"availableReplicas"`
	Unavailable        int32  `json:"unavailableReplicas"`
	CollisionCount     *int32 `json:"collisionCount,omitempty"`

	// AvailableReason is the reason for the Available condition.
	AvailableReason string `json:"-"`
	// ProgressReason is the reason for the Progressing condition: DeploymentPaused,
	// NewReplicaSetCreated, FoundNewReplicaSet or NewReplicaSetAvailable, with
	// MachineSet for machines. It is empty while there is no new set.
	ProgressReason string `json:"-"`
}

// The reasons that are the same for both kinds.
const (
	MinimumReplicasAvailable   = "MinimumReplicasAvailable"
	MinimumReplicasUnavailable = "MinimumReplicasUnavailable"
	DeploymentPaused           = "DeploymentPaused"
)

// Observe works out the deployment's status from its sets.
func (d *Deployment) Observe(sets []*Set) (Status, error) {
	v, err := d.view(sets)
	if err != nil {
		return Status{}, err
	}
	return v.observe(0)
}

// Complete reports whether a status is up to date and shows that every replica is
// new and available.
func (d *Deployment) Complete(s Status) bool {
	r := valueOr(d.Replicas, 1)
	return s.Updated == r && s.Replicas == r && s.Available == r && s.ObservedGeneration >= d.Generation
}

// observe takes the number of replicas that the step in hand adds to the sizes.
func (v *view) observe(added int64) (Status, error) {
	all := v.all()
	replicas := sum(all, func(s *Set) int32 { return s.Status.Replicas })
	ready := sum(all, func(s *Set) int32 { return s.Status.Ready })
	available := sum(all, func(s *Set) int32 { return s.Status.Available })
	unavailable := max(0, sum(all, size)+added-available)
	if most := max(replicas, ready, available, unavailable); most > math.MaxInt32 {
		return Status{}, v.invalid("its sets add up to %d replicas, over the limit of %d", most, math.MaxInt32)
	}
	s := Status{
		ObservedGeneration: v.Generation,
		Replicas:           int32(replicas),
		Ready:              int32(ready),
		Available:          int32(available),
		Unavailable:        int32(unavailable),
		CollisionCount:     clone(v.Status.CollisionCount),
		AvailableReason:    MinimumReplicasUnavailable,
	}
	if s.Available >= v.Limits.Floor() {
		s.AvailableReason = MinimumReplicasAvailable
	}
	if v.newSet != nil {
		s.Updated = v.newSet.Status.Replicas
	}
	switch set := v.Kind.dialect().set; {
	case v.Paused:
		s.ProgressReason = DeploymentPaused
	case v.newSet != nil && v.Complete(s):
		s.ProgressReason = "New" + set + "Available"
	case v.newSet != nil:
		s.ProgressReason = "FoundNew" + set
	}
	return s, nil
}

// Prune names the old sets to delete: of the lowest revisions beyond the history
// limit, those that are empty and whose status is up to date.
func (d *Deployment) Prune(sets []*Set) ([]string, error) {
	v, err := d.view(sets)
	if err != nil {
		return nil, err
	}
	return v.prune(), nil
}

func (v *view) prune() (names []string) {
	kept := slices.DeleteFunc(slices.Clone(v.old), func(s *Set) bool { return s.DeletionTimestamp != nil })
	slices.SortFunc(kept, v.Kind.byRevision)
	excess := max(0, len(kept)-int(valueOr(v.HistoryLimit, v.Kind.dialect().historyLimit)))
	for _, set := range kept[:excess] {
		if set.Size == 0 && set.Status.Replicas == 0 && set.Status.ObservedGeneration >= set.Generation {
			names = append(names, set.Name)
		}
	}
	return names
}

func (k Kind) byRevision(a, b *Set) int {
	return cmp.Or(cmp.Compare(k.revision(a), k.revision(b)), byAge(a, b))
}
