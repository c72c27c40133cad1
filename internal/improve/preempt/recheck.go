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
	for _, pod := range victims {
		if refusal := l.Budgets.Refusal(pod.Object); refusal != "" && !l.Running.Waivable {
			return fmt.Errorf("pod %v may not be evicted: %s", pod.Key, refusal)
		}
		if l.Running.Protects(pod) {
			return fmt.Errorf("pod %v has opted out of preemption", pod.Key)
		}
		l.Remove([]ledger.Occupant{l.Resident(pod)}, nil)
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
