package conformance_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/conformance"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/device"
	"github.com/flowsched/flowsched/internal/testkit"
)

// In clusters where little but devices keeps pods off nodes, both the scheduler and the verifier
// agree with kube-scheduler.
func TestDevicesAgreeWithUpstream(t *testing.T) {
	const features = testkit.Devices | testkit.Resources | testkit.Priorities
	t.Run("scheduler", func(t *testing.T) {
		checkWith(t, features, func(t *rapid.T, c *testCase) {
			if err := c.checkScheduler(t.Context()); err != nil {
				t.Fatal(err)
			}
		})
	})
	t.Run("verifier", func(t *testing.T) { checkWith(t, features, verifierAgrees) })
}

// released returns the claims as they are once some pods are gone.
func released(claims []*resourcev1.ResourceClaim, gone []types.UID) (after []*resourcev1.ResourceClaim) {
	for _, before := range claims {
		claim := before.DeepCopy()
		claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, func(c resourcev1.ResourceClaimConsumerReference) bool { return slices.Contains(gone, c.UID) })
		if len(claim.Status.ReservedFor) == 0 && len(before.Status.ReservedFor) > 0 {
			claim.Status = resourcev1.ResourceClaimStatus{}
		}
		after = append(after, claim)
	}
	return after
}

// place has kube-scheduler place a pod with the devices that we chose, and checks that it would
// write the same to the claims as we would.
func (c *testCase) place(e *engine.Engine, p model.Placement) error {
	pod := c.admitted[p.UID]
	_, inGang := gang.KeyOf(pod)
	allocated, err := c.upstream.Place(pod, p.Node, &conformance.Choice{Devices: p.Devices, InGang: inGang})
	if err != nil {
		return err
	}
	reservations, err := e.Reservations(p)
	if err != nil {
		return err
	}
	for _, theirs := range allocated {
		extended := theirs.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != ""
		i := slices.IndexFunc(reservations, func(r *device.Reservation) bool { return r.Claim.Name == theirs.Name || extended && r.Extended != nil })
		if i < 0 && len(theirs.Spec.Devices.Requests) == 0 {
			continue // the node offers the extended resources itself
		}
		if i < 0 {
			return fmt.Errorf("we write nothing to %s", theirs.Name)
		}
		diff := gocmp.Diff(theirs.Status.Allocation, reservations[i].Allocation, sameAllocations...)
		if extended {
			diff += gocmp.Diff(theirs.Spec, reservations[i].Claim.Spec)
		}
		if diff != "" {
			return fmt.Errorf("claim %s (-upstream +flowsched):\n%s", theirs.Name, diff)
		}
	}
	return nil
}

// sameAllocations overlooks the order of a request's devices, the value of a share's ID, and the default of a toleration.
var sameAllocations = []gocmp.Option{
	cmpopts.EquateEmpty(),
	cmpopts.SortSlices(func(a, b resourcev1.DeviceRequestAllocationResult) int {
		return cmp.Or(cmp.Compare(a.Request, b.Request), cmp.Compare(a.Driver, b.Driver), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Device, b.Device))
	}),
	gocmp.Comparer(func(_, _ types.UID) bool { return true }),
	gocmp.Transformer("operator", func(o resourcev1.DeviceTolerationOperator) string { return cmp.Or(string(o), "Equal") }),
}
