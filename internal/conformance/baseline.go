package conformance

import (
	"cmp"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/flowsched/flowsched/internal/model"
)

// Schedule takes the pending pods one at a time through kube-scheduler's own
// scheduling cycle, by priority and then age, and returns where it put them. Like
// the real queue, it tries a pod again only if a later placement could have helped
// it. It neither preempts nor keeps gangs whole.
func (u *Upstream) Schedule() (placed []model.Placement, err error) {
	type attempt struct {
		pod   *v1.Pod
		after int // placements made before its last try
	}
	var waiting []attempt
	for _, pod := range slices.SortedStableFunc(slices.Values(u.pending), queueOrder) {
		if !held(pod) {
			waiting = append(waiting, attempt{pod, -1})
		}
	}
	for len(waiting) > 0 && waiting[0].after < len(placed) {
		pod := waiting[0].pod
		waiting = waiting[1:]
		state := framework.NewCycleState()
		node, err := u.cycle(state, pod)
		if fit, ok := errors.AsType[*framework.FitError](err); ok &&
			fit.Diagnosis.UnschedulablePlugins.HasAny(names.InterPodAffinity, names.PodTopologySpread) {
			waiting = append(waiting, attempt{pod, len(placed)})
		}
		if err != nil {
			continue
		}
		if err := u.assume(state, pod, node); err != nil {
			return placed, err
		}
		if err := u.bindClaims(pod, u.claims.proposed); err != nil {
			return placed, err
		}
		placed = append(placed, model.Placement{Ref: model.Ref{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, Node: node})
	}
	return placed, u.ctx.Err()
}

func queueOrder(a, b *v1.Pod) int {
	return cmp.Or(
		cmp.Compare(corehelpers.PodPriority(b), corehelpers.PodPriority(a)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

func (u *Upstream) cycle(state *framework.CycleState, pod *v1.Pod) (node string, err error) {
	info := &framework.QueuedPodInfo{PodSignature: u.profile.SignPod(u.ctx, pod)}
	info.PodInfo, err = framework.NewPodInfo(pod)
	if err != nil {
		return "", err
	}
	u.queue.cycle++
	result, err := u.sched.SchedulePod(u.ctx, u.profile, state, info)
	return result.SuggestedHost, err
}
