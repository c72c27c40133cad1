package preempt

import (
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
)

// budgets counts a plan's evictions against the disruption budgets.
type budgets struct {
	*disruption.Account
	waived bool // for a pod that fits no other way, if the problem allows that
}

func (b *budgets) charge(pod *cluster.Pod, evictions int32) { b.Charge(pod.Object, evictions) }

// allowance returns how many more pods like this one may be evicted.
func (b *budgets) allowance(pod *cluster.Pod) int32 {
	if b.waived && !disruption.Futile(pod.Object) {
		return disruption.Unlimited
	}
	return b.Allowance(pod.Object)
}

func (b *budgets) allow(victims []*cluster.Pod) (ok bool) {
	ok = true
	for _, pod := range victims {
		ok = ok && b.allowance(pod) > 0
		b.charge(pod, 1)
	}
	for _, pod := range victims {
		b.charge(pod, -1)
	}
	return ok
}
