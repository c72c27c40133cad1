package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

const (
	// tick is how often the loop looks at the rate limit, the holds and the conditions.
	tick = 50 * time.Millisecond
	// backlogPause is the least time between rounds while placements wait for the rate limit.
	// Such a round plans them all again, and is in no hurry.
	backlogPause = 250 * time.Millisecond
	// drainTimeout is how long a leader that is told to stop goes on with what it has begun. With
	// the release of the lease, it fits in the 30 seconds that a pod has by default.
	drainTimeout = 20 * time.Second
)

// controller lasts for one term as leader. One goroutine, the loop, makes the plans and
// decides what is assumed or held. Steps make their requests beside it.
type controller struct {
	name      string
	api       *clients
	events    record.EventRecorder
	monitor   *monitor
	scheduler *flowsched.Scheduler
	cluster   *cluster
	volcano   *volcano
	stop      context.Context // ends when the program is told to stop

	// Only the loop touches these.
	queue     *queue
	holds     *holds
	reporter  *reporter
	evicting  map[flowsched.PodRef]bool // the victims that some step has, or has evicted
	due       bool                      // something has changed since the last round
	nextRound time.Time                 // the earliest, with an empty queue
	nextRedo  time.Time                 // the earliest, with a backlog
}

// lead schedules until stop ends, and then finishes what it has begun. When term ends, it
// drops everything. It starts from a fresh list of the cluster, and needs nothing from the
// leader before.
func lead(term, stop context.Context, api *clients, config flowsched.Config, m *monitor) error {
	m.alive()
	term, end := context.WithCancel(term)
	defer end()
	// Plans and watches end with ctx, which also carries the error of a watch that cannot go on.
	ctx, fail := context.WithCancelCause(term)
	defer fail(nil)
	defer context.AfterFunc(stop, func() { fail(nil) })()

	scheduler, err := flowsched.New(config)
	if err != nil {
		return err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(term))
	broadcaster.StartRecordingToSink(&corev1.EventSinkImpl{Interface: api.events.Events("")})
	c := &controller{
		name: config.SchedulerName, api: api, monitor: m, scheduler: scheduler, stop: ctx,
		events:   broadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: config.SchedulerName}),
		cluster:  newCluster(),
		volcano:  newVolcano(config.SchedulerName),
		queue:    newQueue(),
		evicting: map[flowsched.PodRef]bool{},
		holds:    newHolds(api.limit.Limit()),
		reporter: newReporter(api.limit.Limit()),
	}
	if err := c.watch(term, fail); err != nil {
		return err
	}
	c.releaseLeftovers(ctx)
	go c.volcano.writePhases(ctx, api)
	slog.Info("leading", "schedulerName", c.name)
	m.leader.Set(1)
	defer m.leader.Set(0)
	err = c.loop(term)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	fail(err)
	slog.Info("stopping", "stepsInFlight", len(c.queue.flying))
	if unsettled := c.drain(term); unsettled != nil {
		return unsettled
	}
	return err
}

// loop plans, starts steps and takes their outcomes, until it is told to stop.
func (c *controller) loop(term context.Context) error {
	if err := c.favourShortGangs(); err != nil {
		return err
	}
	ticker, pause := time.NewTicker(tick), time.NewTimer(0)
	for c.due = true; c.stop.Err() == nil; {
		c.monitor.alive()
		wait := time.Until(c.nextRound)
		if c.queue.backlog() > 0 {
			wait = time.Until(c.nextRedo)
		}
		if c.due && wait > 0 {
			pause.Reset(wait)
		} else if c.due {
			if err := c.round(); err != nil {
				return err
			}
		}
		c.dispatch(term)

		select {
		case <-c.stop.Done():
		case <-pause.C:
		case <-c.cluster.changed:
			c.due = true
		case s := <-c.queue.ended:
			c.settle(s)
		case <-ticker.C:
			c.queue.refill(c.api.limit)
			c.reviewHolds()
			c.report()
		}
	}
	return nil
}

// round makes a plan, assumes it and queues its steps. What was still queued is planned
// afresh with the new pods, so an urgent pod goes ahead and a backlog is packed as one batch.
func (c *controller) round() error {
	start := time.Now()
	for _, s := range c.queue.takeBack() {
		c.forget(s)
	}
	c.releaseHolds()
	select {
	case <-c.cluster.changed: // this plan will see it
	default:
	}
	version := c.cluster.version()
	plan, err := c.scheduler.Plan(c.stop)
	if err != nil {
		return err
	}
	err = c.scheduler.Assume(plan)
	switch {
	case errors.Is(err, flowsched.ErrStale):
		c.due, c.reporter.pending = true, nil
	case err != nil:
		return err
	default:
		c.queue.fill(c.steps(plan, version))
		c.due, c.reporter.pending = false, plan.Pending
	}
	c.reporter.outdated = true

	// Rounds get at most half of the loop's time, and a tenth while there is a backlog.
	took := time.Since(start)
	c.monitor.roundDuration.Observe(took.Seconds())
	c.nextRound, c.nextRedo = time.Now().Add(took), time.Now().Add(max(9*took, backlogPause))
	return nil
}

// favourShortGangs holds all other pods back for a moment if the leader before left gangs half
// bound. It had given those their room, so they go ahead even of more urgent pods.
func (c *controller) favourShortGangs() error {
	plan, err := c.scheduler.Plan(c.stop)
	if err != nil {
		return err
	}
	short := shortGangs(plan)
	if len(short) == 0 {
		return nil
	}
	others := &hold{until: time.Now().Add(drainTimeout), ready: func() bool { return c.queue.backlog() == 0 && !c.nextRound.IsZero() }}
	for _, pod := range c.scheduler.Snapshot().Pods {
		key, _ := gang.KeyOf(pod)
		if pod.Spec.SchedulerName == c.name && pod.Spec.NodeName == "" && !short[types.NamespacedName{Namespace: key.Namespace, Name: key.Name}] {
			others.pods = append(others.pods, flowsched.Placement{PodRef: refOf(pod), Node: pod.Status.NominatedNodeName})
		}
	}
	c.hold(others)
	return nil
}

// shortGangs returns the gangs that are partly bound, and below their minimum.
func shortGangs(plan *flowsched.Plan) map[types.NamespacedName]bool {
	short := map[types.NamespacedName]bool{}
	for _, g := range plan.Gangs {
		if g.Running > 0 && g.Running < g.Minimum {
			short[types.NamespacedName{Namespace: g.Namespace, Name: g.Name}] = true
		}
	}
	return short
}

// drain waits for the steps in flight. Those that have written nothing yet give up, and
// the others finish without a rate limit, so that no gang is left half bound.
func (c *controller) drain(term context.Context) error {
	c.api.limit.SetLimit(rate.Inf)
	timeout := time.After(drainTimeout)
	for len(c.queue.flying) > 0 {
		select {
		case s := <-c.queue.ended:
			c.settle(s)
		case <-timeout:
			return errUnsettled
		case <-term.Done():
			return errUnsettled
		}
	}
	return nil
}

func (c *controller) event(pod flowsched.PodRef, kind, reason, message string) {
	c.events.Event(&v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, kind, reason, message)
}

func refOf(pod *v1.Pod) flowsched.PodRef {
	return flowsched.PodRef{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
