package flowsched_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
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
