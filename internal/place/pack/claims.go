package pack

import (
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
)

// claims are the rules by which a pod closes its domain to all but its own kind. It strands the rest of the
// room there, so Tight fills the domains that its kind has before it takes another.
type claims struct{ local, wide []*problem.Rule }

// freshClaim is what a domain that is still open to all costs. It outweighs any loss of room on a node.
const freshClaim = 1 << 40

func (p *Picker) findClaims() {
	c := p.class
	p.claims = claims{p.claims.local[:0], p.claims.wide[:0]}
	for i := 0; i < len(c.Rules) && p.style == Tight; i++ {
		switch r := &c.Rules[i]; {
		case r.Less == 0 || r.Self || !slices.Contains(c.Adds, r.Counter):
		case r.PerNode:
			p.claims.local = append(p.claims.local, r)
		default:
			p.claims.wide = append(p.claims.wide, r)
		}
	}
}

func (p *Picker) claimCost(rules []*problem.Rule, node int32) int64 {
	for _, r := range rules {
		if p.ledger.Tally(r.Counter).Get(r.Domain[node]) == 0 {
			return freshClaim
		}
	}
	return 0
}
