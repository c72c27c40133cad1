package main

import (
	"errors"
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

// The wait after a failed bind doubles from minDelay to maxDelay.
const (
	minDelay = 250 * time.Millisecond
	maxDelay = 30 * time.Second
)

// hold keeps the room of a pod that was placed but could not be bound yet. Unlike an
// assumed pod, a held one does not count as running, so nothing comes to rely on it.
// Only the goroutine that makes the rounds touches holds.
type hold struct {
	flowsched.Placement
	until   time.Time
	blocked bool          // the pod is kept out of plans too
	delay   time.Duration // after its last failure
}

var errHeld = errors.New("held back by the controller")

// admit is the scheduler's admission hook.
func (c *controller) admit(pods []*v1.Pod) error {
	for _, pod := range pods {
		if c.holds[flowsched.PodRef{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}].blocked {
			return errHeld
		}
		if c.only != nil {
			if key, _ := gang.KeyOf(pod); !c.only[types.NamespacedName{Namespace: key.Namespace, Name: key.Name}] {
				return errHeld
			}
		}
	}
	return nil
}

// withHolds ends the holds that are over. It returns the scheduler to plan with: if
// any are left, a fork in which those pods are nominated to their nodes.
func (c *controller) withHolds() *flowsched.Scheduler {
	view := c.scheduler
	for ref, h := range c.holds {
		pod := c.pod(ref)
		if pod == nil || pod.Spec.NodeName != "" {
			delete(c.holds, ref)
			continue
		}
		over := !time.Now().Before(h.until)
		h.blocked = h.blocked && !over && !c.volumesReady(h.Placement)
		c.holds[ref] = h
		if over {
			continue
		}
		if view == c.scheduler {
			view = c.scheduler.Fork()
		}
		nominated := *pod
		nominated.Status.NominatedNodeName = h.Node
		_ = view.Upsert(&nominated) // the scheduler has taken this pod before
	}
	return view
}

// reserve keeps the room of gang members that wait only for another member.
func (c *controller) reserve(members []flowsched.Placement) {
	for _, p := range members {
		c.put(hold{Placement: p, delay: c.holds[p.PodRef].delay}, maxDelay)
	}
}

// holdForVolumes blocks a pod until its claims are bound. It gets a new plan now and
// then, in case the provisioner has given up on the node.
func (c *controller) holdForVolumes(p flowsched.Placement) {
	c.event(p.PodRef, v1.EventTypeNormal, "WaitingForVolumes", "Waiting for volumes on "+p.Node)
	c.put(hold{Placement: p, blocked: true}, maxDelay)
}

func (c *controller) holdAfterFailure(p flowsched.Placement, err error) {
	delay := min(max(2*c.holds[p.PodRef].delay, minDelay), maxDelay)
	slog.Warn("bind failed", "pod", p.String(), "node", p.Node, "retryIn", delay, "error", err)
	c.event(p.PodRef, v1.EventTypeWarning, "FailedScheduling", "Binding to "+p.Node+" failed: "+err.Error())
	c.put(hold{Placement: p, blocked: true, delay: delay}, delay)
}

func (c *controller) put(h hold, duration time.Duration) {
	h.until = time.Now().Add(duration)
	c.holds[h.PodRef] = h
	time.AfterFunc(duration, c.wake)
}
