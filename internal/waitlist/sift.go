package waitlist

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
)

// Sifting sorts the pods of a screened problem into those to park and the rest.
type Sifting struct {
	list  *List
	state *cluster.State
	index *room.Index

	hopeless []bool // by rank
	// Hopeless counts the pods that are held or fit no node, and that mean nothing to the others.
	Hopeless int
	lots     []*lot
	kept     []*lot // which stay in the plan, as it bears on their explanations
}

// lot is a cohort in the making.
type lot struct {
	cohort
	lotKey
	ranks    []int32
	watchful bool
}

type lotKey struct {
	class    *problem.Class
	hold     model.Hold
	ownHold  bool // which only the pod's own event lifts
	concerns rule.Set
}

// Sift starts on a problem of the active pods, with an empty ledger.
func (l *List) Sift(state *cluster.State, x *room.Index, infeasible []bool) *Sifting {
	s := &Sifting{list: l, state: state, index: x, hopeless: make([]bool, len(x.Pods))}
	for rank := range x.Pods {
		if pod := &x.Pods[rank]; (pod.Hold != nil || infeasible[pod.Class.ID] && standing(x, pod.Class)) && l.mayPark(state, pod.Pod) {
			s.hopeless[rank] = true
			s.Hopeless++
		}
	}
	return s
}

// standing reports whether a class's explanation can be kept up to date. The state does not say what
// is left of a rule's counts, and no cohort is woken when a pending pod that shares its grants leaves.
func standing(x *room.Index, c *problem.Class) bool {
	return !c.Stateful() || !x.AsksCount(c) && !c.Has(func(t *rule.Traits) bool { return t.Spanning })
}

// Rest returns the pods that stay in the plan. It is the last call that reads the state.
func (s *Sifting) Rest(ctx context.Context) (rest []*cluster.Pod) {
	pods, lots := s.index.Pods, map[lotKey]*lot{}
	var hopeful []*cluster.Pod // one of each likeness
	seen, named := map[likeness]bool{}, map[model.Key]bool{}
	for rank := range pods {
		pod := &pods[rank]
		if s.hopeless[rank] {
			s.enlist(lots, int32(rank))
			continue
		}
		rest = append(rest, pod.Pod)
		if !counts(pod.Pod) {
			continue
		}
		if !seen[likenessOf(pod.Pod)] {
			seen[likenessOf(pod.Pod)], hopeful = true, append(hopeful, pod.Pod)
		}
		names, _ := s.state.Shared(pod.Pod)
		for _, name := range names {
			named[name] = true
		}
	}
	s.lots = slices.DeleteFunc(s.lots, func(lot *lot) bool {
		felt := func(pod *cluster.Pod) bool { return lot.feels(s.state, pod) }
		if ctx.Err() != nil || !s.watch(lot) || !slices.ContainsFunc(hopeful, felt) && !slices.ContainsFunc(lot.names, func(name model.Key) bool { return named[name] }) {
			return false
		}
		s.kept = append(s.kept, lot)
		for _, rank := range lot.ranks {
			rest = append(rest, pods[rank].Pod)
		}
		return true
	})
	return rest
}

// Kept returns those of the rest that are hopeless. The sifting may be nil.
func (s *Sifting) Kept() map[*cluster.Pod]bool {
	if s == nil || len(s.kept) == 0 {
		return nil
	}
	kept := map[*cluster.Pod]bool{}
	for _, lot := range s.kept {
		for _, rank := range lot.ranks {
			kept[s.index.Pods[rank].Pod] = true
		}
	}
	return kept
}

func (s *Sifting) enlist(lots map[lotKey]*lot, rank int32) {
	pod := &s.index.Pods[rank]
	key := lotKey{class: pod.Class, concerns: pod.Rules}
	if pod.Hold != nil {
		key.hold = *pod.Hold
	}
	if pod.Pod.Hold() != nil {
		key.concerns, key.ownHold = 0, true
	}
	if lots[key] == nil {
		lots[key] = &lot{lotKey: key}
		s.lots = append(s.lots, lots[key])
	}
	lots[key].ranks = append(lots[key].ranks, rank)
}

