package preempt

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/labels"
)

// Where bounds are loose, as among gangs and budgets, a class compares only so many nodes that have
// an option, and a few more for each pod. With all of them, BenchmarkAwkward grows as classes times nodes.
const (
	firstLooks = 100
	moreLooks  = 4
	// Very many classes share a budget of first looks.
	allLooks, fewestLooks = 25_000, 12
	// After so many leads without an option, a class whose pods have changed where it may go lists them afresh.
	maxMisses = 64
)

// search seats the pods of a class, each by the least harmful option. Options are kept from pod to pod, and checked before use.
type search struct {
	*Evictor
	class  *problem.Class
	within labels.Bitset
	needed []int32 // the nodes whose victims some placements have turned out to rest on

	thorough bool // it looks at the propped nodes too

	// These are of one run.
	leads   *leads
	options []option // the best first
	looks   int      // that are left
	misses  int      // leads without an option
}

// run seats up to n pods from one listing of the leads, and returns how many.
func (s *search) run(n int32) (seated int32) {
	s.begin(n)
	for seated < n && s.ctx.Err() == nil && (s.misses <= maxMisses || seated == 0 || !s.class.Ordered) {
		switch {
		case s.worthALook():
			s.look(s.leads.pop())
		case len(s.options) == 0:
			return seated
		default:
			seated += s.takeBest(n - seated)
		}
	}
	return seated
}

func (s *search) begin(pods int32) {
	s.leads, s.options = s.newLeads(s.class, s.within, int(pods)+moreLooks), nil
	s.looks, s.misses = min(max(allLooks/len(s.Classes), fewestLooks), firstLooks), 0
	for _, node := range s.needed {
		s.leads.nodes.Remove(int(node))
	}
	if s.propped != nil && !s.thorough {
		s.leads.nodes.AndNot(s.propped)
	}
	if node := s.class.Nominated; node >= 0 && s.leads.nodes.Has(int(node)) {
		if o, ok := s.option(s.class, node); ok {
			s.options, s.looks = append(s.options, o), moreLooks
		}
	}
}

// order lets a nominated pod go elsewhere only for less harm.
func (s *search) order(a, b option) int {
	return cmp.Or(a.harm.Compare(b.harm), model.TrueFirst(a.node == s.class.Nominated, b.node == s.class.Nominated), a.compare(b))
}

// worthALook reports whether there is a lead that may be better than the best option.
func (s *search) worthALook() bool {
	if s.hasty && s.misses >= hastyMisses {
		return false
	}
	if len(s.options) == 0 {
		return s.leads.remain()
	}
	best := s.options[0]
	if s.looks <= 0 || best.node == s.class.Nominated && (s.misses > moreLooks || best.harm == queue.Harm{}) {
		return false
	}
	lead, found := s.leads.peek()
	return found && s.order(lead, best) < 0
}

func (s *search) look(node int32) {
	s.looked++
	o, ok := s.option(s.class, node)
	if !ok {
		s.misses++
		s.review(s.class, node)
		if slices.ContainsFunc(s.residents(node), s.isPillar) {
			s.needed = append(s.needed, node)
			s.propped.Add(int(node))
		}
		return
	}
	s.looks--
	s.offer(o)
}

func (s *search) offer(o option) {
	i, _ := slices.BinarySearchFunc(s.options, o, s.order)
	s.options = slices.Insert(s.options, i, o)
}

// takeBest seats a pod by the best option unless that has got worse, and then others in the room left over. It returns how many.
func (s *search) takeBest(pods int32) (seated int32) {
	stale := s.options[0]
	s.options = s.options[1:]
	fresh, ok := s.option(s.class, stale.node)
	if ok && fresh.compare(stale) <= 0 {
		taken := s.seat(s.class, fresh)
		if !taken && s.findPillars(fresh.victims) {
			s.look(fresh.node)
			return 0
		} else if !taken {
			s.needed = append(s.needed, fresh.node)
			return 0
		}
		seated, s.looks = 1+s.picker.Fill(s.class, pods-1, s.within), max(s.looks, 0)+moreLooks
		fresh, ok = s.option(s.class, stale.node)
	}
	if ok {
		s.offer(fresh)
	}
	return seated
}

// seat evicts the victims and places a pod, unless earlier placements rest on them.
func (e *Evictor) seat(c *problem.Class, o option) bool {
	return e.Try(func() bool {
		e.remove(o.victims, c)
		if !e.Fits(c, o.node) || !e.bearsLoss(o.victims) {
			return false
		}
		e.Place(c, o.node)
		return true
	})
}
