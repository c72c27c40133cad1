package model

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

	"github.com/flowsched/flowsched/gang"
)

// Snapshot is the table of the built-in kinds that are read, with a list of each. The public
// snapshot type converts to it, so the compiler keeps the two alike.
//
// A field's tag gives the kind's API version, and then "global" if it has no namespace and
// "offline" if a live scheduler need not watch it. The field's name is the resource's.
type Snapshot struct {
	Nodes      []*v1.Node      `kind:"v1,global"`
	Pods       []*v1.Pod       `kind:"v1"`
	Namespaces []*v1.Namespace `kind:"v1,global"`

	PersistentVolumes      []*v1.PersistentVolume          `kind:"v1,global"`
	PersistentVolumeClaims []*v1.PersistentVolumeClaim     `kind:"v1"`
	StorageClasses         []*storagev1.StorageClass       `kind:"storage.k8s.io/v1,global"`
	CSINodes               []*storagev1.CSINode            `kind:"storage.k8s.io/v1,global"`
	CSIDrivers             []*storagev1.CSIDriver          `kind:"storage.k8s.io/v1,global"`
	CSIStorageCapacities   []*storagev1.CSIStorageCapacity `kind:"storage.k8s.io/v1"`
	VolumeAttachments      []*storagev1.VolumeAttachment   `kind:"storage.k8s.io/v1,global"`

	DeviceClasses    []*resourcev1.DeviceClass     `kind:"resource.k8s.io/v1,global"`
	ResourceSlices   []*resourcev1.ResourceSlice   `kind:"resource.k8s.io/v1,global"`
	ResourceClaims   []*resourcev1.ResourceClaim   `kind:"resource.k8s.io/v1"`
	DeviceTaintRules []*resourcev1.DeviceTaintRule `kind:"resource.k8s.io/v1,global"`

	Groups          []*gang.Group                 // read from the custom kinds
	Queues          []*gang.Queue                 // likewise
	PriorityClasses []*schedulingv1.PriorityClass `kind:"scheduling.k8s.io/v1,global"`

	Deployments            []*appsv1.Deployment        `kind:"apps/v1"`
	ReplicaSets            []*appsv1.ReplicaSet        `kind:"apps/v1"`
	StatefulSets           []*appsv1.StatefulSet       `kind:"apps/v1"`
	DaemonSets             []*appsv1.DaemonSet         `kind:"apps/v1"`
	Jobs                   []*batchv1.Job              `kind:"batch/v1"`
	ReplicationControllers []*v1.ReplicationController `kind:"v1"`
	Services               []*v1.Service               `kind:"v1"`

	PodDisruptionBudgets []*policyv1.PodDisruptionBudget `kind:"policy/v1"`

	ControllerRevisions      []*appsv1.ControllerRevision             `kind:"apps/v1,offline"`
	HorizontalPodAutoscalers []*autoscalingv2.HorizontalPodAutoscaler `kind:"autoscaling/v2,offline"`
	LimitRanges              []*v1.LimitRange                         `kind:"v1,offline"`
	ResourceClaimTemplates   []*resourcev1.ResourceClaimTemplate      `kind:"resource.k8s.io/v1,offline"`
	ResourceQuotas           []*v1.ResourceQuota                      `kind:"v1,offline"`
	RuntimeClasses           []*nodev1.RuntimeClass                   `kind:"node.k8s.io/v1,global,offline"`
}

// customKinds continues the table with the kinds that are read, in any version, into
// structs of our own.
func customKinds() []*Kind {
	return []*Kind{
		custom("scheduling.k8s.io", "PodGroup", "podgroups", gang.FromUnstructured),
		custom("scheduling.volcano.sh", "PodGroup", "podgroups", gang.FromUnstructured),
		custom("scheduling.x-k8s.io", "PodGroup", "podgroups", gang.FromUnstructured),
		custom("scheduling.sigs.k8s.io", "PodGroup", "podgroups", gang.FromUnstructured),
		custom("scheduling.run.ai", "PodGroup", "podgroups", gang.FromUnstructured),
		custom("scheduling.k8s.io", "Workload", "workloads", gang.FromUnstructured),
		custom("batch.volcano.sh", "Job", "jobs", gang.FromUnstructured).offline(),
		custom("scheduling.volcano.sh", "Queue", "queues", gang.QueueFromUnstructured).global(),
		custom("scheduling.run.ai", "Queue", "queues", gang.QueueFromUnstructured).global(),
		custom("kueue.x-k8s.io", "ClusterQueue", "clusterqueues", gang.QueueFromUnstructured).global(),
		custom("kueue.x-k8s.io", "Cohort", "cohorts", gang.QueueFromUnstructured).global(),
		custom("kueue.x-k8s.io", "ResourceFlavor", "resourceflavors", gang.QueueFromUnstructured).global(),
		custom("kueue.x-k8s.io", "LocalQueue", "localqueues", gang.QueueFromUnstructured),
		custom("scheduling.x-k8s.io", "ElasticQuota", "elasticquotas", gang.QueueFromUnstructured),
		custom("scheduling.sigs.k8s.io", "ElasticQuota", "elasticquotas", gang.QueueFromUnstructured),
	}
}
