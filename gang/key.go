package gang

import (
	"cmp"
	"strconv"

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
	CoschedulingGroupKey = "scheduling.x-k8s.io/pod-group"
	KueueGroupKey        = "kueue.x-k8s.io/pod-group-name"
	KueueCountKey        = "kueue.x-k8s.io/pod-group-total-count"
	RequiredTopologyKey  = "kueue.x-k8s.io/podset-required-topology"
	PreferredTopologyKey = "kueue.x-k8s.io/podset-preferred-topology"
	PercentKey           = "firmament-gang-scheduling"
)

// Source is the convention by which a gang is declared.
type Source uint8

// The sources, in order of precedence.
const (
	Native Source = iota
	Volcano
	Coscheduling
	Kueue
	Percent
)

// String returns the source's name in lower case.
func (s Source) String() string {
	names := [...]string{"native", "volcano", "coscheduling", "kueue", "percent"}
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
	// Kind and UID are set for Percent only, where the key names the members'
	// controller, or the pod itself if it has none.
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

// KeyOf returns the gang that a pod names, if any. It does not allocate, and does
// not validate: a malformed marker gives a key that [Resolve] refuses. An empty
// group name in a label or annotation names no gang, as it does upstream.
func KeyOf(pod *v1.Pod) (Key, bool) {
	if pod == nil {
		return Key{}, false
	}
	key := Key{Namespace: namespaceOf(&pod.ObjectMeta)}
	if group := pod.Spec.SchedulingGroup; group != nil {
		if group.PodGroupName != nil {
			key.Name = *group.PodGroupName
		}
		return key, true
	}
	if key.Source, key.Name = Volcano, pod.Annotations[VolcanoGroupKey]; key.Name != "" {
		return key, true
	}
	if key.Source, key.Name = Coscheduling, pod.Labels[CoschedulingGroupKey]; key.Name != "" {
		return key, true
	}
	if key.Source, key.Name = Kueue, marker(pod, KueueGroupKey); key.Name != "" {
		return key, true
	}
	if _, ok := pod.Annotations[PercentKey]; !ok {
		return Key{}, false
	}
	key.Source, key.Kind, key.Name, key.UID = Percent, "Pod", pod.Name, pod.UID
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		key.Kind, key.Name, key.UID = owner.Kind, owner.Name, owner.UID
	}
	return key, true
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