// watch makes a lot watchful unless only room can help it, and reports whether it is.
func (s *Sifting) watch(lot *lot) bool {
	c := lot.class
	lot.readsObjects = lot.concerns != 0 || c == nil && !lot.ownHold
	lot.watchful = lot.readsObjects
	for i := 0; i < len(lot.ranks) && lot.concerns != 0; i++ {
		names, rules := s.state.Shared(s.index.Pods[lot.ranks[i]].Pod)
		lot.names, lot.rules = append(lot.names, names...), rules
	}
	if c == nil {
		return lot.watchful
	}
	// What other pods do on a node matters only if that has room.
	roomy := (len(c.Rules) > 0 || lot.concerns != 0) && s.hasRoom(c)
	if roomy {
		lot.rules = lot.concerns
	}
	// Ports are tested before room, and a lack of pods to join is told whatever the room.
	lot.watchful = lot.watchful || len(c.Shape.Ports)+len(c.Shape.Affinity) > 0 || roomy
	seen := map[cluster.Labelling]bool{}
	for i := 0; i < len(lot.ranks) && lot.watchful; i++ {
		if pod := s.index.Pods[lot.ranks[i]].Pod; !seen[pod.Labelling] {
			seen[pod.Labelling], lot.shape, lot.samples = true, pod.Shape, append(lot.samples, pod)
		}
	}
	return lot.watchful
}

func (s *Sifting) hasRoom(c *problem.Class) bool {
	var query room.Query
	query.Ask(s.index.Sieve(), c.Asks)
	for range query.Among(c.Nodes.Allowed, 0) {
		return true
	}
	return false
}

// Park parks all but the rest. The ledger's room must be as it was. If the context ends, no pod is parked.
func (s *Sifting) Park(ctx context.Context, rest []*cluster.Pod) error {
	l := s.list
	standings := map[cohortKey]bool{}
	for _, lot := range s.lots {
		if err := ctx.Err(); err != nil {
			return err
		}
		lot.keys = s.keysOf(lot)
		switch {
		case lot.class == nil:
			lot.why = &Why{lot.hold.Reason, &explain.Explanation{Message: lot.hold.Message}}
		case lot.watchful || l.byKey[lot.keys[0]] == nil && !standings[lot.keys[0]]:
			lot.standing = explain.NewStanding(s.index, lot.class, &l.rooms)
			lot.why = &Why{model.CannotFit, lot.standing.Explanation()}
			if !lot.watchful {
				standings[lot.keys[0]] = true
			}
		}
	}
	if l.active == nil && len(s.lots) > 0 {
		l.active, l.parked, l.byKey, l.shapes = map[*cluster.Pod]struct{}{}, map[*cluster.Pod]*cohort{}, map[cohortKey]*cohort{}, map[string]int{}
		for _, pod := range rest {
			if pod.Phase == cluster.Pending {
				l.active[pod] = struct{}{}
			}
		}
	}
	for _, lot := range s.lots {
		c := l.cohortFor(lot)
		for _, rank := range lot.ranks {
			l.join(c, s.index.Pods[rank].Pod)
		}
	}
	return nil
}

func (s *Sifting) keysOf(lot *lot) (keys []cohortKey) {
	switch {
	case lot.readsObjects:
	case lot.class == nil:
		keys = append(keys, cohortKey{hold: lot.hold})
	case !lot.watchful:
		keys = append(keys, cohortKey{shape: s.index.Pods[lot.ranks[0]].Shape.Key})
	default:
		for _, pod := range lot.samples {
			keys = append(keys, cohortKey{shape: pod.Shape.Key, labelling: pod.Labelling})
		}
	}
	return keys
}

func (l *List) cohortFor(lot *lot) *cohort {
	if !lot.watchful && l.byKey[lot.keys[0]] != nil {
		return l.byKey[lot.keys[0]]
	}
	c := new(lot.cohort)
	c.pods = make(map[*cluster.Pod]struct{}, len(lot.ranks))
	for _, key := range c.keys {
		l.byKey[key] = c
	}
	for _, name := range c.names {
		l.byName.Add(name, c)
	}
	if c.standing != nil {
		l.standing = append(l.standing, c)
	}
	if lot.watchful {
		l.watchful = append(l.watchful, c)
	}
	return c
}
