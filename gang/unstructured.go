package gang

import (
	"encoding/json"
	"errors"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"
)

// FromUnstructured reads, in any version, a PodGroup of scheduling.k8s.io,
// scheduling.volcano.sh, scheduling.x-k8s.io, scheduling.sigs.k8s.io or scheduling.run.ai,
// a Workload of scheduling.k8s.io, or a Job of batch.volcano.sh. It returns nil, nil for
// other kinds.
//
// The error is for an object whose metadata is unusable. A malformed spec gives a
// Group with Err set, so that it holds its own members and nobody else. So does a field
// of the spec that this package does not know, since it may bear on placement.
func FromUnstructured(u *unstructured.Unstructured) (*Group, error) {
	if u == nil {
		return nil, invalid("object is nil")
	}
	g := &Group{TypeMeta: metav1.TypeMeta{APIVersion: u.GetAPIVersion(), Kind: u.GetKind()}}
	var read func(*unstructured.Unstructured, *Group) error
	switch u.GroupVersionKind().GroupKind().String() {
	case "PodGroup.scheduling.k8s.io":
		g.Source, read = Native, readNative
	case "PodGroup.scheduling.volcano.sh":
		g.Source, read = Volcano, readVolcano
	case "Job.batch.volcano.sh":
		g.Source, read = Volcano, readJob
	case "PodGroup.scheduling.x-k8s.io":
		g.Source, read = Coscheduling, readCoscheduling
	case "PodGroup.scheduling.sigs.k8s.io":
		g.Source, read = OldCoscheduling, readCoscheduling
	case "PodGroup.scheduling.run.ai":
		g.Source, read = KAI, readKAI
	case "Workload.scheduling.k8s.io":
		g.Source, read = Workload, readWorkload
	default:
		return nil, nil
	}
	if err := readMetadata(u, &g.ObjectMeta); err != nil {
		return nil, err
	}
	g.Err = read(u, g)
	return g, nil
}

func readMetadata(u *unstructured.Unstructured, meta *metav1.ObjectMeta) error {
	if err := decode(u.Object["metadata"], "metadata", meta); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return invalid("%s %q: %v", u.GetKind(), u.GetName(), err)
	}
	if meta.Name == "" {
		return invalid("%s: metadata.name is empty", u.GetKind())
	}
	return nil
}

// decode fills in all that it can, and then returns an error that matches
// [errors.ErrUnsupported] if there was a field that the target lacks. It goes through JSON
// because apimachinery's converter truncates integers that are too large for their field.
func decode[T any](value any, path string, target *T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return invalid("%s: %v", path, err)
	}
	unknown, err := kjson.UnmarshalStrict(data, target, kjson.DisallowUnknownFields)
	if err != nil {
		return invalid("%s: %v", path, err)
	}
	for _, complaint := range unknown {
		if field, ok := errors.AsType[kjson.FieldError](complaint); ok {
			return unsupported("the unknown field " + path + "." + field.FieldPath())
		}
	}
	return nil
}

// ignored is the type of a field that is known to have no bearing on placement.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

type coschedulingSpec struct {
	MinMember    int32           `json:"minMember"`
	MinResources v1.ResourceList `json:"minResources"`
	Timeout      ignored         `json:"scheduleTimeoutSeconds"`
}

func readCoscheduling(u *unstructured.Unstructured, g *Group) error {
	var spec coschedulingSpec
	if err := decode(u.Object["spec"], "spec", &spec); err != nil {
		return err
	}
	g.MinResources = spec.MinResources
	return g.setMinimum("spec.minMember", spec.MinMember, 1)
}

func (g *Group) setMinimum(field string, n, least int32) error {
	if n < least {
		return invalid("%s is %d, must be at least %d", field, n, least)
	}
	g.Minimum = int(n)
	return nil
}
