package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/flowsched/flowsched"
)

// pause lets events gather between rounds, so that a burst of pods is planned together.
const pause = 50 * time.Millisecond

// controller lasts for one term as leader.
type controller struct {
	client    kubernetes.Interface
	events    record.EventRecorder
	scheduler *flowsched.Scheduler

	pods    listers.PodLister
	claims  listers.PersistentVolumeClaimLister
	volumes listers.PersistentVolumeLister

	changed chan struct{}            // a round is due
	waiting chan []flowsched.Pending // of the latest plan, to be reported
	holds   map[flowsched.PodRef]hold
	only    map[types.NamespacedName]bool // if not nil, the gangs to which plans are limited
}

// lead schedules until ctx ends. It starts from a fresh list of the cluster, and needs
// nothing from the leader before.
func lead(ctx context.Context, api *rest.Config, client kubernetes.Interface, config flowsched.Config) error {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	c := &controller{
		client:  client,
		events:  broadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: config.SchedulerName}),
		changed: make(chan struct{}, 1),
		waiting: make(chan []flowsched.Pending, 1),
		holds:   map[flowsched.PodRef]hold{},
	}
	config.Hooks.Admit = func() func([]*v1.Pod) error { return c.admit }
	custom, err := dynamic.NewForConfig(api)
	if err != nil {
		return err
	}
	c.scheduler, err = flowsched.New(config)
	if err != nil {
		return err
	}
	if err := c.watch(ctx, custom); err != nil {
		return err
	}
	slog.Info("leading", "schedulerName", config.SchedulerName)
	go c.reportWaiting(ctx)
	if err := c.finishGangs(ctx); err != nil {
		return err
	}
	for {
		finished, err := c.round(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case finished:
			select {
			case <-ctx.Done():
			case <-c.changed:
				time.Sleep(pause)
			}
		}
	}
}

// finishGangs completes the gangs that the leader before left half bound. That leader
// had given them their room, so they go ahead even of more urgent pods that have
// arrived since. Failed binds are retried here for a few seconds.
func (c *controller) finishGangs(ctx context.Context) error {
	plan, err := c.scheduler.Plan(ctx)
	if err != nil {
		return err
	}
	c.only = map[types.NamespacedName]bool{}
	defer func() { c.only = nil }()
	for _, g := range plan.Gangs {
		if g.Running > 0 && g.Running < g.Minimum {
			c.only[types.NamespacedName{Namespace: g.Namespace, Name: g.Name}] = true
		}
	}
	for tries := 0; len(c.only) > 0 && tries < 20; tries++ {
		if finished, err := c.round(ctx); err != nil || finished && len(c.holds) == 0 {
			return err
		}
		time.Sleep(minDelay)
	}
	return nil
}

// wake asks for a round.
func (c *controller) wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// round makes a plan and carries out as much of it as it can. What is left over is
// forgotten, to be planned again.
func (c *controller) round(ctx context.Context) (finished bool, err error) {
	plan, err := c.withHolds().Plan(ctx)
	if err != nil {
		return false, err
	}
	if err := c.scheduler.Assume(plan); errors.Is(err, flowsched.ErrStale) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	bound := c.carryOut(ctx, plan.Placements)
	for _, p := range plan.Placements[bound:] {
		c.scheduler.Forget(p.PodRef)
	}
	if len(plan.Placements) > 0 {
		slog.Info("round", "placed", len(plan.Placements), "bound", bound, "waiting", len(plan.Pending))
	}
	select {
	case <-c.waiting: // out of date
	default:
	}
	c.waiting <- plan.Pending
	return bound == len(plan.Placements), nil
}

// pod returns the cached pod, or nil if it is gone.
func (c *controller) pod(ref flowsched.PodRef) *v1.Pod {
	if pod, err := c.pods.Pods(ref.Namespace).Get(ref.Name); err == nil && pod.UID == ref.UID {
		return pod
	}
	return nil
}
