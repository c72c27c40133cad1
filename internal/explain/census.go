package explain

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// gapSteps is how finely the share of an ask that a node lacks is measured.
const gapSteps = 1 << 24

// After maxNamed rejections, the rest of the taints are counted together. Where each tenant has one, the
// explanations would otherwise grow as tenants times tenants. Rejection documents the number.
const maxNamed = 32

var otherTaints = model.Objection{Cause: model.CauseTaint}

// census counts the nodes that turn a class down, in the order of the tests.
type census struct {
	l     *room.Index
	class *problem.Class
	total int

	before  rejections    // by the node's own rules and by ports
	open    labels.Bitset // the nodes that pass those
	lacking []int         // by ask: how many of them
	nearest int32         // of the nodes that lack something, or -1
	gap     float64       // that of the nearest
	after   rejections    // of the open nodes with room

	ports       int // how many of the class's rules are about those
	blocker     *cluster.Pod
	blockerNode int32
	tainted     *string // the sentence about a tainted domain, once it is needed
}

type rejections []Rejection

func (all *rejections) add(objection model.Objection, nodes int) {
	for i := range *all {
		if r := &(*all)[i]; r.Objection == objection {
			r.Nodes += nodes
			return
		}
	}
	if nodes > 0 {
		*all = append(*all, Rejection{objection, nodes})
	}
}

func takeCensus(l *room.Index, c *problem.Class, within labels.Bitset) *census {
	s := &census{l: l, class: c, open: labels.FullBitset(len(l.Nodes)), lacking: make([]int, len(c.Asks))}
	if within != nil {
		s.open.And(within)
	}
	s.total = s.open.Count()
	left := s.total
	exclude := func(m rule.Mask) (excluded int) {
		s.open.And(m.Nodes)
		excluded = left - s.open.Count()
		left -= excluded
		return excluded
	}
	others := false
	for _, m := range c.Nodes.Base.Masks {
		switch {
		case m.Cause != model.CauseTaint || len(s.before) < maxNamed:
			s.before.add(m.Objection, exclude(m))
		case !others:
			others = true
			s.before.add(otherTaints, exclude(rule.Mask{Nodes: c.Nodes.Base.Tolerated}))
		}
	}
	for _, m := range c.Nodes.Masks {
		s.before.add(m.Objection, exclude(m))
	}
	s.byPorts()
	roomy := s.byResources()
	s.bySupply(roomy)
	if l.Nominees == nil {
		s.byNeeds(roomy)
		s.byRules(roomy)
		return s
	}
	for node := range roomy.All() {
		if objection := s.objection(int32(node)); objection.Cause != "" {
			s.after.add(objection, 1)
		} else if l.Crowds(c, int32(node)) {
			s.after.add(model.Objection{Cause: model.CauseNominatedPod}, 1)
		}
	}
	return s
}

func (s *census) byPorts() {
	rules := s.class.Rules
	for s.ports < len(rules) && rules[s.ports].Cause == model.CauseHostPort {
		s.ports++
	}
	if s.ports == 0 {
		return
	}
	taken := s.open.Clone()
	for i := range s.ports {
		s.l.Keep(&rules[i], s.open)
	}
	taken.AndNot(s.open)
	s.before.add(model.Objection{Cause: model.CauseHostPort}, taken.Count())
	s.findBlockerOn(taken, rules[:s.ports])
}

// findBlockerOn notes the first pod by which some rules keep the class off some nodes.
func (s *census) findBlockerOn(nodes labels.Bitset, rules []problem.Rule) {
	for node := range nodes.All() {
		if s.blocker != nil {
			return
		}
		s.broken(rules, int32(node))
	}
}

// byResources counts the open nodes that lack each resource, and returns those that lack none.
func (s *census) byResources() (roomy labels.Bitset) {
	shortages := make([]problem.Ask, 0, len(s.class.Asks))
	short, lacking := labels.NewBitset(len(s.l.Nodes)), labels.NewBitset(len(s.l.Nodes))
	for i, ask := range s.class.Asks {
		if s.l.Invented(ask.Resource) {
			continue
		}
		s.l.Lacking(ask, s.open, lacking)
		s.lacking[i] = lacking.Count()
		if s.lacking[i] > 0 {
			short.Or(lacking)
			shortages = append(shortages, ask)
		}
	}
	s.l.Scanned()
	s.nearest, s.gap = nearestOf(s.l, short, shortages)
	copy(lacking, s.open)
	lacking.AndNot(short)
	return lacking
}

// bySupply counts the nodes of a set where what the class needs is known to have run out, and takes them out of it.
func (s *census) bySupply(nodes labels.Bitset) {
	if len(s.class.Needs) != 1 {
		return
	}
	if traits, left := s.class.Needs[0].Traits(), s.l.Candidates(s.class); traits.Spent != "" && left != nil {
		all := nodes.Count()
		nodes.And(left)
		s.after.add(model.Objection{Cause: traits.Cause, Detail: traits.Spent}, all-nodes.Count())
	}
}

