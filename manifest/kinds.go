package manifest

import (
	"fmt"
	"reflect"
	"strings"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kind describes a kind of object that is read.
type kind struct {
	name, group string
	shape       reflect.Type
	global      bool // has no namespace
	internal    bool // is applied to pods and not returned
	// custom kinds are returned unstructured, in any version. Their shape lists only
	// the fields whose spelling is checked.
	custom bool
}

var kinds = [...]kind{
	{name: "Pod", shape: reflect.TypeFor[v1.Pod]()},
	{name: "Node", shape: reflect.TypeFor[v1.Node](), global: true},
	{name: "Namespace", shape: reflect.TypeFor[v1.Namespace](), global: true},
	{name: "PersistentVolume", shape: reflect.TypeFor[v1.PersistentVolume](), global: true},
	{name: "PersistentVolumeClaim", shape: reflect.TypeFor[v1.PersistentVolumeClaim]()},
	{name: "LimitRange", shape: reflect.TypeFor[v1.LimitRange](), internal: true},
	{name: "Deployment", group: "apps", shape: reflect.TypeFor[appsv1.Deployment]()},
	{name: "ReplicaSet", group: "apps", shape: reflect.TypeFor[appsv1.ReplicaSet]()},
	{name: "StatefulSet", group: "apps", shape: reflect.TypeFor[appsv1.StatefulSet]()},
	{name: "DaemonSet", group: "apps", shape: reflect.TypeFor[appsv1.DaemonSet]()},
	{name: "Job", group: "batch", shape: reflect.TypeFor[batchv1.Job]()},
	{name: "PodDisruptionBudget", group: "policy", shape: reflect.TypeFor[policyv1.PodDisruptionBudget]()},
	{name: "StorageClass", group: "storage.k8s.io", shape: reflect.TypeFor[storagev1.StorageClass](), global: true},
	{name: "CSINode", group: "storage.k8s.io", shape: reflect.TypeFor[storagev1.CSINode](), global: true},
	{name: "CSIDriver", group: "storage.k8s.io", shape: reflect.TypeFor[storagev1.CSIDriver](), global: true},
	{name: "CSIStorageCapacity", group: "storage.k8s.io", shape: reflect.TypeFor[storagev1.CSIStorageCapacity]()},
	{name: "VolumeAttachment", group: "storage.k8s.io", shape: reflect.TypeFor[storagev1.VolumeAttachment](), global: true},
	{name: "PriorityClass", group: "scheduling.k8s.io", shape: reflect.TypeFor[schedulingv1.PriorityClass](), global: true, internal: true},
	{name: "RuntimeClass", group: "node.k8s.io", shape: reflect.TypeFor[nodev1.RuntimeClass](), global: true, internal: true},

	{name: "PodGroup", group: "scheduling.k8s.io", shape: reflect.TypeFor[custom[podGroupSpec]](), custom: true},
	{name: "PodGroup", group: "scheduling.volcano.sh", shape: reflect.TypeFor[custom[podGroupSpec]](), custom: true},
	{name: "PodGroup", group: "scheduling.x-k8s.io", shape: reflect.TypeFor[custom[podGroupSpec]](), custom: true},
	{name: "Job", group: "batch.volcano.sh", shape: reflect.TypeFor[custom[volcanoJobSpec]](), custom: true},
	{name: "Tuned", group: "tuned.openshift.io", shape: reflect.TypeFor[custom[tunedSpec]](), custom: true},
	{name: "MachineConfigPool", group: "machineconfiguration.openshift.io", shape: reflect.TypeFor[custom[poolSpec]](), custom: true, global: true},
	{name: "MachineDeployment", group: "cluster.k8s.io", shape: reflect.TypeFor[custom[machineSpec]](), custom: true},
	{name: "MachineSet", group: "cluster.k8s.io", shape: reflect.TypeFor[custom[machineSpec]](), custom: true},
}

func (k *kind) apiVersion() string { return strings.TrimPrefix(k.group+"/v1", "/") }

// kindOf returns nil for a kind that is skipped, and an error for one that was
// meant to be read but is misspelt or in a version that is not supported.
func kindOf(t metav1.TypeMeta) (*kind, error) {
	group, _, found := strings.Cut(t.APIVersion, "/")
	if !found {
		group = ""
	}
	for i := range kinds {
		if k := &kinds[i]; k.name == t.Kind && k.group == group && (k.custom || t.APIVersion == k.apiVersion()) {
			return k, nil
		}
	}
	for i := range kinds {
		k := &kinds[i]
		builtin := !k.custom && !strings.Contains(group, ".")
		switch {
		case !builtin && k.group != group:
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
