package preempt

import (
	"context"
	"fmt"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
)

// Recheck makes on a ledger the evictions of a plan that may be out of date. The error says
// why they are no longer allowed.
func Recheck(l *ledger.Ledger, victims []*cluster.Pod) error {
	e := New(context.Background(), l, nil, nil, nil)
	e.budgets.waived = l.Running.Waivable
	for _, pod := range victims {
		if e.budgets.allowance(pod) <= 0 {
			return fmt.Errorf("pod %v may not be evicted: %s", pod.Key, e.budgets.Refusal(pod.Object))
		}
		if l.Running.Protects(pod) {
			return fmt.Errorf("pod %v has opted out of preemption", pod.Key)
		}
		e.evict([]*cluster.Pod{pod}, nil)
	}
	for _, pod := range victims {
		if g := e.gangOf(pod); g != nil && e.short(g, nil) {
			for _, member := range g.Bound {
				if !l.Evicted(member) {
					return fmt.Errorf("evicting pod %v would leave %v short", pod.Key, *pod.Gang)
				}
			}
		}
	}
	return nil
}
