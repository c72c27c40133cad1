package main

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const accelerator v1.ResourceName = "example.com/accelerator"

// addDevices gives node-0 some devices, which are YAML maps.
func (w *world) addDevices(devices ...string) {
	w.addNodes(2)
	w.create(`
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: dev},
  spec: {extendedResourceName: %s, selectors: [{cel: {expression: 'device.driver == "dev.example.com"'}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: node-0},
  spec: {driver: dev.example.com, nodeName: node-0, pool: {name: node-0, generation: 1, resourceSliceCount: 1}, devices: [%s]}}`,
		accelerator, strings.Join(devices, ", "))
	w.t.Cleanup(func() {
		api := w.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
		claims, err := api.List(w.afterwards(), metav1.ListOptions{})
		must(w.t, err)
		for _, claim := range claims.Items {
			_, err := api.Patch(w.afterwards(), claim.Name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
			must(w.t, errors.Join(err, api.Delete(w.afterwards(), claim.Name, metav1.DeleteOptions{})))
		}
	})
}

// using makes a claim for one device, and returns an option that has pods use it.
func (w *world) using(claim string) func(*v1.Pod) {
	w.apply(w.t, `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: `+claim+`, namespace: default},
  spec: {devices: {requests: [{name: r, exactly: {deviceClassName: dev}}]}}}`)
	return func(p *v1.Pod) { p.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "d", ResourceClaimName: &claim}} }
}

func wantsAccelerator(p *v1.Pod) {
	p.Spec.Containers[0].Resources = v1.ResourceRequirements{Limits: v1.ResourceList{accelerator: resource.MustParse("1")}}
}

// awaitClaim waits until a claim has so many consumers, and returns it with its device, which it has only if it has any.
func (w *world) awaitClaim(name string, consumers int) (claim *resourcev1.ResourceClaim, device string) {
	w.t.Helper()
	eventually(w.t, "claim "+name+" has its consumers", func() (err error) {
		claim, err = w.ResourceV1().ResourceClaims(metav1.NamespaceDefault).Get(w.t.Context(), name, metav1.GetOptions{})
		s := claim.Status
		return errors.Join(err, expect(len(s.ReservedFor) == consumers && (s.Allocation != nil) == (consumers > 0), "its status is %+v", s))
	})
	if consumers == 0 {
		return claim, ""
	}
	if !slices.Contains(claim.Finalizers, resourcev1.Finalizer) {
		w.t.Errorf("claim %s has no finalizer", name)
	}
	return claim, claim.Status.Allocation.Devices.Results[0].Device
}

func (w *world) patchClaimStatus(name, status string) {
	w.t.Helper()
	_, err := w.ResourceV1().ResourceClaims(metav1.NamespaceDefault).Patch(w.t.Context(), name, types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status")
	must(w.t, err)
}

// The test plays the claim controller.
func allocatesDevices(w *world) {
	w.addDevices("{name: a}", "{name: b}", "{name: c}")
	w.createPods(slices.Concat(
		replicas("own", 1, w.using("own")), replicas("train", 6, kueueGang(6), w.using("shared")), replicas("extended", 1, wantsAccelerator)))
	w.startController(nil)
	w.awaitBound("own")
	w.awaitBound("train")
	status := w.awaitBound("extended")[0].Status.ExtendedResourceClaimStatus
	if status == nil || len(status.RequestMappings) != 1 {
		w.t.Fatalf("the pod with an extended resource has the status %+v", status)
	}
	_, own := w.awaitClaim("own", 1)
	_, shared := w.awaitClaim("shared", 6)
	_, extended := w.awaitClaim(status.ResourceClaimName, 1)
	if devices := slices.Sorted(slices.Values([]string{own, shared, extended})); !slices.Equal(devices, []string{"a", "b", "c"}) {
		w.t.Errorf("the claims have %q", devices)
	}

	w.t.Log("a pod says which request it waits for")
	w.createPods(replicas("late", 1, w.using("late")))
	w.awaitWaiting("late", `too few free devices for request "r"`)
	w.removePods("late")
	w.removePods("extended") // whose claim stays allocated, as nobody has freed it

	w.t.Log("an urgent pod gets its victim's device only once that is free")
	w.createPods(replicas("urgent", 1, urgent, w.using("urgent")))
	w.awaitAll("own", "is preempted", preempted)
	w.removePods("own")
	w.awaitWaiting("urgent", "the devices of preempted pods")
	w.awaitClaim("urgent", 0)
	w.patchClaimStatus("own", `{"allocation": null, "reservedFor": null}`)
	w.awaitBound("urgent")
	if _, device := w.awaitClaim("urgent", 1); device != own {
		w.t.Errorf("the urgent pod has the device %s, and its victim had %s", device, own)
	}
}

func takesDevicesBack(w *world) {
	w.addDevices("{name: a}", "{name: b}")
	w.createPods(slices.Concat(replicas("own", 1, w.using("own")), replicas("extended", 1, wantsAccelerator)))

	w.t.Log("a leader is killed between its writes and its binds")
	stuck := w.newGate()
	var binds atomic.Int32
	first := w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		switch {
		case !r.binds():
			forward(out)
		case binds.Add(1) == 2:
			stuck.pass()
		default:
			<-stuck.opened
		}
	}, "-lease-duration=2s")
	await(w.t, "both binds are sent", stuck.reached)
	first.kill()

	w.t.Log("the next one has its binds refused, and leaves nothing allocated")
	var refusing atomic.Bool
	refusing.Store(true)
	w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if r.binds() && refusing.Load() {
			answer(out, http.StatusForbidden, "not today")
			return
		}
		forward(out)
	})
	w.awaitWaiting("own", "not today")
	w.awaitWaiting("extended", "not today")
	w.awaitClaim("own", 0)
	refusing.Store(false)
	w.awaitBound("own")
	w.awaitBound("extended")
}

func waitsForBindingConditions(w *world) {
	report := func(condition string) {
		w.patchClaimStatus("own", `{"devices": [{"driver": "dev.example.com", "pool": "node-0", "device": "a", "conditions": [
			{"type": "`+condition+`", "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}]}`)
	}
	w.addDevices("{name: a, bindingConditions: [Attached], bindingFailureConditions: [Broken]}")
	w.createPods(replicas("own", 1, w.using("own")))
	w.startController(nil)
	w.awaitClaim("own", 1)
	report("Broken")
	w.awaitWaiting("own", "Broken")
	w.awaitClaim("own", 1) // anew, after the failure was reported
	if bound := w.boundSoFar(); len(bound) > 0 {
		w.t.Errorf("%v were bound before the device was ready", bound)
	}
	report("Attached")
	w.awaitBound("own")
}
