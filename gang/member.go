package gang

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
)

const defaultTask = "default"

// Member is a pod and its role in the gang.
type Member struct {
	Pod  *v1.Pod
	Task string
}

// counts reports whether a member counts towards the minimums as it is.
func counts(pod *v1.Pod) bool { return pod.Status.Phase == v1.PodSucceeded || pod.Spec.NodeName != "" }

// isCandidate reports whether a member would count once it is placed.
func isCandidate(pod *v1.Pod) bool { return !counts(pod) && len(pod.Spec.SchedulingGates) == 0 }

// TaskOf returns the task that a pod names under [VolcanoTaskKey], else its YuniKorn
// task group, else "default".
func TaskOf(pod *v1.Pod) string {
	if pod == nil {
		return defaultTask
	}
	return cmp.Or(marker(pod, VolcanoTaskKey), pod.Annotations[yuniKornTaskKey], defaultTask)
}

// JobOf returns "namespace/name" of the Volcano Job that a pod names, if any.
func JobOf(pod *v1.Pod) (string, bool) {
	if pod == nil || marker(pod, VolcanoJobKey) == "" {
		return "", false
	}
	return namespaceOf(&pod.ObjectMeta) + "/" + marker(pod, VolcanoJobKey), true
}

// IndexOf returns a pod's index in its task: the number under [VolcanoIndexKey], or
// else the number that ends a name of the form job-task-index.
func IndexOf(pod *v1.Pod) (int, bool) {
	if pod == nil {
		return 0, false
	}
	if index, ok := decimal(marker(pod, VolcanoIndexKey)); ok {
		return index, true
	}
	if strings.Count(pod.Name, "-") < 2 {
		return 0, false
	}
	return decimal(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:])
}

// decimal parses digits, without a sign, up to 2^31-1.
func decimal(s string) (int, bool) {
	// Most pods have no index, and ParseUint would allocate an error for each.
	if s == "" || strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' }) {
		return 0, false
	}
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

// CompareMembers is the order in which a gang's members are placed: indexed pods
// first, by index; then by creation time, namespace and name. Neither may be nil.
func CompareMembers(a, b *v1.Pod) int { return new(rank(a)).compare(new(rank(b))) }

// ranked is a pod with what orders it side by side, which a pod has far apart.
type ranked struct {
	pod             *v1.Pod
	index           int64
	created         time.Time
	namespace, name string
}

func rank(pod *v1.Pod) ranked {
	r := ranked{pod, math.MaxInt64, pod.CreationTimestamp.Time, namespaceOf(&pod.ObjectMeta), pod.Name}
	if index, ok := IndexOf(pod); ok {
		r.index = int64(index)
	}
	return r
}

func (a *ranked) compare(b *ranked) int {
	switch {
	case a.index != b.index:
		return cmp.Compare(a.index, b.index)
	case !a.created.Equal(b.created):
		return a.created.Compare(b.created)
	case a.namespace != b.namespace:
		return strings.Compare(a.namespace, b.namespace)
	}
	return strings.Compare(a.name, b.name)
}

// inOrder returns the pods that have not failed and are not being deleted, in member
// order. Everything else reads this list, so no result or message depends on the order
// of the input.
func inOrder(pods []*v1.Pod) []*v1.Pod {
	all, ranks := make([]ranked, len(pods)), make([]*ranked, 0, len(pods))
	for i, pod := range pods {
		if pod != nil && pod.Status.Phase != v1.PodFailed && pod.DeletionTimestamp == nil {
			all[i] = rank(pod)
			ranks = append(ranks, &all[i])
		}
	}
	slices.SortFunc(ranks, (*ranked).compare)
	sorted := make([]*v1.Pod, len(ranks))
	for i, r := range ranks {
		sorted[i] = r.pod
	}
	return sorted
}
