package gang

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"
)

// FromUnstructured reads a PodGroup of scheduling.k8s.io, scheduling.volcano.sh or
// scheduling.x-k8s.io, or a Job of batch.volcano.sh, in any version. It returns
// nil, nil for other kinds.
//
// The error is for an object whose metadata is unusable. A malformed spec gives a
// Group with Err set, so that it holds its own members and nobody else.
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
	default:
		return nil, nil
	}
	var err error
	if g.ObjectMeta, err = decode[metav1.ObjectMeta](u, "metadata"); err != nil {
		return nil, invalid("%s %q: %v", g.Kind, u.GetName(), err)
	}
	if g.Name == "" {
		return nil, invalid("%s: metadata.name is empty", g.Kind)
	}
	g.Err = read(u, g)
	return g, nil
}

// decode goes through JSON because apimachinery's converter truncates integers
// that are too large for their field.
func decode[T any](u *unstructured.Unstructured, field string) (T, error) {
	var value T
	data, err := json.Marshal(u.Object[field])
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, &value)
	}
	if err != nil {
		return value, invalid("%s: %v", field, err)
	}
	return value, nil
}

type nativeSpec struct {
	Parent   string `json:"parentCompositePodGroupName"`
	Priority *int32 `json:"priority"`
	Policy   struct {
		Basic *struct{} `json:"basic"`
		Gang  *struct {
			MinCount int32 `json:"minCount"`
		} `json:"gang"`
	} `json:"schedulingPolicy"`
	Constraints struct {
		Topology []struct {
			Key string `json:"key"`
		} `json:"topology"`
	} `json:"schedulingConstraints"`
}

func readNative(u *unstructured.Unstructured, g *Group) error {
	spec, err := decode[nativeSpec](u, "spec")
	if err != nil {
		return err
	}
	g.Priority, g.Basic = spec.Priority, spec.Policy.Basic != nil
	for _, topology := range spec.Constraints.Topology {
		g.Required = append(g.Required, topology.Key)
	}
	switch gang := spec.Policy.Gang; {
	case g.Basic == (gang != nil):
		return invalid("spec.schedulingPolicy must have exactly one of basic and gang")
	case spec.Parent != "":
		return unsupported("spec.parentCompositePodGroupName")
	case gang != nil:
		return g.setMinimum("spec.schedulingPolicy.gang.minCount", gang.MinCount, 1)
	}
	return nil
}

type coschedulingSpec struct {
	MinMember    int32           `json:"minMember"`
	MinResources v1.ResourceList `json:"minResources"`
}

func readCoscheduling(u *unstructured.Unstructured, g *Group) error {
	spec, err := decode[coschedulingSpec](u, "spec")
	if err != nil {
		return err
	}
	g.MinResources = spec.MinResources
	return g.setMinimum("spec.minMember", spec.MinMember, 1)
}

// hyperNodeRule is Volcano's constraint on network tiers. The tiers are HyperNode
// objects, which this package does not read.
type hyperNodeRule struct {
	NetworkTopology *struct {
		Mode string `json:"mode"`
	} `json:"networkTopology"`
}

func (r hyperNodeRule) hard() bool {
	return r.NetworkTopology != nil && r.NetworkTopology.Mode != "soft"
}

type volcanoSpec struct {
	hyperNodeRule
	MinMember     int32            `json:"minMember"`
	MinTaskMember map[string]int32 `json:"minTaskMember"`
	SubGroups     []hyperNodeRule  `json:"subGroupPolicy"`
}

func readVolcano(u *unstructured.Unstructured, g *Group) error {
	spec, err := decode[volcanoSpec](u, "spec")
	if err != nil {
		return err
	}
	if spec.hard() {
		return unsupported("a hard spec.networkTopology")
	}
	for _, sub := range spec.SubGroups {
		if sub.hard() {
			return unsupported("a hard networkTopology in spec.subGroupPolicy")
		}
	}
	if len(spec.MinTaskMember) > 0 {
		g.TaskMinimums = make(map[string]int, len(spec.MinTaskMember))
	}
	for task, n := range spec.MinTaskMember {
		g.TaskMinimums[task] = int(n)
	}
	g.Basic = spec.MinMember == 0
	return g.setMinimum("spec.minMember", spec.MinMember, 0)
}

type jobRules struct {
	hyperNodeRule
	Tasks []struct {
		PartitionPolicy hyperNodeRule `json:"partitionPolicy"`
	} `json:"tasks"`
}

func readJob(u *unstructured.Unstructured, g *Group) error {
	spec, err := decode[JobSpec](u, "spec")
	if err != nil {
		return err
	}
	rules, err := decode[jobRules](u, "spec")
	if err != nil {
		return err
	}
	if rules.hard() {
		return unsupported("a hard spec.networkTopology")
	}
	for _, task := range rules.Tasks {
		if task.PartitionPolicy.hard() {
			return unsupported("a hard networkTopology in a task's partitionPolicy")
		}
	}
	return spec.setMinimums(g)
}

func (g *Group) setMinimum(field string, n, least int32) error {
	if n < least {
		return invalid("%s is %d, must be at least %d", field, n, least)
	}
	g.Minimum = int(n)
	return nil
}
