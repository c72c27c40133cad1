package device

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// Why a shared claim keeps a pod off every node.
const (
	fullyReserved = "node(s) unavailable due to a resource claim that has 256 consumers"
	deallocated   = "node(s) unavailable due to a resource claim that the plan's evictions deallocate"
)

// state is the devices in one attempt at a plan.
type state struct {
	search
	plan    *Rules
	claims  []claimState                      // by shared claim
	evicted map[*resourcev1.ResourceClaim]int // consumers
	// refusals keeps the verdicts of long searches that failed, by node, until its devices change.
	refusals map[int32]map[*Need]string

	merits []merit
	tally  []int32 // by value of an attribute; all zero between uses
}

// claimState is what an attempt has done with a shared claim.
type claimState struct {
	consumers int
	by        *grant        // that allocated it, or nil
	nodes     labels.Bitset // that can use that allocation
}

// grant is the devices for the claims of a need that were not allocated before the plan.
type grant struct {
	need  *Need
	picks []pick // in the order of the parts and their requests
	// inherited lists the shared parts whose picks an earlier pod has made.
	inherited []int32
}

func (g *grant) Need() rule.Need { return g.need }

// own yields the picks that the grant itself has made.
func (g *grant) own(yield func(pick) bool) {
	for _, p := range g.picks {
		if !slices.Contains(g.inherited, p.part) && !yield(p) {
			return
		}
	}
}

// NewState starts an attempt in which nothing is placed yet.
func (r *Rules) NewState() rule.State {
	return &state{
		search: search{usage: r.start.clone()}, plan: r, claims: make([]claimState, len(r.shared)),
		evicted: map[*resourcev1.ResourceClaim]int{}, refusals: map[int32]map[*Need]string{},
	}
}

// prepare sets up the search for the claims that a pod would allocate, or returns why a shared claim refuses it.
func (s *state) prepare(n *Need, node int32) (refusal string) {
	s.begin(node, n.skip)
	for i, p := range n.parts {
		if p.shared != nil {
			refusal = cmp.Or(refusal, s.refusalOf(p, node))
		}
		if s.allocates(p) {
			s.add(i, p.spec)
		}
	}
	return refusal
}

func (s *state) allocates(p part) bool {
	return p.spec != nil && (p.shared == nil || s.claims[p.shared.id].by == nil)
}

func (s *state) refusalOf(p part, node int32) string {
	now, before, evicted := &s.claims[p.shared.id], len(p.shared.claim.Status.ReservedFor), s.evicted[p.shared.claim]
	switch {
	case evicted > 0 && evicted == before:
		return deallocated
	case !p.reserved && before-evicted+now.consumers >= maxConsumers:
		return fullyReserved
	case now.by != nil && !now.nodes.Has(int(node)):
		return outOfReach
	case s.allocates(p):
		if i := slices.IndexFunc(p.spec.masks, func(m rule.Mask) bool { return !m.Nodes.Has(int(node)) }); i >= 0 {
			return p.spec.masks[i].Detail
		}
	}
	return ""
}

// longSearch is the number of steps from which a failure is worth remembering.
const longSearch = 512

// Check returns why the need cannot be met on a node of its masks, or "".
func (s *state) Check(need rule.Need, node int32) (refusal string) {
	n := need.(*Need)
	refusal = s.prepare(n, node)
	if refusal != "" {
		return refusal
	}
	if w := s.lacking(); w != nil {
		return w.refusal
	}
	refusal = s.refusals[node][n]
	if refusal != "" || s.trivial() || s.choose() {
		return refusal
	}
	switch first, last := s.wishes[0].part, s.wishes[len(s.wishes)-1].part; {
	case s.steps <= 0:
		refusal = tooHard
	case first != last:
		refusal = tooMany
	default:
		refusal = n.parts[first].spec.refusal
	}
	if searchSteps-s.steps > longSearch {
		if s.refusals[node] == nil {
			s.refusals[node] = map[*Need]string{}
		}
		s.refusals[node][n] = refusal
	}
	return refusal
}

// Choose takes the earliest alternatives that can be had, and for those the devices that leave the most.
func (s *state) Choose(need rule.Need, node int32) rule.Grant {
	n := need.(*Need)
	s.prepare(n, node)
	if s.trivial() {
		s.steps = math.MaxInt // Check has not searched, and there is no dead end to fear
	}
	found := s.choose()
	if !found && n.skip > 0 { // in this order the search may take too long
		s.prepare(n, node)
		s.skip = 0
		found = s.choose()
	}
	if !found {
		panic("device: Choose without a passing Check")
	}
	if !s.plan.firstFit {
		s.tighten()
	}
	return s.newGrant(n)
}

// newGrant returns the search's picks, with those of the shared claims that are allocated by now.
func (s *state) newGrant(n *Need) *grant {
	g := &grant{need: n, picks: slices.Clone(s.picks)}
	for i, p := range n.parts {
		if p.spec == nil || s.allocates(p) {
			continue
		}
		by := s.claims[p.shared.id].by
		for _, inherited := range by.picks {
			if by.need.parts[inherited.part].shared == p.shared {
				g.picks = append(g.picks, pick{inherited.ask, int32(i), inherited.device})
			}
		}
		g.inherited = append(g.inherited, int32(i))
	}
	slices.SortStableFunc(g.picks, func(a, b pick) int { return int(a.part - b.part) })
	return g
}

