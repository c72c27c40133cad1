package main

import (
	"context"
	"slices"

	"golang.org/x/time/rate"
)

const (
	// mostInFlight bounds the steps that wait for an answer. It is high so that a webhook
	// that is slow for some pods does not keep the others waiting.
	mostInFlight = 512
	// overdraft is how long requests may wait for the rate limit before steps are kept back.
	// It keeps the limit busy from one tick to the next, and the rest can be planned again.
	overdraft = 2 * tick
	// lookahead is how many steps that wait for others are passed over to find one that can start.
	lookahead = 64
)

type state uint8

const (
	queued state = iota
	flying
	bound
	dropped // it has ended, and not all its pods are bound
)

// queue decides which steps start when. A plan's order matters only where one step relies on
// another, so the others go by priority and age, and side by side.
type queue struct {
	waiting []*step // of the latest plan, the next first; some may have left the queued state
	flying  map[*step]struct{}
	ended   chan *step
	budget  float64 // how many more pods may start before the next tick
}

func newQueue() *queue {
	return &queue{flying: map[*step]struct{}{}, ended: make(chan *step, mostInFlight)}
}

// fill takes the steps of a new plan, which was made with those in flight assumed.
func (q *queue) fill(steps []*step) {
	if len(steps) == 0 {
		return
	}
	order := make([]*step, 0, len(q.flying)+len(steps))
	for s := range q.flying {
		order = append(order, s)
	}
	for _, s := range steps {
		s.earlier, order = order, append(order, s)
	}
	q.waiting = slices.SortedStableFunc(slices.Values(steps), compareSteps)
}

// backlog returns about how many steps have yet to start. It is 0 only if none has.
func (q *queue) backlog() int {
	for len(q.waiting) > 0 && q.waiting[0].state != queued {
		q.waiting = q.waiting[1:]
	}
	return len(q.waiting)
}

// takeBack empties the queue, and returns the steps that have not started.
func (q *queue) takeBack() []*step {
	steps := slices.DeleteFunc(q.waiting, func(s *step) bool { return s.state != queued })
	q.waiting = nil
	return steps
}

// next returns s if it can start, or else an earlier step that can and that s needs. It returns
// nil if s must wait for one in flight. If it relies on a dropped one, only a new plan can help it.
func (s *step) next() *step {
	if s.earlier != nil {
		s.after, s.earlier = s.reliesOn(s.earlier), nil
	}
	for len(s.after) > 0 && s.after[0].state == bound {
		s.after = s.after[1:]
	}
	switch {
	case len(s.after) == 0:
		s.after = nil // or each step would keep all before it in memory
		return s
	case s.after[0].state == queued:
		return s.after[0].next()
	}
	return nil
}

// refill sets the budget to what the rate limit has room for.
func (q *queue) refill(limit *rate.Limiter) {
	q.budget = limit.Tokens() + float64(limit.Limit())*overdraft.Seconds()
}

// dispatch starts as many steps as the budget allows.
func (c *controller) dispatch(ctx context.Context) {
	q := c.queue
	passed := 0
	for _, s := range q.waiting {
		if q.budget <= 0 || passed == lookahead || len(q.flying) == mostInFlight {
			return
		}
		if s.state != queued {
			continue
		}
		next := s.next()
		if next != s {
			passed++
		}
		if next != nil {
			next.state, q.flying[next] = flying, struct{}{}
			q.budget -= float64(len(next.members))
			go func() {
				c.carryOut(ctx, next)
				q.ended <- next
			}()
		}
	}
}