// byNeeds counts the nodes of a set that the rules with state turn down, and takes them out of it.
func (s *census) byNeeds(nodes labels.Bitset) {
	for _, need := range s.class.Needs {
		for _, refusal := range s.l.Refusals(need, nodes) {
			all := nodes.Count()
			nodes.AndNot(refusal.Nodes)
			s.after.add(refusal.Objection, all-nodes.Count())
		}
	}
}

// byRules counts the nodes of a set that each rule between pods is the first to turn down, a word of
// nodes at a time. It uses up the set.
func (s *census) byRules(nodes labels.Bitset) {
	rules := s.class.Rules[s.ports:]
	if len(rules) == 0 {
		return
	}
	failed, repelled := labels.NewBitset(len(s.l.Nodes)), labels.NewBitset(len(s.l.Nodes))
	for i := range rules {
		r := &rules[i]
		copy(failed, nodes)
		s.l.Keep(r, nodes)
		failed.AndNot(nodes)
		all := failed.Count()
		failed.And(r.Nodes)
		labelled := failed.Count()
		s.after.add(model.Objection{Cause: r.Cause, Detail: missingLabel}, all-labelled)
		s.after.add(model.Objection{Cause: r.Cause}, labelled)
		if r.Kind == problem.Apart {
			repelled.Or(failed)
		}
	}
	s.findBlockerOn(repelled, rules)
}

// objection returns what keeps the class off an open node with room, but for nominated pods.
func (s *census) objection(node int32) model.Objection {
	if objection := s.l.Objection(s.class, node); objection.Cause != "" {
		return objection
	}
	return s.broken(s.class.Rules[s.ports:], node)
}

// broken returns the objection of the first rule that fails on a node, and notes the first blocker.
func (s *census) broken(rules []problem.Rule, node int32) model.Objection {
	r := s.l.Broken(rules, node)
	switch {
	case r == nil:
		return model.Objection{}
	case r.Domain[node] < 0:
		return model.Objection{Cause: r.Cause, Detail: missingLabel}
	case s.blocker == nil && r.Kind == problem.Apart:
		s.blocker, s.blockerNode = blocker(s.l, r, node), node
	}
	return model.Objection{Cause: r.Cause}
}

// gapOf returns the share of an ask that some room lacks, in whole steps.
func gapOf(ask, room int64) float64 {
	if room >= ask {
		return 0
	}
	return math.Ceil(float64(ask-room) * gapSteps / float64(ask))
}

// nearerFrom returns the least room for an ask that a node with less than some gap can have.
func nearerFrom(ask int64, gap float64) int64 {
	return int64(math.Ceil(max(float64(ask)*(1-(gap-1)/gapSteps), cluster.MinFree)))
}

// nearestOf returns the first node that lacks the smallest share of the asks, or -1.
func nearestOf(l *room.Index, nodes labels.Bitset, asks []problem.Ask) (nearest int32, least float64) {
	nearest, least = -1, math.Inf(1)
	var query room.Query
	query.Ask(l.Sieve(), nil)
	bounds := slices.Clone(asks)
	for node := range query.Among(l.Records(nodes), 0) {
		gap, free := 0.0, l.Room(node)
		for _, ask := range asks {
			gap += gapOf(ask.Amount, free[ask.Resource])
		}
		if gap < least {
			nearest, least = node, gap
			for i, ask := range asks {
				bounds[i].Amount = nearerFrom(ask.Amount, gap)
			}
			query.Ask(l.Sieve(), bounds)
		}
	}
	return nearest, least
}

// testedLast are the causes that come after those of the rules with state.
var testedLast = []model.Cause{
	model.CauseTopologySpread, model.CausePodAffinity, model.CausePodAntiAffinity, model.CauseExistingAntiAffinity,
	model.CauseGangTopology, model.CauseNominatedPod,
}

// rejections lists the counts that are above zero.
func (s *census) rejections() []Rejection {
	all := append(make(rejections, 0, len(s.before)+len(s.lacking)+len(s.after)), s.before...)
	for i, ask := range s.class.Asks {
		all.add(model.Objection{Cause: model.CauseResource, Detail: string(s.l.Resources[ask.Resource])}, s.lacking[i])
	}
	slices.SortFunc(s.after, func(a, b Rejection) int {
		return cmp.Or(slices.Index(testedLast, a.Cause)-slices.Index(testedLast, b.Cause), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Detail, b.Detail))
	})
	for _, r := range s.after {
		all.add(r.Objection, r.Nodes)
	}
	return all
}
