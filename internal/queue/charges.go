package queue

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// This file adds to what pods request what they get through other objects, such as resource claims.

// sharers are the members of a gang that use one object.
type sharers struct {
	object model.Key
	gang   gang.Key
}

// startsWhole reports whether all of a gang's pending members start or none does, so that it is
// enough to charge one of them for what they share.
func (s *survey) startsWhole(key gang.Key) bool {
	whole, known := s.whole[key]
	if !known {
		g, _ := s.state.Gang(key)
		whole = g != nil && len(g.Parts) == 0 && g.Need >= len(g.Candidates)
		s.whole[key] = whole
	}
	return whole
}

// charge notes what the one pod of a ticket is charged. That pod is nil if it is bound.
func (s *survey) charge(m *member, ticket *cluster.Ticket, pending *cluster.Pod) {
	total := map[v1.ResourceName]int64{}
	for _, charge := range s.state.Charges(ticket.Sample) {
		if !charge.Made {
			if pending == nil || pending.Shape == nil || pending.Hold() != nil {
				continue
			}
			key := sharers{charge.Object, ticket.Gang}
			if s.charged[key] {
				continue
			}
			s.charged[key] = ticket.InGang && s.startsWhole(ticket.Gang)
		}
		for name, amount := range charge.Amounts {
			total[name] += amount
		}
	}
	var key []byte
	for _, name := range slices.Sorted(maps.Keys(total)) {
		m.charges = append(m.charges, affinity.Request{Name: name, Amount: total[name]})
		key = model.AppendInt(model.AppendText(key, string(name)), total[name])
	}
	m.chargesKey = string(key)
}
