package flowsched

import (
	"errors"
	"fmt"
	"strings"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/verify"
)

// Verify checks that a plan, whoever made it, can be carried out on the snapshot.
// It removes the evictions, then tests each placement in turn against
// kube-scheduler's default filters, the room kept for nominated pods, and bandwidth.
// It also checks gangs' minimums and required topology, and that evictions stay
// within disruption budgets and leave no running gang short. Where there are queues, it
// checks that they take the pods and stay within their limits. And no pod may take a node that
// the plan itself reserves for an earlier one.
//
// A plan need not mention every pending pod, nor fill in UIDs, [Placement.Claims] or [Placement.Devices].
// Verify does not ask whether more pods could have been placed, and knows nothing
// of hooks. It shares no rule with the scheduler, and takes seconds on the largest
// clusters.
//
// A plan that breaks rules gives a [*VerifyError]. Any other error is about the arguments.
func Verify(snapshot *Snapshot, plan *Plan) error { return VerifyWith(snapshot, plan, nil) }

// VerifyWith is [Verify] for clusters whose devices are picked by selectors. It takes what [Config.Selectors] does.
func VerifyWith(snapshot *Snapshot, plan *Plan, selectors affinity.SelectorCompiler) error {
	outcome, err := replayPlan(snapshot, plan, selectors)
	if err != nil {
		return err
	}
	return newVerifyError(outcome.Violations)
}

// VerifyError lists every rule that a plan breaks.
type VerifyError struct {
	Violations []Violation
}

// Violation is one broken rule.
type Violation struct {
	Pod  PodRef `json:"pod"`
	Node string `json:"node,omitempty"`
	// Rule is the text of a [Cause], or of the [Reason] for which the pod had to stay
	// pending, or one of UnknownPod, UnknownNode, ListedTwice, GangMinimum,
	// GangEviction, DisruptionBudget, MirrorPod and Queue.
	Rule string `json:"rule"`
	// Message is for people, and its wording may change between releases.
	Message string `json:"message"`
}

// String names the pod, the node and the rule.
func (v Violation) String() string {
	switch {
	case v.Pod.Name == "" && v.Node == "":
		return fmt.Sprintf("%s: %s", v.Rule, v.Message)
	case v.Pod.Name == "":
		return fmt.Sprintf("node %q: %s: %s", v.Node, v.Rule, v.Message)
	case v.Node == "":
		return fmt.Sprintf("pod %q: %s: %s", v.Pod, v.Rule, v.Message)
	}
	return fmt.Sprintf("pod %q on node %q: %s: %s", v.Pod, v.Node, v.Rule, v.Message)
}

// Error gives the first ten violations, one to a line.
func (e *VerifyError) Error() string {
	const most = 10
	lines := []string{"invalid plan:"}
	for _, v := range e.Violations[:min(most, len(e.Violations))] {
		lines = append(lines, v.String())
	}
	if more := len(e.Violations) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ")
}

func newVerifyError(found []verify.Violation) error {
	if len(found) == 0 {
		return nil
	}
	e := &VerifyError{}
	for _, v := range found {
		e.Violations = append(e.Violations, Violation{PodRef(v.Pod), v.Node, string(v.Rule), v.Message})
	}
	return e
}

func replayPlan(snapshot *Snapshot, plan *Plan, selectors affinity.SelectorCompiler) (*verify.Outcome, error) {
	if snapshot == nil || plan == nil {
		return nil, errors.New("the snapshot or the plan to verify is nil")
	}
	steps, pending := plan.steps(), each(plan.Pending, func(p Pending) model.Ref { return model.Ref(p.PodRef) })
	reservations := each(plan.Reservations, func(r ReservedRoom) model.Reservation {
		return model.Reservation{For: model.Ref(r.For), Nodes: r.Nodes, BackfillSeconds: r.BackfillSeconds, Queue: r.Queue}
	})
	return verify.Replay((*model.Snapshot)(snapshot), verify.Plan{Evictions: steps.Evictions, Placements: steps.Placements, Pending: pending, Reservations: reservations, Selectors: selectors})
}
