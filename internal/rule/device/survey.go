package device

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// This file works out what holds of a spec on each node, whatever is in use.
//
// On some nodes kube-scheduler may end in an error, or not, depending on which free devices it looks
// at first. Those are ruled out, so that no placement rests on that order.

// survey fills in a spec's masks and preferences. It returns an error if they leave no node, and
// something on the way could not be evaluated.
func (r *Rules) survey(s *spec) error {
	var trouble error
	left := labels.FullBitset(len(r.Nodes))
	allow := func(q *request, detail string, keep func(node int32) bool) (anyOut bool) {
		nodes := r.nodesWhere(func(node int32) bool { return q.waivedOn(node) || keep(node) })
		anyOut = nodes.Count() < len(r.Nodes)
		if anyOut {
			s.masks = append(s.masks, rule.Mask{Objection: model.Objection{Cause: model.CauseDevice, Detail: detail}, Nodes: nodes})
			left.And(nodes)
		}
		return anyOut
	}
	for i := range s.requests {
		q := &s.requests[i]
		for _, a := range q.asks {
			for _, t := range r.troubles(s, a) {
				err := fmt.Errorf("request %q: %w", a.name, t.err)
				anyOut := allow(q, "node(s) could not be evaluated for "+err.Error(), func(node int32) bool { return !t.troubled.Has(int(node)) })
				if anyOut {
					trouble = cmp.Or(trouble, err)
				}
			}
			if a.count == 0 {
				for _, flaw := range r.distinct(func(h *host) string { return h.flaw }) {
					allow(q, fmt.Sprintf("node(s) could not be evaluated for request %q of all devices, as they had %s", a.name, flaw), func(node int32) bool { return r.hosts[node].flaw != flaw })
				}
				allow(q, fmt.Sprintf("node(s) could not be evaluated for request %q of all devices, as some could break a constraint", a.name), func(node int32) bool { return !r.mayBreak(s, i, a, node) })
			}
			s.fragile = s.fragile || a.admin && (a.counted || !a.exclusive)
		}
		possible := r.rank(s, q)
		for _, what := range r.distinct(func(h *host) string { return cmp.Or(h.unsupported, h.flaw) }) {
			anyOut := allow(q, fmt.Sprintf("node(s) had %s and too few other devices for %s", what, q.describe()), func(node int32) bool {
				return possible.Has(int(node)) || cmp.Or(r.hosts[node].unsupported, r.hosts[node].flaw) != what
			})
			if anyOut && slices.ContainsFunc(r.hosts, func(h host) bool { return h.unsupported == what }) {
				trouble = cmp.Or(trouble, error(unsupported{fmt.Errorf("request %q: %s are not supported", q.name, what)}))
			}
		}
		allow(q, "node(s) had too few untainted devices for "+q.describe(), func(node int32) bool {
			return possible.Has(int(node)) || !slices.ContainsFunc(q.asks, func(a *ask) bool { return a.usableOn[node] < a.size(node) && a.size(node) <= a.selectedOn[node] })
		})
		allow(q, "node(s) had too few matching devices for "+q.describe(), func(node int32) bool { return possible.Has(int(node)) })
	}
	if left.Count() > 0 {
		return nil
	}
	return trouble
}

// nodesWhere returns the nodes that pass a test. Equal sets share their memory.
func (r *Rules) nodesWhere(test func(node int32) bool) labels.Bitset {
	nodes := labels.NewBitset(len(r.Nodes))
	for node := range r.Nodes {
		if test(int32(node)) {
			nodes.Add(node)
		}
	}
	return r.intern(nodes)
}

// intern returns the one copy of a set that the plan uses.
func (r *Rules) intern(nodes labels.Bitset) labels.Bitset {
	var key []byte
	for _, word := range nodes {
		key = model.AppendInt(key, int64(word))
	}
	if r.sets[string(key)] == nil {
		r.sets[string(key)] = nodes
	}
	return r.sets[string(key)]
}

// distinct returns, in order, the different things that are said of the hosts.
func (r *Rules) distinct(say func(*host) string) (all []string) {
	for i := range r.hosts {
		if text := say(&r.hosts[i]); text != "" {
			all = append(all, text)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// troubles returns the nodes where an ask cannot be evaluated, by error.
func (r *Rules) troubles(s *spec, a *ask) (all []*selection) {
	if a.err != nil {
		all = append(all, &a.selection)
	}
	for _, i := range a.constraints {
		c := &s.constraints[i]
		if !slices.Contains(c.values, listed) {
			continue
		}
		lists := &selection{troubled: labels.NewBitset(len(r.Nodes))}
		err := unsupported{fmt.Errorf("attribute %s is a list, and DRAListTypeAttributes is not supported", c.name)}
		for d := range a.usable.All() {
			if c.values[d] == listed {
				lists.trouble(&r.devices[d], err)
			}
		}
		if lists.err != nil {
			all = append(all, lists)
		}
	}
	return all
}

// mayBreak reports whether the devices of an ask for all of them break a constraint, on their own
// or beside some device that an earlier request could take.
func (r *Rules) mayBreak(s *spec, request int, a *ask, node int32) bool {
	for _, i := range a.constraints {
		c := &s.constraints[i]
		var values []int32
		for d := range r.hosts[node].among(a.usable) {
			if !c.admits(values, d) {
				return true
			}
			values = append(values, c.values[d])
		}
		for _, q := range s.requests[:request] {
			for _, earlier := range q.asks {
				if len(values) == 0 || !slices.Contains(earlier.constraints, i) {
					continue
				}
				for d := range r.hosts[node].among(earlier.usable) {
					if c.values[d] > absent && !c.admits(values, d) {
						return true
					}
				}
			}
		}
	}
	return false
}

// admits reports whether a device may join those that have some values.
func (c *constraint) admits(values []int32, d int32) bool {
	value := c.values[d]
	if c.distinct {
		return value > absent && !slices.Contains(values, value)
	}
	return value > absent && (len(values) == 0 || values[0] == value)
}

// rank makes a spec prefer the nodes that have the devices for a request's earlier alternatives,
// and returns those that have them for any.
func (r *Rules) rank(s *spec, q *request) (possible labels.Bitset) {
	const fullWeight = 100
	var better []labels.Bitset
	possible = labels.NewBitset(len(r.Nodes))
	for _, a := range q.asks {
		better = append(better, possible)
		possible = r.nodesWhere(func(node int32) bool {
			earlier, now := possible.Has(int(node)), a.possible(node)
			if earlier && now {
				s.fragile, s.choices = true, max(s.choices, len(q.asks))
			}
			return earlier || now
		})
	}
	for _, nodes := range better {
		if count := nodes.Count(); count > 0 && count < possible.Count() {
			s.preferred = append(s.preferred, rule.Preference{Weight: int32(max(fullWeight/(len(q.asks)-1), 1)), Nodes: nodes})
		}
	}
	return possible
}
