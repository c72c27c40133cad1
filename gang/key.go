package gang

import (
	"cmp"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The annotations and labels by which pods describe their gang.
const (
	VolcanoGroupKey      = "scheduling.k8s.io/group-name"
	VolcanoJobKey        = "volcano.sh/job-name"
	VolcanoTaskKey       = "volcano.sh/task-spec"
	VolcanoIndexKey      = "volcano.sh/task-index"
	VolcanoPartitionKey  = "volcano.sh/partition-id"
	CoschedulingGroupKey = "scheduling.x-k8s.io/pod-group"
	KueueGroupKey        = "kueue.x-k8s.io/pod-group-name"
	KueueCountKey        = "kueue.x-k8s.io/pod-group-total-count"
	RequiredTopologyKey  = "kueue.x-k8s.io/podset-required-topology"
	PreferredTopologyKey = "kueue.x-k8s.io/podset-preferred-topology"
	PercentKey           = "firmament-gang-scheduling"
)

const (
	oldGroupKey   = "pod-group.scheduling.sigs.k8s.io"
	oldNameKey    = oldGroupKey + "/name"
	oldMinimumKey = oldGroupKey + "/min-available"
)

// Source is the convention by which a gang is declared.
type Source uint8

// The sources.
const (
	Native Source = iota
	Volcano
	Coscheduling
	Kueue
	Percent
	Workload        // of Kubernetes 1.35
	OldCoscheduling // under scheduling.sigs.k8s.io
	KAI
	YuniKorn
)

// String returns the source's name in lower case.
func (s Source) String() string {
	names := [...]string{"native", "volcano", "coscheduling", "kueue", "percent", "workload", "old coscheduling", "kai", "yunikorn"}
	if int(s) >= len(names) {
		return "source(" + strconv.Itoa(int(s)) + ")"
	}
	return names[s]
}

// Key identifies a gang.
type Key struct {
	Source    Source
	Namespace string
	Name      string
	// Kind and UID are set where the key names the members' controller, or a pod that
	// stands alone: for Percent, and for Kueue's topology outside a pod group.
	Kind string
	UID  types.UID
}

// String returns, for example, "volcano gang lab/train" or "Job gang lab/train".
func (k Key) String() string {
	return cmp.Or(k.Kind, k.Source.String()) + " gang " + k.Namespace + "/" + k.Name
}

// Compare orders keys by source, namespace and name. Only equal keys give 0.
func (k Key) Compare(other Key) int {
	return cmp.Or(
		cmp.Compare(k.Source, other.Source),
		cmp.Compare(k.Namespace, other.Namespace),
		cmp.Compare(k.Name, other.Name),
		cmp.Compare(k.Kind, other.Kind),
		cmp.Compare(k.UID, other.UID),
	)
}

// KeyOf returns the gang that a pod names, if any. It does not validate: a malformed
// marker gives a key that [Resolve] refuses. An empty group name in a label or
// annotation names no gang, as it does upstream.
//
// A pod that Volcano or KAI is to schedule gets the key of the PodGroup that they
// would make for its controller. Only that allocates.
func KeyOf(pod *v1.Pod) (Key, bool) {
	if pod == nil {
		return Key{}, false
	}
	key := Key{Namespace: namespaceOf(&pod.ObjectMeta)}
	if group := pod.Spec.SchedulingGroup; group != nil {
		if group.PodGroupName != nil {
			key.Name = *group.PodGroupName
		}
		if strings.Contains(key.Name, workloadSeparator) {
			key.Source = Workload
		}
		return key, true
	}
	named := func(source Source, name string) bool {
		key.Source, key.Name = source, name
		return name != ""
	}
	if named(Volcano, pod.Annotations[VolcanoGroupKey]) || named(Coscheduling, pod.Labels[CoschedulingGroupKey]) ||
		named(Kueue, marker(pod, KueueGroupKey)) {
		return key, true
	}
	if _, ok := pod.Annotations[PercentKey]; ok {
		return controllerKey(Percent, pod, metav1.GetControllerOfNoCopy(pod)), true
	}
	if named(OldCoscheduling, cmp.Or(pod.Labels[oldGroupKey], pod.Labels[oldNameKey])) ||
		named(KAI, pod.Annotations[kaiGroupKey]) || named(YuniKorn, yuniKornApplication(pod)) {
		return key, true
	}
	if asksForTopology(pod) && !admittedByKueue(pod) {
		return kueueKey(pod), true
	}
	if named(Volcano, volcanoGroupName(pod)) || named(KAI, kaiGroupName(pod)) {
		return key, true
	}
	return Key{}, false
}

// controllerKey names the pod itself if the controller is nil.
func controllerKey(source Source, pod *v1.Pod, controller *metav1.OwnerReference) Key {
	if controller == nil {
		return Key{source, namespaceOf(&pod.ObjectMeta), pod.Name, "Pod", pod.UID}
	}
	return Key{source, namespaceOf(&pod.ObjectMeta), controller.Name, controller.Kind, controller.UID}
}

// marker reads an annotation, or else the label of the same name.
func marker(pod *v1.Pod, key string) string {
	if value := pod.Annotations[key]; value != "" {
		return value
	}
	return pod.Labels[key]
}

func namespaceOf(meta *metav1.ObjectMeta) string {
	return cmp.Or(meta.Namespace, metav1.NamespaceDefault)
}
