package preempt

import (
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/labels"
)

// This file remembers the running pods that placements have turned out to rest on, so that others on their
// nodes are chosen in their stead. See BenchmarkAwkward/evicting_from_spreads.

// pillars are the domains in which the pods that one counter counts cannot be spared.
type pillars struct {
	domains []int32
	asOf    ledger.History
}

// isPillar reports whether the placements are known not to bear the loss of a running pod.
func (e *Evictor) isPillar(o ledger.Occupant) bool {
	for i := 0; i < len(o.Adds) && e.pillars != nil; i++ {
		id := o.Adds[i]
		if p := &e.pillars[id]; slices.Contains(p.domains, e.Counters[id].Domain[o.Node]) && p.asOf == e.History(id) {
			return true
		}
	}
	return false
}

// findPillars tries the loss of each of some victims that could not go together, and reports whether it has learned anything.
func (e *Evictor) findPillars(victims []ledger.Occupant) (learned bool) {
	for i, o := range victims {
		if o.Node < 0 || o.Pod.Rules != 0 || len(e.NomineesOn(o.Node)) > 0 || e.isPillar(o) {
			continue
		}
		read := slices.DeleteFunc(slices.Clone(o.Adds), func(id int32) bool { return !e.Counters[id].Ordering || !e.isRead(id) })
		borne := len(read) == 0 || e.Probe(func() bool {
			e.Remove(victims[i:i+1], nil)
			return e.stand(victims[i : i+1])
		})
		if borne {
			continue
		}
		// With several counters, the narrowest domain is the safest to blame.
		id := slices.MaxFunc(read, func(a, b int32) int { return e.Counters[a].Domains - e.Counters[b].Domains })
		if e.pillars == nil {
			e.pillars, e.propped = make([]pillars, len(e.Counters)), labels.NewBitset(len(e.Nodes))
		}
		p := &e.pillars[id]
		if now := e.History(id); p.asOf != now {
			p.domains, p.asOf = p.domains[:0], now
		}
		p.domains, learned = append(p.domains, e.Counters[id].Domain[o.Node]), true
	}
	return learned
}
