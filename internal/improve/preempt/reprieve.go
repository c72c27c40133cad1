package preempt

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
)

// This file says which placements rest on a running pod's staying, or on its leaving.

// supports reports whether some placement may rest on a running pod: as a partner, as part of a
// spread, or by sharing something that a rule with state has given it.
func (e *Evictor) supports(o ledger.Occupant) bool {
	ordering := func(id int32) bool { return e.Counters[id].Ordering && e.isRead(id) }
	stateful := func(rank int32) bool { return e.Pods[rank].Class.Stateful() }
	return slices.ContainsFunc(o.Adds, ordering) ||
		o.Pod.Rules != 0 && (o.Node >= 0 && slices.ContainsFunc(e.On(o.Node), stateful) || slices.ContainsFunc(e.spanning, e.hasPlaced))
}

// isRead reports whether a hard rule of a placed pod reads the counter.
func (e *Evictor) isRead(counter int32) bool {
	return slices.ContainsFunc(e.Counters[counter].Readers, e.hasPlaced)
}

func (e *Evictor) hasPlaced(c *problem.Class) bool { return e.Placed(c) > 0 }

// bearsLoss reports whether the placements still stand now that some pods have left.
func (e *Evictor) bearsLoss(pods []ledger.Occupant) bool {
	return !slices.ContainsFunc(pods, e.supports) || e.stand(pods)
}

// stand reports whether those placements still fit in their turns that some running pods bear on.
func (e *Evictor) stand(pods []ledger.Occupant) bool {
	var ranks []int32
	stateful := false
	for _, o := range pods {
		for _, id := range o.Adds {
			if e.Counters[id].Ordering {
				ranks = e.AppendPlaced(ranks, e.Counters[id].Readers)
			}
		}
		if o.Node >= 0 && (o.Pod.Rules != 0 || len(e.NomineesOn(o.Node)) > 0) {
			ranks = append(ranks, e.On(o.Node)...)
		}
		stateful = stateful || o.Pod.Rules != 0
	}
	remote := func(rank int32) bool { return isRemote(e.Pods[rank].Class) }
	if stateful && slices.ContainsFunc(e.remote, e.hasPlaced) || slices.ContainsFunc(ranks, remote) {
		return e.Replay(context.Background(), e.Order()) < 0
	}
	return e.Stands(ranks)
}

func isRemote(c *problem.Class) bool { return c.Has(func(t *rule.Traits) bool { return !t.Local }) }

// Reprieve takes back those of some evictions that the placements can do without: the most
// important pods first, and a gang's together. It reports whether there were any.
func (e *Evictor) Reprieve(victims []*cluster.Pod) (spared bool) {
	tried := map[*problem.RunningGang]bool{}
	for _, victim := range e.occupants(victims) {
		g := e.gangOf(victim.Pod)
		if !e.Evicted(victim.Pod) || tried[g] || e.ctx.Err() != nil {
			continue
		}
		unit := []ledger.Occupant{victim}
		if g != nil && e.short(g, nil) {
			tried[g] = true
			unit = slices.DeleteFunc(e.occupants(g.Bound), func(o ledger.Occupant) bool { return !e.Evicted(o.Pod) })
		}
		spared = e.Try(func() bool {
			e.Restore(unit)
			return e.tolerated(unit)
		}) || spared
	}
	return spared
}

// tolerated reports whether the placements still stand now that the pods are back.
func (e *Evictor) tolerated(pods []ledger.Occupant) bool {
	for _, o := range pods {
		if !e.Account.Tolerates(o.Pod) {
			return false
		}
		if o.Node < 0 {
			continue
		}
		for _, rank := range e.On(o.Node) {
			if slices.ContainsFunc(e.Pods[rank].Class.Asks, func(ask problem.Ask) bool { return e.Room(o.Node)[ask.Resource] < 0 }) {
				return false
			}
		}
		if slices.ContainsFunc(o.Adds, func(counter int32) bool { return e.repels(o, counter) }) {
			return false
		}
	}
	return e.stand(pods)
}

// repels reports whether a placed pod must be apart from a running one, by one of the counters that count that.
func (e *Evictor) repels(o ledger.Occupant, id int32) bool {
	counter := e.Counters[id]
	if counter.DomainOf(o.Node) < 0 || len(counter.Readers) == 0 {
		return false
	}
	apart := func(r problem.Rule) bool { return r.Kind == problem.Apart && r.Counter == id && r.Counts(o.Adds) }
	return slices.ContainsFunc(counter.Members(counter.DomainOf(o.Node)), func(node int32) bool {
		return slices.ContainsFunc(e.On(node), func(rank int32) bool { return slices.ContainsFunc(e.Pods[rank].Class.Rules, apart) })
	})
}
