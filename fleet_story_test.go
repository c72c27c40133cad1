package flowsched_test

import (
	"slices"
	"strconv"
	"strings"

	"github.com/flowsched/flowsched"
)

// playFleet plays the lines of a story that are about nodes.
func (s *story) playFleet(verb, rest string) {
	if verb == "template" {
		s.catalog = append(s.catalog, s.object(rest))
		return
	}
	catalog, err := flowsched.ReadCatalog(s.catalog...)
	if err != nil {
		s.say("%v", err)
		return
	}
	c := fleetCase{Snapshot: s.Snapshot(), config: s.config, options: flowsched.FleetOptions{Catalog: catalog}}
	allow := map[string]*bool{"bare": &c.options.MoveBare, "local": &c.options.MoveLocalStorage, "marked": &c.options.MoveMarked}
	for word := range strings.FieldsSeq(rest) {
		if moves, limited := strings.CutPrefix(word, "moves="); limited {
			c.options.MaxMoves = new(must(strconv.Atoi(moves)))
		} else if allow[word] != nil {
			*allow[word] = true
		} else {
			c.drained = append(c.drained, word)
		}
	}
	plan, err := s.askLive(verb, c)
	if err != nil {
		s.say("%v", err)
		return
	}
	want(s, "answer for the snapshot", c.answer(s, verb), withoutObjects(plan))
	s.tellFleet(verb, plan)
}

func (s *story) askLive(verb string, c fleetCase) (*flowsched.FleetPlan, error) {
	switch verb {
	case "provision":
		return s.Provision(s.Context(), c.options)
	case "drain":
		return s.Drain(s.Context(), c.drained, c.options)
	case "consolidate":
		return s.Consolidate(s.Context(), c.options)
	}
	return s.Defragment(s.Context(), c.options)
}

func (s *story) tellFleet(verb string, plan *flowsched.FleetPlan) {
	for i, step := range plan.Steps {
		var parts, added, evicted, placed []string
		for _, node := range step.Added {
			added = append(added, node.Name)
		}
		for _, move := range step.Evictions {
			evicted = append(evicted, move.Name)
		}
		for _, p := range step.Placements {
			at := slices.IndexFunc(step.Added, func(n flowsched.NewNode) bool { return n.Name == p.Node })
			if verb == "provision" && at >= 0 { // which replica goes to which of its nodes is left to chance
				p.Name, p.Node = appOf(p.Name), step.Added[at].Template
			}
			placed = append(placed, p.Name+":"+p.Node)
		}
		slices.Sort(evicted)
		slices.Sort(placed)
		for j, names := range [][]string{added, evicted, step.Removed, placed} {
			if len(names) > 0 {
				parts = append(parts, []string{"add ", "evict ", "remove ", "place "}[j]+strings.Join(names, " "))
			}
		}
		if len(parts) > 0 {
			s.say("%d. %s", i+1, strings.Join(parts, "; "))
		}
	}
	s.say("cost %v to %v%s", plan.CostBefore, plan.CostAfter, map[bool]string{true: ", limited"}[plan.Limited])
	var names []string
	for i, p := range plan.Pending {
		names = append(names, p.Name)
		if i+1 == len(plan.Pending) || plan.Pending[i+1].Message != p.Message {
			s.say("%s: %s: %s", strings.Join(names, " "), p.Reason, p.Message)
			names = nil
		}
	}
	for _, kept := range plan.Kept {
		s.say("%s is kept: %s", kept.Node, kept.Message)
	}
	for _, warning := range plan.Warnings {
		s.say("warning: %s", warning)
	}
}
