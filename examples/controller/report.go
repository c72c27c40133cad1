package main

import (
	"context"
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

// reportWaiting writes on each waiting pod why it waits. It runs beside the rounds,
// so that thousands of such pods do not delay a bind.
func (c *controller) reportWaiting(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case waiting := <-c.waiting:
			for _, p := range waiting {
				// A conflict means that the pod has changed, which brings a round of its own.
				err := c.report(ctx, p)
				if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
					slog.Warn("writing a condition", "pod", p.String(), "error", err)
					time.AfterFunc(maxDelay, c.wake)
				}
			}
		}
	}
}

func (c *controller) report(ctx context.Context, p flowsched.Pending) error {
	pod := c.pod(p.PodRef)
	if pod == nil || pod.Spec.NodeName != "" || p.Reason == flowsched.NotAdmitted { // a held pod is not unschedulable
		return nil
	}
	conditions, changed := flowsched.SetCondition(&pod.Status, p.Condition(), time.Now())
	if !changed {
		return nil
	}
	updated := pod.DeepCopy()
	updated.Status.Conditions = conditions
	// The resource version makes this fail if the pod has been bound meanwhile.
	_, err := c.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	if reason := flowsched.EventReason(&pod.Status, p.Condition()); err == nil && reason != "" {
		c.event(p.PodRef, v1.EventTypeWarning, reason, p.Message)
	}
	return err
}

func (c *controller) event(pod flowsched.PodRef, kind, reason, message string) {
	c.events.Event(&v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, kind, reason, message)
}
