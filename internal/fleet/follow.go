package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/improve/repair"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
)

// This file turns where a sketch wants pods into placements that are valid, in order.

// wishes are the nodes that some pods should go to.
type wishes map[model.Key]string

func wishesOf(placements []model.Placement) wishes {
	to := make(wishes, len(placements))
	for _, p := range placements {
		to[p.Key()] = p.Node
	}
	return to
}

type wish struct {
	*problem.Pod
	node  int32
	round int32 // in which it is due, if a spread is filled evenly
	rank  int32 // whose seat it has on the ledger
}

// seating is a ledger with the wishes that have come true.
type seating struct {
	*ledger.Ledger
	granted []wish
}

// follow places on a ledger those pods of a batch that fit the nodes that they wish for. A gang
// gets all its wishes or none. It is not cancelled, as it takes no longer than reading its input.
func (w *world) follow(batch engine.Batch, to wishes) *seating {
	p, _ := w.Compile(context.WithoutCancel(w.ctx), batch) // only a context can make it fail
	s := &seating{Ledger: ledger.New(p)}
	all := s.sorted(to)
	for len(p.Gangs) > 0 {
		var failed map[*problem.Gang]bool
		met := s.Try(func() bool {
			failed = s.brokenGangs(s.grant(slices.Clone(all)))
			return len(failed) == 0
		})
		if met {
			return s
		}
		all, s.granted = slices.DeleteFunc(all, func(x wish) bool { return failed[x.Class.Gang] }), nil
	}
	s.grant(all)
	return s
}

// sorted lists the wishes so that most can be granted at the first try.
func (s *seating) sorted(to wishes) []wish {
	type place struct{ counter, domain int32 }
	all, earlier := make([]wish, 0, len(to)), map[place]int32{}
	for rank := range s.Pods {
		x := wish{Pod: &s.Pods[rank]}
		if x.node = s.Find(to[x.Key]); x.node < 0 || x.Hold != nil {
			continue
		}
		if i := slices.IndexFunc(x.Class.Rules, func(r problem.Rule) bool { return r.Kind == problem.Even }); i >= 0 {
			at := place{x.Class.Rules[i].Counter, x.Class.Rules[i].Domain[x.node]}
			x.round = s.Tally(at.counter).Get(at.domain) + earlier[at]
			earlier[at]++
		}
		all = append(all, x)
	}
	if len(earlier) > 0 {
		slices.SortStableFunc(all, func(a, b wish) int { return cmp.Compare(a.round, b.round) })
	}
	return all
}

// grant goes round the wishes until no more fit, and returns the others.
func (s *seating) grant(all []wish) []wish {
	for before := -1; len(all) != before; {
		before = len(all)
		all = slices.DeleteFunc(all, func(x wish) bool {
			if !s.Fits(x.Class, x.node) {
				return false
			}
			x.rank = s.Next(x.Class)
			s.Place(x.Class, x.node)
			s.granted = append(s.granted, x)
			return true
		})
	}
	return all
}

// brokenGangs returns the gangs that have been granted something, and must be left to the engine.
func (s *seating) brokenGangs(refused []wish) map[*problem.Gang]bool {
	members, broken := map[*problem.Gang][]gang.Member{}, map[*problem.Gang]bool{}
	for _, x := range s.granted {
		if g := x.Class.Gang; g != nil {
			members[g] = append(members[g], gang.Member{Pod: x.Object, Task: gang.TaskOf(x.Object)})
		}
	}
	for _, x := range refused {
		if members[x.Class.Gang] != nil {
			broken[x.Class.Gang] = true
		}
	}
	for g, placed := range members {
		if !g.Admits(placed) || len(g.Reserve) > 0 {
			broken[g] = true
		}
	}
	return broken
}

func (s *seating) placement(pod *problem.Pod, rank int32) model.Placement {
	p := model.Placement{Ref: pod.Ref(), Node: s.Nodes[s.Node(rank)].Name, Bindings: s.Bindings(pod.Pod, rank)}
	if g := pod.Class.Gang; g != nil {
		p.Gang = g.Key.Name
	}
	return p
}

// placements returns the granted wishes.
func (s *seating) placements() []model.Placement {
	all := make([]model.Placement, len(s.granted))
	for i, x := range s.granted {
		all[i] = s.placement(x.Pod, x.rank)
	}
	return all
}

// settled starts what other gangs it can, and gives each waiting pod the room that it has a claim
// on, as a plan would. It returns the placements, in which the first pods of a class have its seats.
func (s *seating) settled(ctx context.Context) []model.Placement {
	classes := slices.DeleteFunc(slices.Clone(s.Classes), func(c *problem.Class) bool { return len(c.Pods) == 0 })
	if slices.ContainsFunc(classes, func(c *problem.Class) bool { return s.Left(c) > 0 }) {
		d := repair.Draft{Index: room.New(s.Ledger), Ctx: ctx, Groups: s.Group(context.WithoutCancel(ctx), classes), Want: make([]int32, len(s.Classes))}
		d.Mix = pack.NewMix(s.Ledger, classes, len(s.Gangs) > 0)
		d.Picker = pack.NewPicker(ctx, d.Index, d.Groups, d.Mix, pack.Tight)
		d.Placer = joint.NewPlacer(ctx, s.Ledger, d.Groups, d.Mix, d.Picker)
		for _, g := range s.Gangs {
			if len(g.Reserve) == 0 && !slices.ContainsFunc(g.Classes, func(c *problem.Class) bool { return s.Placed(c) > 0 }) {
				d.Placer.Place(joint.ForGang(s.Problem, g))
			}
		}
		for _, c := range classes {
			if c.Gang == nil {
				d.Want[c.ID] = int32(len(c.Pods))
			} else {
				s.Pin(c)
			}
		}
		d.Settle(classes)
	}
	order := s.Order()
	all := make([]model.Placement, len(order))
	for i, rank := range order {
		all[i] = s.placement(&s.Pods[rank], rank)
	}
	return all
}

// bind has the engine check and assume some placements of a batch, and then plan the other pods.
func (w *world) bind(batch engine.Batch, placements []model.Placement) (*engine.Plan, error) {
	if err := w.assume(placements); err != nil {
		return nil, err
	}
	batch.Pods = slices.DeleteFunc(w.current(batch.Pods), func(pod *cluster.Pod) bool { return pod.Phase == cluster.Bound })
	if len(batch.Pods) == 0 {
		return &engine.Plan{Placements: placements}, nil
	}
	plan, err := w.PlanBatch(w.ctx, batch)
	if plan == nil {
		return nil, err
	}
	err = w.assume(plan.Placements)
	plan.Placements = append(placements, plan.Placements...)
	return plan, err
}

func (w *world) assume(placements []model.Placement) error {
	if len(placements) == 0 {
		return nil
	}
	if err := w.Assume(&engine.Plan{Placements: placements}); err != nil {
		return fmt.Errorf("internal error: %s", err.Error()) // which is not the caller's stale plan
	}
	return nil
}