// Confirms reports whether a grant's devices can be had, and no earlier alternative can.
func (s *state) Confirms(given rule.Grant, node int32) bool {
	g := given.(*grant)
	picks := slices.Collect(g.own)
	if !s.follow(g.need, node, picks) || !slices.Equal(s.newGrant(g.need).picks, g.picks) {
		return false
	}
	if g.need.skip > 0 || !slices.ContainsFunc(g.need.parts, func(p part) bool { return p.spec != nil && p.spec.choices > 1 }) {
		return true
	}
	s.prepare(g.need, node)
	return s.choose() && slices.EqualFunc(s.picks, picks, func(a, b pick) bool { return a.ask == b.ask })
}

// follow reports whether the picks, in order, are a solution for the claims that a pod would allocate.
func (s *state) follow(n *Need, node int32, picks []pick) bool {
	if s.prepare(n, node) != "" {
		return false
	}
	for i := range s.wishes {
		w := &s.wishes[i]
		if len(picks) == 0 || picks[0].part != w.part || !slices.Contains(w.asks, picks[0].ask) {
			return false
		}
		a, from := picks[0].ask, len(s.pool)
		for ; len(picks) > 0 && picks[0].ask == a && picks[0].part == w.part; picks = picks[1:] {
			if d := picks[0].device; !a.usable.Has(int(d)) || slices.Contains(s.pool[from:], d) {
				return false
			}
			s.pool = append(s.pool, picks[0].device)
		}
		s.slots = append(s.slots, slot{a, w.part, w.first, a.size(node), s.pool[from:]})
		if len(s.pool)-from != int(a.size(node)) || s.claimed(w.part) > maxResults {
			return false
		}
	}
	return len(picks) == 0 && s.solve()
}

// Adopt returns the grant of the devices that a plan lists, or nil if the pod cannot have them.
func (s *state) Adopt(need rule.Need, node int32, pod *v1.Pod, bindings *model.Bindings) rule.Grant {
	n, claims := need.(*Need), s.plan.pods[pod].claims
	var picks []pick
	for i, p := range n.parts {
		if !s.allocates(p) {
			continue
		}
		for _, listed := range bindings.Devices {
			if listed.Claim != nameOf(claims, int32(i)) {
				continue
			}
			a, d := p.spec.ask(listed.Request), s.find(id{listed.Driver, listed.Pool, listed.Device}, node)
			if a == nil || d < 0 {
				return nil
			}
			picks = append(picks, pick{a, int32(i), d})
		}
	}
	if !s.follow(n, node, picks) {
		return nil
	}
	return s.newGrant(n)
}

func (s *spec) ask(name string) *ask {
	for _, q := range s.requests {
		if i := slices.IndexFunc(q.asks, func(a *ask) bool { return a.name == name }); i >= 0 {
			return q.asks[i]
		}
	}
	return nil
}

// Apply gives a grant. Admin access holds nothing.
func (s *state) Apply(given rule.Grant, node int32, sign int) {
	g, remote := given.(*grant), false
	for p := range g.own {
		e := &s.devices[p.device]
		remote = remote || e.home < 0
		switch {
		case p.ask.admin:
		case e.twin == p.device:
			s.hold(p.device, p.ask.portion(e), int32(sign))
		default:
			s.chargeResult(new(resultOf(&resourcev1.ResourceClaim{}, e, p.ask.name, p.ask.source)), int32(sign))
		}
	}
	for i, p := range g.need.parts {
		if p.shared == nil {
			continue
		}
		now := &s.claims[p.shared.id]
		remote = true
		if !p.reserved {
			now.consumers += sign
		}
		if p.spec != nil && sign > 0 && !slices.Contains(g.inherited, int32(i)) {
			now.by, now.nodes = g, s.reachOf(g, int32(i), node)
		} else if now.by == g {
			now.by, now.nodes = nil, nil
		}
	}
	if remote {
		clear(s.refusals)
	}
	delete(s.refusals, node)
}

// reachOf returns the nodes that can use the allocation of one part, which was made for a node.
func (s *state) reachOf(g *grant, part, node int32) labels.Bitset {
	nodes := labels.FullBitset(len(s.hosts))
	for _, p := range g.picks {
		switch e := &s.devices[p.device]; {
		case p.part != part:
		case e.pins():
			clear(nodes)
			nodes.Add(int(node))
			return nodes
		default:
			nodes.And(e.reach.nodes)
		}
	}
	return nodes
}

// Candidates returns the nodes that can use a shared claim that the attempt has allocated.
func (s *state) Candidates(need rule.Need) labels.Bitset {
	for _, p := range need.(*Need).parts {
		if p.shared != nil && s.claims[p.shared.id].by != nil {
			return s.claims[p.shared.id].nodes
		}
	}
	return nil
}

// Reside frees the devices of a claim when the last of its consumers is evicted, as the claim controller will.
func (s *state) Reside(pod *v1.Pod, _ int32, sign int) {
	for _, claim := range reservedClaims(s.plan.Objects, pod) {
		before, all := s.evicted[claim], len(claim.Status.ReservedFor)
		s.evicted[claim] -= sign
		if before == all || s.evicted[claim] == all {
			s.charge(claim, int32(sign))
		}
	}
	clear(s.refusals)
}

// Prospects adds nothing to the candidates.
func (*state) Prospects(rule.Need) labels.Bitset { return nil }

// Nominate sets no device aside. The counts keep room for a nominated pod.
func (*state) Nominate(*v1.Pod, int32, int) {}
