package main

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

// planLifetime is how long a plan is followed before the rest is planned again, in
// the light of what has changed.
const planLifetime = 2 * time.Second

// carryOut binds placements in order, and returns how many. It stops at the first
// that it cannot bind, since those after it may rely on it for their affinity,
// spread or gang.
func (c *controller) carryOut(ctx context.Context, placements []flowsched.Placement) (bound int) {
	deadline, steps := time.Now().Add(planLifetime), c.steps(placements)
	for i, step := range steps {
		if needsVolumes(step) {
			for _, step := range steps[i:] {
				c.startVolumes(ctx, step)
			}
			break
		}
		n := c.bindStep(ctx, step)
		bound += n
		if n < len(step) || time.Now().After(deadline) {
			break
		}
	}
	return bound
}

// steps cuts the placements wherever that splits no gang.
func (c *controller) steps(placements []flowsched.Placement) (steps [][]flowsched.Placement) {
	joined := make([]int, len(placements)) // the last position that must share a step with this one
	first := map[gang.Key]int{}
	for i, p := range placements {
		pod := c.pod(p.PodRef)
		if pod == nil { // just deleted, perhaps from the gang on either side
			joined[max(i-1, 0)] = min(i+1, len(placements)-1)
		} else if key, ok := gang.KeyOf(pod); ok {
			if _, seen := first[key]; !seen {
				first[key] = i
			}
			joined[first[key]] = i
		}
	}
	start, end := 0, 0
	for i := range placements {
		end = max(end, joined[i])
		if i >= end {
			steps, start = append(steps, placements[start:i+1]), i+1
		}
	}
	return steps
}

// bindStep binds one pod or one gang, and returns how many pods it bound. A bind
// cannot be undone, so a gang is rehearsed first.
func (c *controller) bindStep(ctx context.Context, step []flowsched.Placement) (bound int) {
	if len(step) > 1 {
		for _, p := range step {
			if err := c.sendBinding(ctx, p, metav1.DryRunAll); err != nil {
				c.holdAfterFailure(p, err)
				return 0
			}
		}
	}
	for i, p := range step {
		if err := c.bind(ctx, p); err != nil {
			c.reserve(step[i+1:])
			c.holdAfterFailure(p, err)
			return i
		}
		c.event(p.PodRef, v1.EventTypeNormal, "Scheduled", "Assigned "+p.String()+" to "+p.Node)
	}
	return len(step)
}

// bind returns nil if the pod is now on its node. A request can fail and yet take
// effect, and the pod's room must not be given away on a guess, so after an error it
// asks until the server says where the pod is.
func (c *controller) bind(ctx context.Context, p flowsched.Placement) error {
	failure := c.sendBinding(ctx, p)
	if failure == nil {
		return nil
	}
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		pod, err := c.client.CoreV1().Pods(p.Namespace).Get(ctx, p.Name, metav1.GetOptions{})
		if err == nil && pod.UID == p.UID && pod.Spec.NodeName == p.Node {
			failure = nil
		}
		return err == nil || apierrors.IsNotFound(err), nil
	})
	return failure
}

// sendBinding asks the server to bind a pod, which also sets PodScheduled to True.
// The UID keeps it from binding a newer pod of the same name.
func (c *controller) sendBinding(ctx context.Context, p flowsched.Placement, dryRun ...string) error {
	return c.client.CoreV1().Pods(p.Namespace).Bind(ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, UID: p.UID},
		Target:     v1.ObjectReference{Kind: "Node", Name: p.Node},
	}, metav1.CreateOptions{DryRun: dryRun})
}
