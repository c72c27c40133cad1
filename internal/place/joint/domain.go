package joint

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// domain is one value of a tie's topology.
type domain struct {
	id      int32
	settled bool  // holds pods that the tie is about
	room    int32 // an upper bound on the tied pods that it holds, not only the goal's
	slots   int64 // for the largest tied role
	cost    int64 // of its cheapest node to that role
}

// roomier puts first the domain that holds the most of the pods and, among those, the
// tightest, which leaves the roomy ones free.
func roomier(a, b domain) int {
	return cmp.Or(model.TrueFirst(a.settled, b.settled), cmp.Compare(b.room, a.room), cmp.Compare(a.cost, b.cost), cmp.Compare(a.slots, b.slots), cmp.Compare(a.id, b.id))
}

// tie meets the goal in one domain of each tie if it can, and in few domains of the
// preferred ones if it cannot. It leaves each choice of domains to fill.
func (p *placing) tie(ties []problem.Tie, within scope, fill func(scope) bool) bool {
	if len(ties) == 0 {
		return fill(within)
	}
	// The domains must hold need pods, of which large are of the largest tied role.
	tie, need, large, largest := ties[0], p.Total, p.Total, true
	for _, role := range p.Roles {
		if left := p.ledger.Left(role.Class); !tie.Classes[role.Class] {
			need, large = need-left, large-left
		} else if largest {
			largest = false
		} else {
			large -= left
		}
	}
	try := func(domains []domain) bool {
		if p.steps < -p.overdraft || p.ctx.Err() != nil {
			return false
		}
		met := p.tie(ties[1:], p.narrow(within, tie, domains), fill)
		if !met {
			p.steps -= trySteps + len(p.ledger.Nodes)/64 + int(p.Total)
		}
		return met
	}
	for _, d := range p.glance(tie, within, math.MaxInt32) {
		if d.room >= need && try([]domain{d}) {
			return true
		}
	}
	outer := len(p.surveys)
	p.surveys = append(p.surveys, p.survey(tie, within)...)
	defer func() { p.surveys = p.surveys[:outer] }()
	domains := p.surveys[outer:]
	if tie.Required { // only one will do
		domains = slices.DeleteFunc(domains, func(d domain) bool { return d.room < need && !d.settled })
	}
	slices.SortFunc(domains, roomier)
	for i, d := range domains {
		// Beside running members, another domain would be a second one.
		if d.room >= need && (d.settled || !domains[0].settled) && try(domains[i:i+1]) {
			return true
		}
	}
	if !tie.Required {
		var room, slots int64
		for count, stride := 1, 1; count <= len(domains); count++ {
			room, slots = room+int64(domains[count-1].room), slots+domains[count-1].slots
			if room >= int64(need) && slots >= int64(large) && count > 1 && count%stride == 0 {
				if try(domains[:count]) {
					return true
				}
				stride = 1 + count/8
			}
		}
	}
	if need > 0 && p.confines(tie) {
		return false
	}
	// The rules themselves keep what is required, and may allow more than one domain.
	// Ties double the tries, so past the budget all the rest are let go at once.
	p.steps -= len(p.ledger.Nodes)
	if p.steps < 0 {
		return fill(within)
	}
	return p.tie(ties[1:], within, fill)
}

// confines reports whether the rules are sure to keep the tied roles in one domain: none of their kind
// is anywhere yet, and each must join the first.
func (p *placing) confines(tie problem.Tie) bool {
	joins := func(r problem.Rule) bool { return r.Kind == problem.Near && r.Self && r.Counter == tie.Counter }
	return tie.Required && p.ledger.Tally(tie.Counter).Sum == 0 && !slices.ContainsFunc(p.Roles, func(role Role) bool {
		return tie.Classes[role.Class] && !slices.ContainsFunc(role.Class.Rules, joins)
	})
}

// Once the surveys have measured maxSurveyed nodes, a gang first glances at the domains of about
// glanceNodes nodes, and takes the tightest of those. Without that, BenchmarkAwkward/many_small_gangs
// grows as gangs times nodes.
const maxSurveyed, glanceNodes = 1 << 20, 64

