package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/fleet/sketch"
	"github.com/flowsched/flowsched/internal/model"
)

const (
	// maxPasses bounds the sketches of one call. The clusters of BenchmarkFleet need under twenty.
	maxPasses = 64
	// maxChanges is about how many changes one pass is carried out in. Each costs the engine a
	// look at every node, so a large cluster loses several nodes at a time.
	maxChanges = 32
	// Once the limit has been in the way, the moves that are left get another pass only if they are
	// more than one in so many.
	worthAnotherPass = 10
)

// consolidation is the search for a cheaper fleet.
type consolidation struct {
	*world
	start   *world   // before any step
	changes []change // that have been carried out, each wishing for what it got
	// refuted holds the sets of nodes that the engine has not let go since the last change.
	refuted map[string]bool

	// As of the last pass:
	failures int  // the changes that the engine refused
	limited  bool // by the moves that were left, or by its steps
	kept     []Kept
	pending  []engine.Pending
}

// Consolidate removes and replaces nodes while that saves something. Its last pass finds nothing,
// and is the first pass of a call on the result.
func Consolidate(ctx context.Context, e *engine.Engine, options Options) (*Plan, error) {
	w, err := begin(ctx, e, options)
	if err != nil {
		return nil, err
	}
	c := &consolidation{world: w, start: w, refuted: map[string]bool{}}
	err = c.startAll()
	again := true
	for pass := 0; again && err == nil && pass < maxPasses && ctx.Err() == nil; pass++ {
		again, err = c.advance()
	}
	if err != nil {
		return nil, err
	}
	plan, err := c.answer(c.pending)
	plan.Kept, plan.Limited = c.kept, c.limited || again && err == nil
	return plan, err
}

// advance makes one pass, and tidies up after it. It reports whether another is needed.
func (c *consolidation) advance() (again bool, _ error) {
	proposed, err := c.pass()
	if err != nil {
		return false, err
	}
	passed := c.world
	if !proposed || c.limited {
		err = c.shorten()
	}
	if err == nil { // a new node may have room for a pod that was waiting
		err = c.startAll()
	}
	again = proposed || c.world != passed
	if c.limited {
		again = again && (c.failures > 0 || c.MaxMoves-c.moves() > c.MaxMoves/worthAnotherPass)
	}
	return again, err
}

// startAll places the pending pods that fit.
func (c *consolidation) startAll() (err error) {
	w := c.fork()
	var placed []model.Placement
	placed, c.pending, err = w.startWaiting(nil)
	if len(placed) > 0 {
		started := change{to: wishesOf(placed)}
		for _, p := range placed {
			started.start = append(started.start, c.State().Pod(p.Key()))
		}
		c.world, c.changes = w, append(c.changes, started)
	}
	return err
}

// pass carries out what one sketch proposes, and reports whether that was anything.
func (c *consolidation) pass() (proposed bool, _ error) {
	c.limited, c.failures = false, 0
	s, prices := c.surveyRemovable()
	if s == nil {
		return false, nil
	}
	refuted := func(bins []int32) bool { return len(c.refuted) > 0 && c.refuted[s.key(bins)] }
	actions, limited := s.Consolidate(s.homes(), prices, c.MaxMoves-c.moves(), refuted)
	c.limited = limited
	names, before := s.newNames(), len(c.changes)
	changes := make([]change, len(actions))
	for i, action := range actions {
		changes[i] = names.change(action)
	}
	for batch := range slices.Chunk(changes, 1+len(changes)/maxChanges) {
		if err := c.tryAll(batch); err != nil {
			return false, err
		}
	}
	if len(c.changes) > before {
		clear(c.refuted)
	} else {
		for _, action := range actions {
			c.refuted[s.key(action.Close)] = true
		}
	}
	return len(actions) > 0, nil
}

func (s *survey) key(bins []int32) string { return fmt.Sprint(slices.Sorted(slices.Values(bins))) }

// homes returns the node of each surveyed pod that is running.
func (s *survey) homes() (seats []sketch.Seat) {
	for _, rank := range s.pods {
		if pod := s.world.State().Pod(s.Pods[rank].Key); pod.Phase == cluster.Bound {
			seats = append(seats, sketch.Seat{Pod: rank, Bin: s.Find(pod.Node)})
		}
	}
	return seats
}

