package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/flowsched/flowsched"
)

// A pod's resource claims are written last, when nothing but their devices stands between it and its
// bind, and are taken back if it is not bound after all. So only a pod whose step is in flight has any reserved.

const (
	// readyPatience is how long devices get to meet their binding conditions, as in kube-scheduler.
	readyPatience = 10 * time.Minute
	// releasePatience is how long the taking back of a pod's reservations is tried.
	releasePatience = 15 * time.Second
)

// contended is for writes to a claim that the members of a gang share, and so write at once.
var contended = wait.Backoff{Steps: 4 * gangWidth, Duration: 10 * time.Millisecond, Jitter: 4}

// awaitVictimsDevices keeps the pods that may be given devices of a plan's victims from taking them
// before the claim controller has freed them. Any device of the same pool may be a part of those.
func (c *controller) awaitVictimsDevices(members []*member, evictions []flowsched.Eviction) {
	holders := map[[2]string][]flowsched.PodRef{} // by driver and pool
	for _, e := range evictions {
		for _, claim := range c.cluster.reservedFor(e.UID) {
			for _, r := range claim.Status.Allocation.Devices.Results {
				holders[[2]string{r.Driver, r.Pool}] = append(holders[[2]string{r.Driver, r.Pool}], e.PodRef)
			}
		}
	}
	for _, m := range members {
		var victims []flowsched.PodRef
		for _, d := range m.Devices {
			victims = append(victims, holders[[2]string{d.Driver, d.Pool}]...)
		}
		if len(victims) > 0 {
			m.prerequisites = append(m.prerequisites, prerequisite{
				what: "the devices of preempted pods", write: func(context.Context) error { return nil },
				met: func() bool {
					return !slices.ContainsFunc(victims, func(v flowsched.PodRef) bool { return len(c.cluster.reservedFor(v.UID)) > 0 })
				},
			})
		}
	}
}

// reserveDevices allocates a pod's claims and reserves them for it, and waits until their devices are ready.
func (c *controller) reserveDevices(ctx context.Context, m *member) error {
	if len(m.Devices)+len(m.pod.Spec.ResourceClaims) == 0 {
		return nil
	}
	reservations, err := c.scheduler.ClaimWrites(m.Placement)
	if err != nil {
		return errCalledOff
	}
	var written []*resourcev1.ResourceClaim
	for _, r := range reservations {
		m.reserved = append(m.reserved, r)
		claim, err := c.reserve(ctx, m, r)
		if err != nil {
			return fmt.Errorf("reserving resourceclaim %q for node %s: %w", r.Claim.Name, m.Node, err)
		}
		written = append(written, claim)
	}
	for _, claim := range written {
		if err := c.awaitReady(ctx, claim); err != nil {
			return fmt.Errorf("waiting for the devices of resourceclaim %q: %w", claim.Name, err)
		}
	}
	return nil
}