// glance returns the roomiest of a few domains, if it holds all the tied pods, or at least so many, and no
// other could be preferred to it. It goes on from those where it last found one.
func (p *placing) glance(tie problem.Tie, within scope, enough int32) []domain {
	choosy := slices.ContainsFunc(p.Roles, func(role Role) bool { return len(role.Class.Nodes.Charges) > 0 || role.Class.Nodes.Extra != nil })
	narrowed := slices.ContainsFunc(within, func(nodes labels.Bitset) bool { return nodes != nil })
	if p.surveyed < maxSurveyed || choosy || narrowed || tie.Domains == 0 || p.ledger.Tally(tie.Counter).Sum > 0 {
		return nil
	}
	pods := int64(tie.Absent)
	for _, n := range p.podsByRole(tie) {
		pods += n
	}
	for range 2 {
		var few []domain
		at := p.glanceAt[tie.Key]
		for nodes := 0; nodes < glanceNodes && len(few) < tie.Domains; at = (at + 1) % int32(tie.Domains) {
			few, nodes = append(few, domain{id: at}), nodes+len(tie.Members(at))
		}
		if found := p.survey(tie, p.narrow(within, tie, few)); len(found) > 0 {
			if best := slices.MinFunc(found, roomier); int64(best.room) >= min(pods, int64(enough)) {
				return []domain{best}
			}
		}
		p.glanceAt[tie.Key] = at
	}
	return nil
}

// survey measures the domains that have room for any tied role. The next survey rewrites the list.
func (p *placing) survey(tie problem.Tie, within scope) []domain {
	if p.indexOf == nil {
		p.indexOf = make([]int32, len(p.ledger.Nodes))
	}
	domains, slots := p.domains[:0], p.slots[:0]
	largest, pods := true, p.podsByRole(tie)
	for i, role := range p.Roles {
		c := role.Class
		if pods[i] == 0 || p.ctx.Err() != nil {
			continue
		}
		if largest {
			pods[i] += int64(tie.Absent)
		}
		clear(slots)
		for node := range p.picker.Roomy(c, p.openTo(c, within[i])) {
			p.surveyed++
			id := tie.Domain[node]
			if id < 0 || !largest && p.indexOf[id] > 0 && slots[p.indexOf[id]-1] >= pods[i] {
				continue
			}
			n := int64(p.ledger.Slots(c, node))
			if n == 0 {
				continue
			}
			if p.indexOf[id] == 0 {
				domains, slots = append(domains, domain{id: id, settled: p.ledger.Tally(tie.Counter).Get(id) > 0, cost: math.MaxInt64}), append(slots, 0)
				p.indexOf[id] = int32(len(domains))
			}
			at := p.indexOf[id] - 1
			slots[at] += n
			if largest {
				domains[at].slots, domains[at].cost = slots[at], min(domains[at].cost, c.Nodes.Cost(node))
			}
		}
		for at := range domains {
			domains[at].room += int32(min(slots[at], pods[i], math.MaxInt32/2))
		}
		largest = false
	}
	for _, d := range domains {
		p.indexOf[d.id] = 0
	}
	p.domains, p.slots = domains, slots
	return domains
}

// openTo returns those of a set of nodes, or of all, that a class is not known to be kept off. The next call rewrites it.
func (p *Placer) openTo(c *problem.Class, within labels.Bitset) labels.Bitset {
	open := p.ledger.Open(c, &p.open)
	if open == nil {
		open = c.Nodes.Allowed
	}
	p.open = append(p.open[:0], open...)
	p.open.And(c.Nodes.Allowed)
	if within != nil {
		p.open.And(within)
	}
	for i := range c.Rules {
		if r := &c.Rules[i]; r.Cause == model.CauseGangTopology && !p.ledger.Founds(r) { // no member can open another domain
			p.ledger.Keep(r, p.open)
		}
	}
	return p.open
}

// podsByRole returns how many pods each role has left to place under the tie. The first of
// some twins answers for them all, so that a survey need not measure each.
func (p *placing) podsByRole(tie problem.Tie) []int64 {
	pods, first := make([]int64, len(p.Roles)), map[*problem.Class]int{}
	for i, role := range p.Roles {
		if !tie.Classes[role.Class] {
			continue
		}
		if twin := role.Class.Twin; twin != nil {
			if _, seen := first[twin]; !seen {
				first[twin] = i
			}
			i = first[twin]
		}
		pods[i] += int64(p.ledger.Left(role.Class))
	}
	return pods
}

// allowed yields the nodes of a set, or of the cluster, that pass the class's node rules.
func (p *Placer) allowed(c *problem.Class, within labels.Bitset) iter.Seq[int32] {
	if within == nil {
		within = c.Nodes.Allowed
	}
	return func(yield func(int32) bool) {
		for node := range within.All() {
			if c.Nodes.Allowed.Has(node) && !yield(int32(node)) {
				return
			}
		}
	}
}

// narrow confines the tied roles to the domains.
func (p *placing) narrow(within scope, tie problem.Tie, domains []domain) scope {
	ids := make([]int32, len(domains))
	for i, d := range domains {
		ids[i] = d.id
	}
	nodes := tie.NodesIn(ids...)
	narrowed := slices.Clone(within)
	for i, role := range p.Roles {
		if !tie.Classes[role.Class] {
			continue
		}
		narrowed[i] = nodes
		if within[i] != nil {
			narrowed[i] = nodes.Clone()
			narrowed[i].And(within[i])
		}
	}
	return narrowed
}
