package gang

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
)

const defaultTask = "default"

// Member is a pod and its role in the gang.
type Member struct {
	Pod  *v1.Pod
	Task string
}

// TaskOf returns the task that a pod names under [VolcanoTaskKey], or "default".
func TaskOf(pod *v1.Pod) string {
	if pod == nil {
		return defaultTask
	}
	return cmp.Or(marker(pod, VolcanoTaskKey), defaultTask)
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
func CompareMembers(a, b *v1.Pod) int { return rank(a).compare(rank(b)) }

// ranked is a pod with its index parsed once.
type ranked struct {
	pod   *v1.Pod
	index int64
}

func rank(pod *v1.Pod) ranked {
	if index, ok := IndexOf(pod); ok {
		return ranked{pod, int64(index)}
	}
	return ranked{pod, math.MaxInt64}
}

func (a ranked) compare(b ranked) int {
	if a.index != b.index {
		return cmp.Compare(a.index, b.index)
	}
	if c := a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time); c != 0 {
		return c
	}
	return cmp.Or(
		strings.Compare(namespaceOf(&a.pod.ObjectMeta), namespaceOf(&b.pod.ObjectMeta)),
		strings.Compare(a.pod.Name, b.pod.Name),
	)
}

// inOrder returns the pods that have not failed, in member order. Everything else
// reads this list, so no result or message depends on the order of the input.
func inOrder(pods []*v1.Pod) []*v1.Pod {
	ranks := make([]ranked, 0, len(pods))
	for _, pod := range pods {
		if pod != nil && pod.Status.Phase != v1.PodFailed {
			ranks = append(ranks, rank(pod))
		}
	}
	slices.SortFunc(ranks, ranked.compare)
	sorted := make([]*v1.Pod, len(ranks))
	for i, r := range ranks {
		sorted[i] = r.pod
	}
	return sorted
}
