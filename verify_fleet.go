package flowsched

import (
	"errors"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/verify"
)

// VerifyFleet is [Verify] for an answer about nodes, whoever made it. It makes each new node and
// its DaemonSets' pods from the catalog, and checks each step on the cluster that the earlier ones
// leave. It also checks that the options allow every purchase and every move, that no pod is lost
// and no new node is empty, and that the nodes, placements, moves and costs are those of the steps.
//
// Of the config it reads only the Selectors, and it does not ask whether a cheaper answer exists.
// Beside the rules of Verify, a violation may be of
// UnknownTemplate, TemplateLimit, EmptyNode, CannotLeave, PodLost, TooManyMoves or WrongSummary.
func VerifyFleet(snapshot *Snapshot, config Config, options FleetOptions, plan *FleetPlan) error {
	found, _, err := replayFleet(snapshot, config, options, plan)
	if err != nil {
		return err
	}
	return newVerifyError(found)
}

func replayFleet(snapshot *Snapshot, config Config, options FleetOptions, plan *FleetPlan) ([]verify.Violation, *model.Snapshot, error) {
	if snapshot == nil || plan == nil {
		return nil, nil, errors.New("the snapshot or the plan to verify is nil")
	}
	return verify.ReplayFleet((*model.Snapshot)(snapshot), verify.Fleet{
		Catalog:  each(options.Catalog, func(t NodeTemplate) verify.Template { return verify.Template(t) }),
		MaxMoves: options.MaxMoves, Bare: options.MoveBare, LocalStorage: options.MoveLocalStorage, Marked: options.MoveMarked, Selectors: config.Selectors,
		Steps: each(plan.Steps, stepToVerify), Moves: plan.Moves, Before: plan.CostBefore, After: plan.CostAfter,
		Summary: stepToVerify(FleetStep{Added: plan.Nodes, Removed: plan.Removed, Placements: plan.Placements}),
	})
}

func stepToVerify(s FleetStep) verify.Step {
	return verify.Step{
		Added: each(s.Added, func(n NewNode) verify.Purchase {
			return verify.Purchase{Name: n.Name, Template: n.Template, Price: n.Price}
		}),
		Evictions: each(s.Evictions, func(m Move) model.Eviction { return model.Eviction{Ref: model.Ref(m.PodRef), Node: m.From} }),
		Cordoned:  s.Cordoned, Removed: s.Removed, Placements: each(s.Placements, Placement.step),
	}
}
