package sketch

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// This file tests the rules between pods as the ledger does, on a set of nodes that changes.

// class is a class with what the board has worked out about it.
type class struct {
	*problem.Class
	size  int     // how many of its pods may be seated
	adds  []int32 // the counters that count it, and that a hard rule reads
	rules []rule
	cells []*cell // those with a kind that takes it
	// value is what one pod adds to the price of a large fleet.
	value float64
	wants []want // nil if no node has room for it
}

type rule struct {
	*problem.Rule
	minDomains int32
	buyable    labels.Bitset // the domains of the class's cells; made on first use
	most       int32         // the highest count at which it holds, as of the last call of prepare
}

type counter struct {
	*scope
	tally problem.Tally
	// relied is the highest minimum that a spread has counted on.
	relied  int32
	near    bool // a Near rule reads it
	checked int  // the stamp of the last check
}

// scope is a topology, and the nodes on which some counters count.
type scope struct {
	*cluster.Topology
	only labels.Bitset // nil for all
	// host is set if each new bin is a domain of its own.
	host    bool
	bins    []int32 // that are open, by domain; without those new ones
	domains int32   // that have an open bin
	changes int     // to that number
	spreads []int32 // the counters whose minimum has been counted on
}

// domainOf returns the domain in which a pod counts at a site, or -1.
func (s *scope) domainOf(site int32) int32 {
	if s.only != nil && !s.only.Has(int(site)) {
		return -1
	}
	return s.Domain[site]
}

func (s *scope) enter(bin *bin, sign int32) {
	domain := s.domainOf(bin.site)
	if domain < 0 {
		return
	}
	if !s.host || bin.kind == nil {
		s.bins[domain] += sign
		if s.bins[domain] != max(sign, 0) {
			return // neither the first nor the last of its domain
		}
	}
	s.domains += sign
	s.changes++
}

func (b *Board) readRules(pods []int32) {
	type scopeKey struct {
		*cluster.Topology
		only *uint64
	}
	scopes := map[scopeKey]*scope{}
	b.counters = make([]counter, len(b.Counters))
	read := make([]bool, len(b.Counters))
	for _, c := range b.Classes {
		for _, r := range c.Rules {
			read[r.Counter] = true
			if r.Less > 0 {
				read[r.Less-1] = true
			}
		}
	}
	for id, c := range b.Counters {
		if !read[id] {
			continue
		}
		key := scopeKey{Topology: c.Topology}
		if len(c.Only) > 0 {
			key.only = &c.Only[0]
		}
		if scopes[key] == nil {
			// Host ports are counted by a topology without a key.
			scopes[key] = &scope{Topology: c.Topology, only: c.Only, host: c.Key == v1.LabelHostname || c.Key == "", bins: make([]int32, c.Domains)}
			b.scopes = append(b.scopes, scopes[key])
		}
		b.counters[id] = counter{scope: scopes[key], tally: problem.NewTally(int32(c.Domains))}
		if scopes[key].host {
			b.counters[id].tally = problem.NewTally(math.MaxInt32)
		}
		for _, pod := range c.Bound {
			b.counters[id].tally.Add(c.DomainOf(b.NodeOf(pod)), 1)
		}
	}
	b.classes = make([]class, len(b.Classes))
	for id, c := range b.Classes {
		b.classes[id] = class{Class: c, adds: b.hard(nil, c.Adds), rules: b.rulesOf(c)}
	}
	for _, pod := range pods {
		b.classOf(pod).size++
	}
}

// hard appends those of some counters that a hard rule reads.
func (b *Board) hard(to, counters []int32) []int32 {
	for _, id := range counters {
		if b.counters[id].scope != nil {
			to = append(to, id)
		}
	}
	return to
}

func (b *Board) rulesOf(c *problem.Class) []rule {
	rules, spreads := make([]rule, len(c.Rules)), c.Shape.Spread
	for i := range c.Rules {
		rules[i].Rule = &c.Rules[i]
		switch c.Rules[i].Kind {
		case problem.Near:
			b.counters[c.Rules[i].Counter].near = true
		case problem.Even: // these are in the order of the required constraints
			for !spreads[0].Required {
				spreads = spreads[1:]
			}
			rules[i].minDomains, spreads = spreads[0].MinDomains, spreads[1:]
		}
	}
	return rules
}

// domain returns the domain of a bin in a scope's topology, or -1.
func (b *Board) domain(s *scope, id int32) int32 {
	bin := &b.bins[id]
	domain := s.Domain[bin.site]
	if domain >= 0 && s.host && bin.kind != nil {
		return int32(s.Domains) + id
	}
	return domain
}

func (b *Board) count(counters []int32, id int32, sign int8) {
	for _, i := range counters {
		if c := &b.counters[i]; c.domainOf(b.bins[id].site) >= 0 {
			c.tally.Add(b.domain(c.scope, id), int32(sign))
		}
	}
}

// prepare readies the rules of a class for tests, until the next change.
func (b *Board) prepare(c *class) {
	for i := range c.rules {
		if r := &c.rules[i]; r.Kind == problem.Even {
			floor, counter := b.floor(c, r), &b.counters[r.Counter]
			if counter.relied == 0 && floor > 0 {
				counter.spreads = append(counter.spreads, r.Counter)
			}
			r.most, counter.relied = floor+r.Slack, max(counter.relied, floor)
		}
	}
}

