package reserve

import (
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// This file says whether a change on one node could move the reservations of single pods.

// search is what finding one such reservation has rested on.
type search struct {
	class      *problem.Class
	owner      *cluster.Pod
	candidates labels.Bitset
	count      int
	tried      labels.Bitset // the candidates that were emptied in some future
	last       *prospect     // the least promising of those; nil if they ran out
	closed     int           // how many of the candidates would be, if others had closed any before
	anywhere   bool          // any of its nodes may matter
}

// note records a search among some prospects, of which the first few were tried.
func (f *finder) note(c *problem.Class, prospects []prospect, tried int, enough bool) *search {
	s := &search{class: c, owner: f.owner, count: len(prospects), candidates: labels.NewBitset(len(f.Nodes)), tried: labels.NewBitset(len(f.Nodes))}
	for i, p := range prospects {
		s.candidates.Add(int(p.node))
		if i < tried {
			s.tried.Add(int(p.node))
		}
	}
	if enough {
		s.last = new(prospects[tried-1])
	}
	s.anywhere = c.Stateful() || len(f.Counts) > 0
	var query room.Query
	query.Ask(f.Sieve(), c.Asks)
	for node := range query.Among(c.Nodes.Allowed, 0) { // it might go there once its rivals elsewhere have ended
		s.anywhere = s.anywhere || !f.closed.Has(int(node))
	}
	f.searches = append(f.searches, s)
	return s
}

// Unmoved reports whether the reservations, which must be of single pods, would be the same now that
// the pods on a node of their state have changed. Rules between pods are for the caller to consider.
func (r *Reservations) Unmoved(node int32) bool {
	f := r.finder
	if len(r.searches) == 0 {
		return true
	}
	if f.closed.Has(int(node)) {
		return false
	}
	free := make([]int64, len(f.Resources))
	for i, name := range f.Resources {
		left := f.state.Free(name)
		free[i] = left.On(node)
	}
	return !slices.ContainsFunc(r.searches, func(s *search) bool {
		return s.class.Nodes.Allowed.Has(int(node)) && !s.absorbs(f, node, free)
	})
}

// absorbs takes in what a node now has free, and reports whether the search would end as it did.
func (s *search) absorbs(f *finder, node int32, free []int64) bool {
	if s.anywhere || s.tried.Has(int(node)) || !slices.ContainsFunc(s.class.Asks, func(ask problem.Ask) bool { return free[ask.Resource] < ask.Amount }) {
		return false
	}
	f.owner = s.owner
	p, before := f.prospect(s.class, node, free), s.count
	if p.slots > 0 && (s.last == nil || p.compare(*s.last) < 0) {
		return false
	}
	if is := p.slots > 0; is != s.candidates.Has(int(node)) {
		s.candidates[node/64] ^= 1 << (node % 64)
		s.count--
		if is {
			s.count += 2
		}
	}
	return 2*s.closed > before == (2*s.closed > s.count)
}