// surveyRemovable surveys the pods of the nodes that may go, and returns those nodes' prices by
// site. It returns nil if there are none, or if the context has ended.
func (c *consolidation) surveyRemovable() (*survey, map[int32]float64) {
	movers := c.newMovers()
	for {
		var pods []*cluster.Pod
		var removable []string
		c.kept = nil
		for _, node := range c.State().Table().Nodes {
			leaving := c.leaving(node.Name)
			if why := movers.keeps(node, leaving); why != "" {
				c.kept = append(c.kept, Kept{node.Name, why})
			} else {
				pods, removable = append(pods, leaving...), append(removable, node.Name)
			}
		}
		if len(removable) == 0 {
			return nil, nil
		}
		s := c.survey(pods)
		if s == nil {
			return nil, nil
		}
		if !movers.noteHolds(s) {
			prices := map[int32]float64{}
			for _, name := range removable {
				prices[s.Find(name)], _ = c.price(name)
			}
			return s, prices
		}
	}
}

func (n *names) change(action sketch.Action) change {
	c := change{buy: n.buy(action.Buy), to: wishes{}}
	for _, bin := range action.Close {
		c.close = append(c.close, n.of(bin))
	}
	for _, seat := range action.Moves {
		pod := n.Pods[seat.Pod].Pod
		c.move, c.to[pod.Key] = append(c.move, pod), n.of(seat.Bin)
	}
	return c
}

// merge makes one change of several. A pod goes straight to its last node, and a node that one of
// them buys and another removes is left out.
func merge(changes []change) change {
	all, listed := change{to: wishes{}}, map[model.Key]bool{}
	add := func(to, pods []*cluster.Pod) []*cluster.Pod {
		for _, pod := range pods {
			if !listed[pod.Key] {
				listed[pod.Key], to = true, append(to, pod)
			}
		}
		return to
	}
	for _, c := range changes {
		for _, name := range c.close {
			if i := slices.IndexFunc(all.buy, func(n *Node) bool { return n.Name == name }); i >= 0 {
				all.buy = slices.Delete(all.buy, i, i+1)
			} else {
				all.close = append(all.close, name)
			}
		}
		all.buy, all.move, all.start = append(all.buy, c.buy...), add(all.move, c.move), add(all.start, c.start)
		maps.Copy(all.to, c.to)
	}
	return all
}

// tryAll tries some changes as one, and if that fails, each half of them.
func (c *consolidation) tryAll(changes []change) error {
	done, err := c.try(merge(changes))
	switch half := len(changes) / 2; {
	case done || err != nil:
		return err
	case half == 0:
		c.failures++
		return nil
	default:
		return errors.Join(c.tryAll(changes[:half]), c.tryAll(changes[half:]))
	}
}

// try carries a change out if all of it can be, within the limit on moves, and reports whether it has.
func (c *consolidation) try(next change) (bool, error) {
	if c.ctx.Err() != nil {
		return false, nil
	}
	// The engine may have put other pods on these nodes than the sketch did.
	order, listed := map[model.Key]int{}, next.move
	for i, pod := range slices.Backward(listed) {
		order[pod.Key] = i - len(listed)
	}
	next.move = nil
	for _, name := range next.close {
		next.move = append(next.move, c.leaving(name)...)
	}
	slices.SortStableFunc(next.move, func(a, b *cluster.Pod) int { return order[a.Key] - order[b.Key] })
	if slices.ContainsFunc(next.move, c.newMovers().stays) {
		return false, nil
	}
	after, failed, err := c.carryOut(next)
	if err != nil || len(failed) > 0 || after.moves() > c.MaxMoves {
		return false, err
	}
	used := slices.DeleteFunc(slices.Clone(next.buy), func(n *Node) bool { return len(after.leaving(n.Name)) == 0 })
	if len(used) < len(next.buy) {
		next.buy, next.to = used, wishesOf(after.lastPlacements())
		return c.try(next)
	}
	next.to = wishes{}
	for _, step := range after.steps[len(c.steps):] {
		maps.Copy(next.to, wishesOf(step.Placements))
	}
	c.world, c.changes = after, append(c.changes, next)
	return true, nil
}
