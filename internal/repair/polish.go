package repair

import (
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// Polish lifts each class and places it again with the picker, which brings a tightly
// packed plan back towards the policy and the preferences. The same pods stay placed.
func (b *Bench) Polish(classes []*problem.Class) {
	l := b.Ledger
	for _, c := range classes {
		pods := l.Placed(c)
		if pods == 0 || !c.Liftable || b.Ctx.Err() != nil {
			continue
		}
		mark := l.Begin()
		stages := b.lift(c)
		if l.End(mark, b.Picker.Fill(c, pods, nil, ledger.Repair) == pods) {
			l.Credit(c, stages)
		}
	}
}
