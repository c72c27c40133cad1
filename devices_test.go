package flowsched_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/testkit"
)

// Any 19 of 40 partitions fit their card, no 20 do, and no two are alike.
func TestASearchForDevicesEnds(t *testing.T) {
	parts := func(n int64) map[string]resourcev1.Counter {
		return map[string]resourcev1.Counter{"parts": {Value: *resource.NewQuantity(n, resource.DecimalSI)}}
	}
	slice := func(name string) *resourcev1.ResourceSlice {
		return &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourcev1.ResourceSliceSpec{
			Driver: "gpu", NodeName: new("n"), Pool: resourcev1.ResourcePool{Name: "n", ResourceSliceCount: 2},
		}}
	}
	card, partitions := slice("card"), slice("partitions")
	card.Spec.SharedCounters = []resourcev1.CounterSet{{Name: "card", Counters: parts(19_999)}}
	for i := range int64(40) {
		partitions.Spec.Devices = append(partitions.Spec.Devices, resourcev1.Device{
			Name: fmt.Sprint("d", i), ConsumesCounters: []resourcev1.DeviceCounterConsumption{{CounterSet: "card", Counters: parts(1000 + i)}},
		})
	}
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "many"}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "r", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", Count: 20}}}
	greedy := pod("greedy", 1).edit(func(p *v1.Pod) {
		p.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "c", ResourceClaimName: &claim.Name}}
	})
	snapshot := snapshotOf(node("n", 4), greedy, pod("plain", 1), raw{card}, raw{partitions}, raw{claim}, raw{&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}})

	plan := must(flowsched.Schedule(t.Context(), snapshot, flowsched.Config{}))
	want(t, "placed", counts{"plain": 1}, byApp(plan))
	if message := plan.Pending[0].Message; !strings.Contains(message, "too many combinations") {
		t.Errorf("got %q", message)
	}
}

// One node sees a newer, incomplete generation of the pool. It could not allocate the claim, but can share it.
func TestClaimWritesAgreeForAllWhoShareAClaim(t *testing.T) {
	s := must(flowsched.New(flowsched.Config{Selectors: flowsched.Selectors}))
	for _, line := range []string{
		"Node a cpu=1", "Node b cpu=1", "DeviceClass link", "ResourceClaim c asks=1:link", "Pod p cpu=1 uses=c", "Pod q cpu=1 uses=c",
		"ResourceSlice old driver=link devices=l0 {spec: {allNodes: true, pool: {name: fabric, generation: 1, resourceSliceCount: 1}}}",
		"ResourceSlice new driver=link node=b devices=l1 {spec: {pool: {name: fabric, generation: 2, resourceSliceCount: 2}}}",
	} {
		ok(t, s.Upsert(must(testkit.Parse(line))))
	}
	plan := must(s.Plan(t.Context()))
	want(t, "placed", 2, len(plan.Placements))
	first, second := must(s.ClaimWrites(plan.Placements[0])), must(s.ClaimWrites(plan.Placements[1]))
	want(t, "allocation", first[0].Allocation, second[0].Allocation)
}

// Repair moves pods, and so a plan may list replicas in any order.
func TestReplicasWithClaimsAreAssumedInAnyOrder(t *testing.T) {
	var cluster fixtures
	for _, line := range []string{
		"Node n cpu=8", "DeviceClass gpu", "ResourceSlice s driver=gpu node=n devices=a,b",
		"ResourceClaim c0 asks=1:gpu", "ResourceClaim c1 asks=1:gpu", "Pod p-0 uses=c0", "Pod p-1 uses=c1",
	} {
		cluster = append(cluster, raw{must(testkit.Parse(line))})
	}
	s := loaded(snapshotOf(cluster), flowsched.Config{Selectors: flowsched.Selectors})
	plan := must(s.Plan(t.Context()))
	want(t, "placed", counts{"p": 2}, byApp(plan))
	slices.Reverse(plan.Placements)
	ok(t, s.Assume(plan))
}