// floor returns the count from which a spread is measured.
func (b *Board) floor(c *class, r *rule) int32 {
	counter := &b.counters[r.Counter]
	cautious := b.cautious && len(c.cells) > 0
	if counter.tally.Sum < counter.domains || cautious && counter.host {
		return 0
	}
	least, domains := int32(math.MaxInt32), int32(0)
	for domain, bins := range counter.bins {
		if bins > 0 || cautious && b.buyable(c, r).Has(domain) {
			least, domains = min(least, counter.tally.Get(int32(domain))), domains+1
		}
	}
	if counter.host {
		for _, id := range b.all[len(b.real):] {
			if b.bins[id].open && counter.domainOf(b.bins[id].site) >= 0 {
				least, domains = min(least, counter.tally.Get(b.domain(counter.scope, id))), domains+1
			}
		}
	}
	b.steps += int(domains)
	if domains < max(1, r.minDomains) {
		return 0
	}
	return least
}

func (b *Board) buyable(c *class, r *rule) labels.Bitset {
	if r.buyable == nil {
		r.buyable = labels.NewBitset(r.Domains)
		for _, cell := range c.cells {
			if domain := b.counters[r.Counter].domainOf(cell.site()); domain >= 0 {
				r.buyable.Add(int(domain))
			}
		}
	}
	return r.buyable
}

// holds reports whether a prepared rule holds in a domain that has some count.
func (b *Board) holds(r *rule, domain, count int32) bool {
	switch {
	case domain < 0:
		return r.Kind == problem.Apart
	case r.Kind == problem.Near:
		return count > 0 || b.founds(r)
	}
	return count <= r.most
}

func (b *Board) founds(r *rule) bool {
	return len(r.Founding) > 0 && !slices.ContainsFunc(r.Founding, func(id int32) bool { return b.counters[id].tally.Sum > 0 })
}

// obeys reports whether all the rules of a prepared class hold in a bin.
func (b *Board) obeys(c *class, id int32) bool {
	for i := range c.rules {
		if !b.holdsIn(&c.rules[i], id) {
			return false
		}
	}
	return true
}

func (b *Board) holdsIn(r *rule, id int32) bool {
	domain := b.domain(b.counters[r.Counter].scope, id)
	return b.holds(r, domain, b.found(r, domain))
}

// found returns how many pods a rule finds in a domain.
func (b *Board) found(r *rule, domain int32) int32 {
	return r.net(func(id int32) int32 { return b.counters[id].tally.Get(domain) })
}

// net returns how many pods a rule finds, given how many each counter has.
func (r *rule) net(count func(counter int32) int32) int32 {
	if r.Less > 0 {
		return count(r.Counter) - count(r.Less-1)
	}
	return count(r.Counter)
}

// obeysNew is obeys for a bin of a cell that is yet to be opened.
func (b *Board) obeysNew(c *class, cell *cell) bool {
	for i := range c.rules {
		r := &c.rules[i]
		domain, count := r.Domain[cell.site()], r.net(cell.residents)
		if !b.counters[r.Counter].host {
			count += b.found(r, domain)
		}
		if !b.holds(r, domain, count) {
			return false
		}
	}
	return true
}

// needsMet reports whether the rules with state let some pods share a site with one more of a
// class, which may be nil.
func (b *Board) needsMet(site int32, pods []int32, more *class) bool {
	return b.ledger.Probe(func() bool {
		for _, pod := range pods {
			if c := b.Pods[pod].Class; c.Stateful() {
				b.steps += statefulSteps
				if b.ledger.Objection(c, site).Cause != "" {
					return false
				}
				b.ledger.Place(c, site)
			}
		}
		return more == nil || b.ledger.Objection(more.Class, site).Cause == ""
	})
}

// statefulSteps is what asking a rule with state about one pod is reckoned to cost.
const statefulSteps = 20

// partnered reports whether the changes since a mark have left a partner to every pod that needs one.
func (b *Board) partnered(mark int) bool {
	for _, e := range b.journal[mark:] {
		if e.change != seated || e.sign > 0 {
			continue
		}
		for _, id := range b.classOf(e.pod).adds {
			counter := &b.counters[id]
			if !counter.near {
				continue
			}
			domain := b.domain(counter.scope, e.bin)
			count := counter.tally.Get(domain)
			lonely := func(_ *class, r *rule, in int32) bool {
				return r.Kind == problem.Near && in == domain && (count == 0 || r.Self && counter.tally.Sum > 1)
			}
			if count <= 1 && b.anyReader(id, lonely) {
				return false
			}
		}
	}
	return true
}

// even reports whether the pods that spread over a counter could all be bound where they are.
// That is in doubt only if its minimum is lower than one that was counted on.
func (b *Board) even(id int32) bool {
	counter := &b.counters[id]
	if counter.relied == 0 {
		return true
	}
	skewed := false
	for _, reader := range b.Counters[id].Readers {
		c := &b.classes[reader.ID]
		for i := range c.rules {
			if r := &c.rules[i]; r.Counter == id {
				floor := b.floor(c, r)
				r.most, skewed = floor+r.Slack, skewed || floor < counter.relied
			}
		}
	}
	return !skewed || !b.anyReader(id, func(_ *class, r *rule, domain int32) bool {
		others := counter.tally.Get(domain)
		if r.Self {
			others--
		}
		return others > r.most
	})
}

// anyReader reports whether a test passes for some rule that a seated pod has about a counter.
func (b *Board) anyReader(id int32, test func(c *class, r *rule, domain int32) bool) bool {
	for _, reader := range b.Counters[id].Readers {
		c := &b.classes[reader.ID]
		b.steps += len(c.Pods)
		for i := range c.rules {
			passes := func(pod int32) bool {
				return b.at[pod] != nowhere && test(c, &c.rules[i], b.domain(b.counters[id].scope, b.at[pod]))
			}
			if c.rules[i].Counter == id && slices.ContainsFunc(c.Pods, passes) {
				return true
			}
		}
	}
	return false
}
