package rollout

import (
	"encoding/json"
	"maps"
	"slices"
)

// Step is everything that a controller should do now.
type Step struct {
	// Create is the new set, if it is to be created. Save Status.CollisionCount with
	// it. If the name belongs to a set of some other owner, add 1 to the deployment's
	// collision count and ask again.
	Create *Set
	// Updates change existing sets: old ones, oldest first, and then the new one.
	Updates []Update
	// Delete names old sets that are beyond the history limit.
	Delete []string
	// Revision, unless empty, is the new value of the deployment's own revision annotation.
	Revision string
	// Status is the deployment's status once the step is applied.
	Status Status
	// Scaling shows the arithmetic, if the step scales instead of advancing.
	Scaling *Scaling
	// Warnings describe malformed revisions, which are skipped.
	Warnings []string
}

// Idle reports whether the step changes nothing, except perhaps the status.
func (s *Step) Idle() bool {
	return s.Create == nil && len(s.Updates) == 0 && len(s.Delete) == 0 && s.Revision == ""
}

// Update resizes or annotates a set.
type Update struct {
	Resize
	// ResourceVersion is that of the set from which the update was worked out.
	ResourceVersion string
	// Annotations are all that the set should have. None is ever removed.
	Annotations     map[string]string
	MinReadySeconds int32
}

// MergePatch returns the update as a JSON merge patch for a ReplicaSet or a
// MachineSet. The API server refuses it if the set has changed since it was read.
func (u Update) MergePatch() []byte {
	var patch struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion,omitempty"`
			Annotations     map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Replicas        int32 `json:"replicas"`
			MinReadySeconds int32 `json:"minReadySeconds"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = u.ResourceVersion, u.Annotations
	patch.Spec.Replicas, patch.Spec.MinReadySeconds = u.To, u.MinReadySeconds
	data, _ := json.Marshal(patch) // strings and integers always encode
	return data
}

// Next returns the next step for a deployment and the sets that it owns.
//
// A deployment that is being deleted gets a status only. One that is paused or has
// just been scaled gets [Deployment.Scale], and any other [Deployment.Advance]. The
// new set's annotations are kept up to date, and old sets are pruned when the
// rollout is complete or paused.
func (d *Deployment) Next(sets []*Set) (*Step, error) {
	v, err := d.view(sets)
	if err != nil {
		return nil, err
	}
	step := &Step{Warnings: v.warnings()}
	if d.DeletionTimestamp != nil {
		step.Status, err = v.observe(0)
		if err != nil {
			return nil, err
		}
		return step, nil
	}

	var resizes []Resize
	collisions := d.Status.CollisionCount
	if d.Paused || d.ScalingEvent(sets) {
		step.Scaling = new(v.scale())
		for _, share := range step.Scaling.Shares {
			resizes = append(resizes, share.Resize)
		}
	} else if step.Create, resizes, collisions, err = v.advance(); err != nil {
		return nil, err
	}
	if err := v.addUpdates(step, resizes); err != nil {
		return nil, err
	}
	if err := v.addStatus(step, collisions); err != nil {
		return nil, err
	}
	if d.Paused || step.Scaling == nil && d.Complete(step.Status) {
		// Scaling may have just revived an empty set.
		step.Delete = slices.DeleteFunc(v.prune(), func(name string) bool {
			return slices.ContainsFunc(step.Updates, func(u Update) bool { return u.Name == name })
		})
	}
	return step, nil
}

func (v *view) warnings() (warnings []string) {
	for _, set := range v.all() {
		if _, err := v.Kind.RevisionOf(set); err != nil {
			warnings = append(warnings, err.Error())
		}
	}
	return warnings
}

func (v *view) addUpdates(step *Step, resizes []Resize) (err error) {
	sizes := make(map[string]int32, len(resizes))
	for _, resize := range resizes {
		sizes[resize.Name] = resize.To
	}
	if step.Create != nil {
		v.mirrorRevision(step, step.Create.Annotations)
	}
	for _, set := range v.all() {
		u := Update{Resize{set.Name, set.Size, set.Size}, set.ResourceVersion, set.Annotations, set.MinReadySeconds}
		if set == v.newSet {
			u.Annotations, err = v.NewSetAnnotations(set, v.old)
			if err != nil {
				return err
			}
			u.MinReadySeconds = v.MinReadySeconds
			if _, malformed := v.Kind.RevisionOf(set); malformed == nil {
				v.mirrorRevision(step, u.Annotations)
			}
		}
		if to, ok := sizes[set.Name]; ok {
			u.To = to
			u.Annotations, _ = v.Kind.Stamp(u.Annotations, v.Limits)
		}
		if u.To != u.From || u.MinReadySeconds != set.MinReadySeconds || !maps.Equal(u.Annotations, set.Annotations) {
			step.Updates = append(step.Updates, u)
		}
	}
	return nil
}

func (v *view) mirrorRevision(step *Step, ofNewSet map[string]string) {
	if key := v.Kind.Annotation(Revision); ofNewSet[key] != v.Annotations[key] {
		step.Revision = ofNewSet[key]
	}
}

func (v *view) addStatus(step *Step, collisions *int32) (err error) {
	var added int64
	for _, u := range step.Updates {
		added += int64(u.To) - int64(u.From)
	}
	if step.Create != nil {
		added += int64(step.Create.Size)
	}
	step.Status, err = v.observe(added)
	step.Status.CollisionCount = clone(collisions)
	if step.Create != nil {
		step.Status.ProgressReason = "New" + v.Kind.dialect().set + "Created"
	}
	return err
}
