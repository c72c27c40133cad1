package joint

import (
	"math"
	"slices"
)

// walk places a gang part by part. It gives a part a domain, places the parts inside it,
// and goes on to the next; at a dead end it goes back to try another domain, or to do
// without the part. Once the budget of steps is spent, it no longer undoes a finished part.
//
// Within a part it keeps the first placement that it finds, so a walk can miss a solution
// that the exhaustive search then finds.
type walk struct {
	*placing
	progress
	within scope

	after    []int32 // by role: the pods of that role and the later ones
	quorums  []int32 // how many more parts each needs
	smallest []int32 // by quorum: the least that one of its parts needs
	promised int32   // the pods that the quorums still need, at least

	arrivals []int    // by stop, and for the end: how often the walk has got there with pods enough left
	choices  []choice // by stop
}

// choice is the domains that a part may take, best first, and the one that it has.
type choice struct {
	domains []domain
	at      int
}

// trySteps is what trying a domain costs beside the nodes' bitset: setting up the goal and
// the picker take about as long as looking at so many nodes. See BenchmarkGangParts.
const trySteps = 32

func (p *placing) walk(within scope) bool {
	w := &walk{
		placing: p, progress: p.newProgress(), within: slices.Clone(within), after: make([]int32, len(p.Roles)+1),
		quorums: slices.Clone(p.Quorums), smallest: slices.Repeat([]int32{math.MaxInt32}, len(p.Quorums)),
		arrivals: make([]int, len(p.stops)+1), choices: make([]choice, len(p.stops)),
	}
	for i, role := range slices.Backward(p.Roles) {
		w.after[i] = w.after[i+1] + p.ledger.Left(role.Class)
	}
	for i := range p.stops {
		if q := p.stops[i].Quorum; q >= 0 {
			w.smallest[q] = min(w.smallest[q], int32(p.stops[i].Need()))
		}
	}
	for q, parts := range w.quorums {
		w.promised += parts * w.smallest[q]
	}
	return w.from(0)
}

// from completes the goal with the stops from i on, or else changes nothing.
func (w *walk) from(i int) bool {
	if w.met() && w.promised == 0 {
		return true
	}
	if i == len(w.stops) || w.total > w.after[w.stops[i].from] || w.ctx.Err() != nil {
		return false
	}
	w.arrivals[i]++
	s, before := &w.stops[i], w.arrivals[w.stops[i].end]
	spent := func() bool { return w.steps < 0 && w.arrivals[s.end] > before }
	if w.wants(i) && w.enter(i, spent) {
		return true
	}
	// The rest of its run would fare no better.
	q := s.Quorum
	return !spent() && (q < 0 || w.quorums[q] <= s.laterPeers) && w.from(s.past)
}

// share returns how many more pods of a role the goal could use beyond those for quorums.
func (w *walk) share(role Role) int32 {
	return min(w.ledger.Left(role.Class), max(w.short[role.Task], 0)+max(w.total-max(w.owed, w.promised), 0))
}

func (w *walk) wants(i int) bool {
	s := &w.stops[i]
	if q := s.Quorum; !w.isLeaf(i) || q >= 0 && w.quorums[q] > 0 || w.total > w.after[s.to] {
		return true
	}
	return slices.ContainsFunc(w.Roles[s.from:s.to], func(role Role) bool { return w.share(role) > 0 })
}

// enter completes the goal with the part at stop i, trying its domains until spent says to stop.
func (w *walk) enter(i int, spent func() bool) bool {
	s := &w.stops[i]
	pods := max(w.total-w.after[s.to], 0) // that the later parts could not make up for
	if w.isLeaf(i) {
		pods = max(pods, int32(s.Need()), 1)
	}
	sub, outer := w.at(s, pods), slices.Clone(w.within[s.from:s.to])
	try := func(within scope) (done bool) {
		if spent() {
			return false
		}
		w.steps -= trySteps + len(w.ledger.Nodes)/64
		copy(w.within[s.from:], within)
		if w.isLeaf(i) {
			done = w.ledger.Try(func() bool { return w.fillLeaf(s, sub) })
		} else {
			done = w.from(i + 1)
		}
		copy(w.within[s.from:], outer)
		return done
	}
	if len(sub.Ties) != 1 || !sub.Ties[0].Required {
		w.steps -= len(sub.Ties) * w.surveySteps(outer)
		return sub.tie(sub.Ties, outer, try)
	}
	// A part of a run starts at the domain of the one before it. That spares a survey for
	// each, and the trial of every order of the same domains.
	c := &w.choices[i]
	if s.previous >= 0 {
		*c = w.choices[s.previous]
	} else {
		*c = choice{domains: w.domainsFor(i, sub, outer)}
	}
	for ; c.at < len(c.domains) && !spent() && w.ctx.Err() == nil; c.at++ {
		if c.domains[c.at].room >= pods && try(sub.narrow(outer, sub.Ties[0], c.domains[c.at:c.at+1])) {
			return true
		}
	}
	return false
}

// surveySteps returns about how many nodes a survey within the scope looks at.
func (w *walk) surveySteps(within scope) int {
	if within[0] == nil {
		return len(w.ledger.Nodes)
	}
	return within[0].Count()
}

// domainsFor returns the domains for the run that starts at stop i, or none if it is plain
// that they hold too few of its parts.
func (w *walk) domainsFor(i int, sub *placing, within scope) []domain {
	s, tie := &w.stops[i], sub.Ties[0]
	w.steps -= w.surveySteps(within)
	domains := slices.Clone(sub.survey(tie, within))
	if w.ledger.Tally(tie.Counter).Sum > 0 {
		domains = slices.DeleteFunc(domains, func(d domain) bool { return !d.settled })
	}
	if size := int64(s.Need()); len(sub.Roles) == 1 && size == int64(w.ledger.Left(sub.Roles[0].Class)) && size > 0 {
		most := int64(w.after[w.stops[s.past-1].to])
		for _, d := range domains {
			most += d.slots / size * size
		}
		if most < int64(w.total) {
			return nil
		}
	}
	slices.SortFunc(domains, roomier)
	return domains
}

// fillLeaf places what a part must, then what more of it is of use, and goes on from there.
func (w *walk) fillLeaf(s *stop, sub *placing) (done bool) {
	within := w.within[s.from:s.to]
	filled := sub.fill(within)
	if !filled {
		return false
	}
	count := func(sign int32) {
		for i, role := range w.Roles[s.from:s.to] {
			w.add(role.Task, sign*(w.ledger.Placed(role.Class)-sub.start[i]))
		}
		if q := s.Quorum; q >= 0 {
			w.promised += (max(w.quorums[q]-sign, 0) - max(w.quorums[q], 0)) * w.smallest[q]
			w.quorums[q] -= sign
		}
	}
	count(1)
	for i, role := range w.Roles[s.from:s.to] {
		w.add(role.Task, w.picker.Fill(role.Class, w.share(role), within[i]))
	}
	done = w.from(s.end)
	count(-1)
	return done
}
