package room

import (
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// keptNeeds is for how many needs the refusals are remembered.
const keptNeeds = 256

// refusals remembers what the rules with state have said of some needs, while the ledger is as it was.
type refusals struct {
	byNeed map[problem.Need]*verdicts
	at     ledger.Cursor
}

type verdicts struct {
	asked   labels.Bitset
	refused []Refusal
}

// Refusal is the nodes that a rule with state turns a need down for in the same words.
type Refusal struct {
	model.Objection
	Nodes labels.Bitset
}

// Refusals returns those of a need, for a set of the nodes that its masks allow, and perhaps for others. They are read-only.
func (x *Index) Refusals(need problem.Need, nodes labels.Bitset) []Refusal {
	r := &x.refusals
	if r.byNeed == nil || r.at != x.Present() || len(r.byNeed) == keptNeeds {
		*r = refusals{map[problem.Need]*verdicts{}, x.Present()}
	}
	if r.byNeed[need] == nil {
		r.byNeed[need] = &verdicts{asked: labels.NewBitset(len(x.Nodes))}
	}
	v, unasked := r.byNeed[need], nodes.Clone()
	unasked.AndNot(v.asked)
	v.asked.Or(unasked)
	for node := range unasked.All() {
		objection := x.ObjectionTo(need, int32(node))
		if objection.Cause == "" {
			continue
		}
		i := slices.IndexFunc(v.refused, func(r Refusal) bool { return r.Objection == objection })
		if i < 0 {
			i, v.refused = len(v.refused), append(v.refused, Refusal{objection, labels.NewBitset(len(x.Nodes))})
		}
		v.refused[i].Nodes.Add(node)
	}
	return v.refused
}