func (c *controller) reserve(ctx context.Context, m *member, r flowsched.ClaimWrite) (claim *resourcev1.ResourceClaim, err error) {
	api := c.api.ResourceV1().ResourceClaims(m.Namespace)
	if r.Extended != nil {
		claim, err = api.Create(ctx, r.Claim, metav1.CreateOptions{})
	} else {
		claim, err = api.Get(ctx, r.Claim.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, err
	}
	err = retry.RetryOnConflict(contended, func() error {
		err := c.writeReservation(ctx, claim, r)
		if apierrors.IsConflict(err) {
			latest, err := api.Get(ctx, claim.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			*claim = *latest
		}
		return err
	})
	if err == nil && r.Extended != nil {
		patch := patchOf(metav1.ObjectMeta{UID: m.UID}, "status", v1.PodStatus{ExtendedResourceClaimStatus: r.Extended})
		_, err = c.api.CoreV1().Pods(m.Namespace).Patch(ctx, m.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return claim, err
}

// writeReservation writes the finalizer and then the status, and keeps the claim up to date.
func (c *controller) writeReservation(ctx context.Context, claim *resourcev1.ResourceClaim, r flowsched.ClaimWrite) error {
	reserved, err := r.Reserve(claim, time.Now())
	if err != nil {
		return err
	}
	if len(reserved.Finalizers) > len(claim.Finalizers) {
		if err := c.patchFinalizers(ctx, claim, reserved.Finalizers); err != nil {
			return err
		}
	}
	status := resourcev1.ResourceClaimStatus{ReservedFor: reserved.Status.ReservedFor}
	if claim.Status.Allocation == nil {
		status.Allocation = reserved.Status.Allocation
	}
	return c.patchClaim(ctx, claim, patchOf(unchanged(claim), "status", status), "status")
}

func (c *controller) patchFinalizers(ctx context.Context, claim *resourcev1.ResourceClaim, finalizers []string) error {
	patch, _ := json.Marshal(map[string]map[string]any{"metadata": {"resourceVersion": claim.ResourceVersion, "finalizers": finalizers}}) // texts always encode
	return c.patchClaim(ctx, claim, patch)
}

func (c *controller) patchClaim(ctx context.Context, claim *resourcev1.ResourceClaim, patch []byte, subresource ...string) error {
	patched, err := c.api.ResourceV1().ResourceClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
	if err == nil {
		*claim = *patched
	}
	return err
}

// awaitReady waits until the drivers have set the binding conditions of a claim's devices.
func (c *controller) awaitReady(ctx context.Context, written *resourcev1.ResourceClaim) error {
	return wait.PollUntilContextTimeout(ctx, tick, readyPatience, true, func(context.Context) (bool, error) {
		statuses := written.Status.Devices
		if claim := c.cluster.deviceClaim(written.UID); claim != nil && claim.Status.Allocation != nil {
			statuses = claim.Status.Devices
		}
		ready := true
		for _, r := range written.Status.Allocation.Devices.Results {
			holds := func(condition string) bool {
				return slices.ContainsFunc(statuses, func(s resourcev1.AllocatedDeviceStatus) bool {
					return s.Driver == r.Driver && s.Pool == r.Pool && s.Device == r.Device && meta.IsStatusConditionTrue(s.Conditions, condition)
				})
			}
			if i := slices.IndexFunc(r.BindingFailureConditions, holds); i >= 0 {
				return false, fmt.Errorf("device %s has the condition %s", r.Device, r.BindingFailureConditions[i])
			}
			ready = ready && !slices.ContainsFunc(r.BindingConditions, func(condition string) bool { return !holds(condition) })
		}
		if ready {
			return true, nil
		}
		return false, c.running()
	})
}

// releaseUnbound takes back what was written for those of a step's pods that are not bound.
func (c *controller) releaseUnbound(ctx context.Context, s *step) {
	for _, m := range s.members {
		for i := 0; i < len(m.reserved) && !m.bound; i++ {
			c.release(ctx, m.PodRef, m.reserved[i].Claim.Name)
		}
	}
}

// releaseLeftovers takes back what the leader before wrote for pods that it did not bind.
func (c *controller) releaseLeftovers(ctx context.Context) {
	for _, claim := range c.scheduler.Snapshot().ResourceClaims {
		var pods []flowsched.PodRef
		for _, consumer := range claim.Status.ReservedFor {
			pods = append(pods, flowsched.PodRef{Namespace: claim.Namespace, Name: consumer.Name, UID: consumer.UID})
		}
		if owner := metav1.GetControllerOf(claim); owner != nil && forExtendedResources(claim) {
			pods = []flowsched.PodRef{{Namespace: claim.Namespace, Name: owner.Name, UID: owner.UID}}
		}
		for _, ref := range pods {
			if pod := c.cluster.unbound(ref); pod != nil && pod.Spec.SchedulerName == c.name {
				c.release(ctx, ref, claim.Name)
			}
		}
	}
}

func forExtendedResources(claim *resourcev1.ResourceClaim) bool {
	return claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"
}

// release takes an unbound pod out of a claim. It returns once the scheduler has seen that, so that
// no plan counts on the reservation.
func (c *controller) release(ctx context.Context, pod flowsched.PodRef, name string) {
	var changed types.UID
	var last error
	err := wait.PollUntilContextTimeout(ctx, tick, releasePatience, true, func(ctx context.Context) (bool, error) {
		var uid types.UID
		uid, last = c.unreserve(ctx, pod, name)
		changed = cmp.Or(changed, uid)
		seen := c.cluster.deviceClaim(changed)
		return last == nil && (seen == nil || !forExtendedResources(seen) && !slices.ContainsFunc(seen.Status.ReservedFor, is(pod.UID))), nil
	})
	if err != nil {
		slog.Warn("taking back a reservation", "pod", pod.String(), "resourceclaim", name, "error", errors.Join(err, last))
	}
}

func is(pod types.UID) func(resourcev1.ResourceClaimConsumerReference) bool {
	return func(c resourcev1.ResourceClaimConsumerReference) bool { return c.UID == pod }
}

// unreserve deallocates the claim if the pod was its last consumer, and deletes it if it was made for
// the pod's extended resources. It returns the claim's UID, or "" if that is gone or the pod is bound.
func (c *controller) unreserve(ctx context.Context, ref flowsched.PodRef, name string) (types.UID, error) {
	api := c.api.ResourceV1().ResourceClaims(ref.Namespace)
	pod, err := c.api.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) || err == nil && pod.UID == ref.UID && pod.Spec.NodeName != "" {
		return "", err
	}
	claim, err := api.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	switch others := slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), is(ref.UID)); {
	case len(others) == len(claim.Status.ReservedFor):
	case len(others) > 0:
		err = c.patchClaim(ctx, claim, patchOf(unchanged(claim), "status", resourcev1.ResourceClaimStatus{ReservedFor: others}), "status")
	default:
		err = c.patchClaim(ctx, claim, patchOf(unchanged(claim), "status", json.RawMessage(`{"allocation": null, "reservedFor": null, "devices": null}`)), "status")
	}
	if err == nil && forExtendedResources(claim) {
		err = c.patchFinalizers(ctx, claim, slices.DeleteFunc(slices.Clone(claim.Finalizers), func(f string) bool { return f == resourcev1.Finalizer }))
	}
	if err == nil && forExtendedResources(claim) {
		err = api.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &claim.UID}})
	}
	return claim.UID, err
}

func (c *cluster) noteClaim(claim *resourcev1.ResourceClaim, deleted bool) {
	if deleted {
		delete(c.deviceClaims, claim.UID)
	} else {
		c.deviceClaims[claim.UID] = claim
	}
}

// deviceClaim returns the last event for a resource claim, or nil.
func (c *cluster) deviceClaim(uid types.UID) *resourcev1.ResourceClaim {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.deviceClaims[uid]
}

// reservedFor returns the allocated claims of which a pod is a consumer.
func (c *cluster) reservedFor(pod types.UID) (claims []*resourcev1.ResourceClaim) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, claim := range c.deviceClaims {
		if claim.Status.Allocation != nil && slices.ContainsFunc(claim.Status.ReservedFor, is(pod)) {
			claims = append(claims, claim)
		}
	}
	return claims
}
