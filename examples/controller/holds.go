package main

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
)

const (
	// The wait after a failure doubles from firstDelay to longestDelay.
	firstDelay   = 500 * time.Millisecond
	longestDelay = time.Minute
	// gangFailures is through how many failures, or about a minute, a half-bound gang keeps its room.
	gangFailures = 7
	// retryShare is the part of the rate limit that pods which have failed may use, so that
	// any number of them leave the rest to the others.
	retryShare = 0.1
	// replanPeriod is how often a pod that waits for victims or volumes gets a new plan all the
	// same. Room may have come free elsewhere, or the provisioner may have given up on the node.
	replanPeriod = 5 * time.Second
)

// hold keeps pods out of plans. Unlike an assumed pod, a held one does not count as running,
// so nothing comes to rely on it.
type hold struct {
	pods  []flowsched.Placement // Node is where the pod's room is kept, or ""
	until time.Time
	ready func() bool // if not nil, it may end the hold sooner

	// failures, if not 0, are those of its one pod, whose next try must fit in retryShare.
	failures int
	status   // that its pods should have, unless that is empty
}

// holds are the holds in force, and what is remembered between them.
type holds struct {
	active   map[*hold]struct{}
	over     []*hold // for the next round to end
	failures map[flowsched.PodRef]int
	retries  *rate.Limiter
}

func newHolds(qps rate.Limit) *holds {
	return &holds{active: map[*hold]struct{}{}, failures: map[flowsched.PodRef]int{}, retries: rate.NewLimiter(qps*retryShare, int(qps*retryShare)+1)}
}

func (c *controller) hold(h *hold) {
	for _, p := range h.pods {
		c.scheduler.Hold(p.PodRef, p.Node)
	}
	c.holds.active[h] = struct{}{}
}

// settle takes the outcome of a step that has ended.
func (c *controller) settle(s *step) {
	delete(c.queue.flying, s)
	if !slices.ContainsFunc(s.members, func(m *member) bool { return !m.bound }) {
		s.state = bound
		return
	}
	s.state, c.due = dropped, true
	if s.prepared {
		c.hold(c.untilReady(s))
		return
	}
	c.forgetEvictions(s)
	var worst *member
	for _, m := range s.members {
		if m.failed() {
			c.monitor.failed.Inc()
			c.holds.failures[m.PodRef]++
			slog.Warn("placement failed", "pod", m.String(), "failures", c.holds.failures[m.PodRef], "error", m.err)
			if worst == nil || c.holds.failures[m.PodRef] > c.holds.failures[worst.PodRef] {
				worst = m
			}
		}
	}
	halfBound := slices.ContainsFunc(s.members, func(m *member) bool { return m.bound || m.completes })
	unbound := slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m.bound })
	if halfBound && worst != nil && c.holds.failures[worst.PodRef] <= gangFailures {
		c.hold(c.afterFailure(worst, unbound, true))
		return
	}
	for _, m := range unbound {
		if m.failed() {
			c.hold(c.afterFailure(m, []*member{m}, false))
		} else {
			c.scheduler.Forget(m.PodRef)
		}
	}
}

func (m *member) failed() bool { return m.err != nil && !errors.Is(m.err, errCalledOff) }

// forget takes back a step that has not started.
func (c *controller) forget(s *step) {
	c.forgetEvictions(s)
	for _, m := range s.members {
		c.scheduler.Forget(m.PodRef)
	}
}

// untilReady returns a hold that keeps a step's room until its victims are gone and its prerequisites are met.
func (c *controller) untilReady(s *step) *hold {
	h := &hold{until: time.Now().Add(replanPeriod), status: status{gist: gist{reason: v1.PodReasonUnschedulable, why: whyNominated}}}
	var what []string
	var conditions []func() bool
	for _, v := range s.victims {
		what = append(what, "preempted pods to leave")
		conditions = append(conditions, func() bool { return c.cluster.pod(v.PodRef).Pod == nil })
	}
	for _, m := range s.members {
		h.pods = append(h.pods, m.Placement)
		for _, p := range m.prerequisites {
			if p.met != nil {
				what, conditions = append(what, p.what), append(conditions, p.met)
			}
		}
	}
	const mostNamed = 3
	what = slices.Compact(what)
	if len(what) > mostNamed {
		what = append(what[:mostNamed], "more")
	}
	h.message = "The pod has a node, and is waiting for " + strings.Join(what, " and ") + "."
	h.ready = func() bool { return !slices.ContainsFunc(conditions, func(met func() bool) bool { return !met() }) }
	return h
}

// afterFailure returns a hold that puts off the pods' next try. They keep their room after a first
// failure, which is likely to pass, and if a gang is half bound without them.
func (c *controller) afterFailure(failed *member, pods []*member, halfBound bool) *hold {
	failures := c.holds.failures[failed.PodRef]
	h := &hold{
		until:  time.Now().Add(min(firstDelay<<min(failures-1, 10), longestDelay)),
		status: status{gist{reason: v1.PodReasonSchedulerError, why: whyFailed}, failed.err.Error()},
	}
	if !halfBound {
		h.failures = failures
	}
	for _, m := range pods {
		p := m.Placement
		if failures > 1 && !halfBound {
			p.Node = ""
		}
		h.pods = append(h.pods, p)
	}
	return h
}

// reviewHolds marks the holds that are over, and asks for a round to end them.
func (c *controller) reviewHolds() {
	gone := func(ref flowsched.PodRef) bool { return c.cluster.unbound(ref) == nil }
	maps.DeleteFunc(c.holds.failures, func(ref flowsched.PodRef, _ int) bool { return gone(ref) })
	now := time.Now()
	var retries []*hold
	end := func(h *hold) {
		delete(c.holds.active, h)
		c.holds.over, c.due = append(c.holds.over, h), true
	}
	for h := range c.holds.active {
		switch expired := now.After(h.until); {
		case h.failures == 0 && (expired || h.ready != nil && h.ready()), h.failures > 0 && gone(h.pods[0].PodRef):
			end(h)
		case expired:
			retries = append(retries, h)
		}
	}
	// Those that have failed least go first, so a passing failure does not wait behind lasting ones.
	slices.SortFunc(retries, func(a, b *hold) int { return cmp.Or(cmp.Compare(a.failures, b.failures), a.until.Compare(b.until)) })
	for _, h := range retries {
		if p := &h.pods[0]; c.holds.retries.Allow() {
			end(h)
		} else if p.Node != "" {
			p.Node, c.due = "", true
			c.scheduler.Hold(p.PodRef, "")
		}
	}
}

// releaseHolds ends the holds that are over. A plan follows at once, so no other pod finds their room free first.
func (c *controller) releaseHolds() {
	for _, h := range c.holds.over {
		for _, p := range h.pods {
			c.scheduler.Forget(p.PodRef)
		}
	}
	c.holds.over = nil
}
