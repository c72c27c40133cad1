package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

// victim is an eviction, and what came of it.
type victim struct {
	flowsched.Eviction
	pod     *v1.Pod
	leaving bool // it has been evicted, or was terminating or another step's victim already
}

// assignVictims gives each eviction to the step that it is for, and moves those steps to the
// front. A gang's victims stay together, since it may have to go whole.
func (c *controller) assignVictims(steps []*step, evictions []flowsched.Eviction) {
	if len(evictions) == 0 || len(steps) == 0 { // a plan evicts only to place
		return
	}
	maps.DeleteFunc(c.evicting, func(ref flowsched.PodRef, _ bool) bool { return c.cluster.pod(ref).Pod == nil })
	stepOf, evicts := map[flowsched.PodRef]*step{}, map[gang.Key]*step{}
	for _, s := range steps {
		for _, m := range s.members {
			stepOf[m.PodRef] = s
		}
	}
	for _, e := range evictions {
		pod := c.cluster.pod(e.PodRef).Pod
		if pod == nil {
			continue
		}
		key, inGang := gang.KeyOf(pod)
		s := cmp.Or(evicts[key], stepOf[e.For], steps[0])
		if inGang {
			evicts[key] = s
		}
		s.victims = append(s.victims, &victim{e, pod, pod.DeletionTimestamp != nil || c.evicting[e.PodRef]})
		c.evicting[e.PodRef] = true
	}
	// The plan does not say which other pods it puts in the victims' room, or quota. Those fail their
	// check, and the next plan lists the same victims for them.
	for _, s := range steps {
		if len(s.victims) == 0 {
			s.version = 0
		}
	}
	slices.SortStableFunc(steps, func(a, b *step) int { return cmp.Compare(min(len(b.victims), 1), min(len(a.victims), 1)) })
}

func (s *step) mustEvict() bool {
	return slices.ContainsFunc(s.victims, func(v *victim) bool { return !v.leaving })
}

// preempt nominates the step's pods to their nodes, so that other schedulers leave them the
// room, and evicts its victims. It evicts none unless all pass a dry run.
func (c *controller) preempt(ctx context.Context, s *step) bool {
	evictAll := func(evict func(*victim) error) bool {
		for _, v := range s.victims {
			if v.leaving {
				continue
			}
			if err := evict(v); err != nil {
				s.members[0].err = fmt.Errorf("evicting %v from node %s: %w", v, v.Node, err)
				return false
			}
		}
		return true
	}
	return evictAll(func(v *victim) error { return c.sendEviction(withCheck(ctx, c.running), v, metav1.DryRunAll) }) &&
		s.each(gangWidth, func(m *member) error { return c.nominate(ctx, m) }) &&
		evictAll(func(v *victim) error { return c.evict(ctx, v) })
}

func (c *controller) nominate(ctx context.Context, m *member) error {
	patch := patchOf(metav1.ObjectMeta{UID: m.UID}, "status", v1.PodStatus{NominatedNodeName: m.Node})
	_, err := c.api.CoreV1().Pods(m.Namespace).Patch(ctx, m.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return fmt.Errorf("nominating node %s: %w", m.Node, err)
	}
	return nil
}

// evict goes through the Eviction API, so that the server has the last word on disruption
// budgets. That sets DisruptionTarget, whose reason is then changed to kube-scheduler's. Written
// first, the condition would stay on a pod whose eviction is refused.
func (c *controller) evict(ctx context.Context, v *victim) error {
	if err := c.sendEviction(ctx, v); err != nil {
		return err
	}
	v.leaving = true
	c.monitor.evicted.Inc()
	c.event(v.PodRef, v1.EventTypeNormal, "Preempted", fmt.Sprintf("Preempted by pod %s on node %s", v.For.UID, v.Node))
	why := ": evicted for a pod of higher priority"
	if v.Reclaimed {
		why = ": evicted as its queue is above its share"
	}
	patch := patchOf(metav1.ObjectMeta{UID: v.UID}, "status", v1.PodStatus{Conditions: []v1.PodCondition{{
		Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonPreemptionByScheduler,
		Message: c.name + why, LastTransitionTime: metav1.Now(), ObservedGeneration: v.pod.Generation,
	}}})
	_, err := c.api.CoreV1().Pods(v.Namespace).Patch(ctx, v.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if worthRetrying(ctx, err) {
		slog.Warn("writing why a pod was evicted", "pod", v.String(), "error", err)
	}
	return nil
}

// sendEviction returns nil too if the pod is gone already.
func (c *controller) sendEviction(ctx context.Context, v *victim, dryRun ...string) error {
	// Without MaxRetries, a budget that is behind would keep the client asking for minutes.
	err := c.api.CoreV1().RESTClient().Post().Namespace(v.Namespace).Resource("pods").Name(v.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: v.Namespace, Name: v.Name},
			DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, Preconditions: &metav1.Preconditions{UID: &v.UID}},
		}).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// forgetEvictions takes back those of a step that were not made.
func (c *controller) forgetEvictions(s *step) {
	for _, v := range s.victims {
		if !v.leaving {
			c.scheduler.ForgetEviction(v.PodRef)
			delete(c.evicting, v.PodRef)
		}
	}
}
