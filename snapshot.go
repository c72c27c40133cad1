package flowsched

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
)

// Snapshot is a cluster at one moment, as plain Kubernetes objects in any order. Nodes
// and pods are enough unless pods refer to the other kinds. An empty namespace means
// "default".
type Snapshot struct {
	Nodes      []*v1.Node
	Pods       []*v1.Pod       // pending, bound and finished
	Namespaces []*v1.Namespace // for namespace selectors

	PersistentVolumes      []*v1.PersistentVolume
	PersistentVolumeClaims []*v1.PersistentVolumeClaim
	StorageClasses         []*storagev1.StorageClass
	CSINodes               []*storagev1.CSINode
	CSIDrivers             []*storagev1.CSIDriver
	CSIStorageCapacities   []*storagev1.CSIStorageCapacity
	VolumeAttachments      []*storagev1.VolumeAttachment

	DeviceClasses    []*resourcev1.DeviceClass
	ResourceSlices   []*resourcev1.ResourceSlice
	ResourceClaims   []*resourcev1.ResourceClaim
	DeviceTaintRules []*resourcev1.DeviceTaintRule

	// Groups state the minimums of gangs, and may name a queue and a priority class.
	Groups          []*gang.Group
	Queues          []*gang.Queue
	PriorityClasses []*schedulingv1.PriorityClass

	// Workloads and Services say which pods are replicas, to be spread. Workloads also
	// give the size of a gang that is stated on them, and are what a forecast plays.
	Deployments            []*appsv1.Deployment
	ReplicaSets            []*appsv1.ReplicaSet
	StatefulSets           []*appsv1.StatefulSet
	DaemonSets             []*appsv1.DaemonSet
	Jobs                   []*batchv1.Job
	ReplicationControllers []*v1.ReplicationController
	Services               []*v1.Service

	PodDisruptionBudgets []*policyv1.PodDisruptionBudget // for evictions

	// These bear only on pods that do not exist yet, such as those of a forecast.
	ControllerRevisions      []*appsv1.ControllerRevision
	HorizontalPodAutoscalers []*autoscalingv2.HorizontalPodAutoscaler
	LimitRanges              []*v1.LimitRange
	ResourceClaimTemplates   []*resourcev1.ResourceClaimTemplate
	ResourceQuotas           []*v1.ResourceQuota
	RuntimeClasses           []*nodev1.RuntimeClass
}

// NewSnapshot sorts objects into a snapshot. It takes the types of its fields, the same
// kinds as *unstructured.Unstructured, and the custom kinds that state gangs and queues,
// typed or unstructured. Other kinds are ignored. One of those kinds in a version that is not read
// is an error, as is a typed custom object whose apiVersion and kind are empty.
func NewSnapshot(objects ...metav1.Object) (*Snapshot, error) {
	s, err := model.NewSnapshot(objects)
	return (*Snapshot)(s), err
}

// Watched returns the resources whose events a live [Scheduler] should be given. A custom
// resource has no version, as any is read; watch the one that the server prefers, if it has one.
func Watched() (resources []schema.GroupVersionResource) {
	for _, k := range model.Kinds() {
		if !k.Offline {
			resources = append(resources, k.GroupVersion().WithResource(k.Resource))
		}
	}
	return resources
}
