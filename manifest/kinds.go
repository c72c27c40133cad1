package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/model"
)

// kind describes a kind of object that is read.
type kind struct {
	name, group, version string
	shape                reflect.Type
	global               bool // has no namespace
	// custom kinds are returned unstructured, in any version. Their shape lists only
	// the fields whose spelling is checked.
	custom bool
	// A fault in an object of an auxiliary kind is a warning, since no pod that exists
	// would be planned on a wrong node for it.
	auxiliary bool
	// foreign kinds are skipped, but for the objects that hold a pod template.
	foreign bool
}

// customKinds are the custom kinds that have their spelling checked, or that snapshots
// do not hold.
var customKinds = []kind{
	{name: "PodGroup", group: "scheduling.k8s.io", shape: reflect.TypeFor[custom[podGroupSpec]]()},
	{name: "PodGroup", group: "scheduling.volcano.sh", shape: reflect.TypeFor[custom[podGroupSpec]]()},
	{name: "PodGroup", group: "scheduling.x-k8s.io", shape: reflect.TypeFor[custom[podGroupSpec]]()},
	{name: "PodGroup", group: "scheduling.sigs.k8s.io", shape: reflect.TypeFor[custom[podGroupSpec]]()},
	{name: "Job", group: "batch.volcano.sh", shape: reflect.TypeFor[custom[volcanoJobSpec]]()},
	{name: "Tuned", group: "tuned.openshift.io", shape: reflect.TypeFor[custom[tunedSpec]]()},
	{name: "MachineConfigPool", group: "machineconfiguration.openshift.io", shape: reflect.TypeFor[custom[poolSpec]](), global: true},
	{name: "MachineDeployment", group: "cluster.k8s.io", shape: reflect.TypeFor[custom[machineSpec]]()},
	{name: "MachineSet", group: "cluster.k8s.io", shape: reflect.TypeFor[custom[machineSpec]]()},
}

// kinds adds to customKinds every other kind that a snapshot holds.
var kinds = func() (all []kind) {
	auxiliary := []string{"Service", "ReplicationController", "ControllerRevision", "HorizontalPodAutoscaler", "ResourceQuota"}
	for _, row := range model.Kinds() {
		k := kind{name: row.Kind, group: row.Group, version: row.Version, global: row.Global, custom: row.Custom(), shape: row.Type.Elem()}
		k.auxiliary = slices.Contains(auxiliary, k.name)
		if k.custom {
			k.shape = reflect.TypeFor[custom[unchecked]]()
		}
		if !slices.ContainsFunc(customKinds, func(c kind) bool { return c.name == k.name && c.group == k.group }) {
			all = append(all, k)
		}
	}
	for _, k := range customKinds {
		k.custom = true
		all = append(all, k)
	}
	return all
}()

func (k *kind) apiVersion() string { return strings.TrimPrefix(k.group+"/"+k.version, "/") }

// anyVersion holds for autoscalers too: their target and bounds are alike in every version.
func (k *kind) anyVersion() bool { return k.custom || k.name == "HorizontalPodAutoscaler" }

// kindOf returns nil for a kind that is skipped, and an error for one that was
// meant to be read but is misspelt or in a version that is not supported.
func kindOf(t metav1.TypeMeta) (*kind, error) {
	group, _, found := strings.Cut(t.APIVersion, "/")
	if !found {
		group = ""
	}
	for i := range kinds {
		if k := &kinds[i]; k.name == t.Kind && k.group == group && (k.anyVersion() || t.APIVersion == k.apiVersion()) {
			return k, nil
		}
	}
	for i := range kinds {
		k := &kinds[i]
		builtin := !k.custom && !strings.Contains(group, ".")
		switch {
		case k.auxiliary || !builtin && k.group != group:
		case k.name == t.Kind && t.APIVersion == "":
			return nil, fmt.Errorf("apiVersion: missing; a %s has %q", k.name, k.apiVersion())
		case k.name == t.Kind:
			return nil, fmt.Errorf("apiVersion: %q is not supported for a %s; use %q", t.APIVersion, k.name, k.apiVersion())
		case resembles(t.Kind, k.name):
			return nil, fmt.Errorf("kind: %q is unknown; did you mean %q?", t.Kind, k.name)
		}
	}
	if strings.ContainsFunc(t.Kind, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-'
	}) {
		return nil, fmt.Errorf("kind: %+q has characters that no kind may have", t.Kind)
	}
	return nil, nil
}

// typedKind returns the kind of a typed object.
func typedKind(object metav1.Object) *kind {
	for i := range kinds {
		if kinds[i].shape == reflect.TypeOf(object).Elem() {
			return &kinds[i]
		}
	}
	panic(fmt.Sprintf("manifest: %T is missing from the table of kinds", object))
}

type custom[Spec any] struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
}

// unchecked stands for a field of which only the name matters.
type unchecked struct{}

func (*unchecked) UnmarshalJSON([]byte) error { return nil }

type podGroupSpec struct {
	MinMember         unchecked       `json:"minMember"`
	MinTaskMember     unchecked       `json:"minTaskMember"`
	MinResources      v1.ResourceList `json:"minResources"`
	PriorityClassName unchecked       `json:"priorityClassName"`
	Priority          unchecked       `json:"priority"`
	ResourceClaims    unchecked       `json:"resourceClaims"`
	NetworkTopology   unchecked       `json:"networkTopology"`
	SubGroupPolicy    unchecked       `json:"subGroupPolicy"`
	SchedulingPolicy  struct {
		Basic unchecked `json:"basic"`
		Gang  struct {
			MinCount unchecked `json:"minCount"`
		} `json:"gang"`
	} `json:"schedulingPolicy"`
	SchedulingConstraints struct {
		Topology unchecked `json:"topology"`
	} `json:"schedulingConstraints"`
}

type volcanoJobSpec struct {
	MinAvailable      unchecked `json:"minAvailable"`
	SchedulerName     string    `json:"schedulerName"`
	PriorityClassName string    `json:"priorityClassName"`
	Volumes           []struct {
		VolumeClaimName string                        `json:"volumeClaimName"`
		VolumeClaim     *v1.PersistentVolumeClaimSpec `json:"volumeClaim"`
	} `json:"volumes"`
	Tasks []struct {
		Replicas        unchecked          `json:"replicas"`
		MinAvailable    unchecked          `json:"minAvailable"`
		PartitionPolicy unchecked          `json:"partitionPolicy"`
		Template        v1.PodTemplateSpec `json:"template"`
	} `json:"tasks"`
}

type tunedSpec struct {
	Recommend []struct {
		Profile             unchecked `json:"profile"`
		Priority            unchecked `json:"priority"`
		Match               unchecked `json:"match"`
		MachineConfigLabels unchecked `json:"machineConfigLabels"`
	} `json:"recommend"`
}

type poolSpec struct {
	NodeSelector          metav1.LabelSelector `json:"nodeSelector"`
	MachineConfigSelector metav1.LabelSelector `json:"machineConfigSelector"`
}

type machineSpec struct {
	Replicas unchecked `json:"replicas"`
	Strategy struct {
		RollingUpdate struct {
			MaxSurge       unchecked `json:"maxSurge"`
			MaxUnavailable unchecked `json:"maxUnavailable"`
		} `json:"rollingUpdate"`
	} `json:"strategy"`
}
