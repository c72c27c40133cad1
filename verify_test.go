package flowsched

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/affinity/cel"
)

// Selectors is the compiler that the tests share.
var Selectors = cel.NewCompiler()

// CheckPromises is Verify for our own plans, which must also list every pending
// pod, and be maximal and fair.
func CheckPromises(snapshot *Snapshot, plan *Plan) error {
	o, err := replayPlan(snapshot, plan, Selectors)
	if err != nil {
		return err
	}
	return newVerifyError(slices.Concat(o.Violations, o.Complete(), o.Maximal(), o.Fair(), o.Justified()))
}

// oneSlotCluster has the pod "old" in its node's only slot, and "new" pending.
func oneSlotCluster() *Snapshot {
	return &Snapshot{
		Nodes: []*v1.Node{{
			ObjectMeta: metav1.ObjectMeta{Name: "small"},
			Status:     v1.NodeStatus{Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("1")}},
		}},
		Pods: []*v1.Pod{
			{ObjectMeta: metav1.ObjectMeta{Name: "old"}, Spec: v1.PodSpec{NodeName: "small"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "new"}},
		},
	}
}

func ExampleVerify() {
	plan := &Plan{Placements: []Placement{{PodRef: PodRef{Name: "new"}, Node: "small"}}}
	if e, ok := errors.AsType[*VerifyError](Verify(oneSlotCluster(), plan)); ok {
		fmt.Println(e.Violations[0])
	}
	plan.Evictions = []Eviction{{PodRef: PodRef{Name: "old"}}}
	fmt.Println(Verify(oneSlotCluster(), plan))
	// Output:
	// pod "default/new" on node "small": Resource: all 1 pod slots are taken
	// <nil>
}

func TestVerifyReadsTheWholePlan(t *testing.T) {
	old, fresh := PodRef{Namespace: "default", Name: "old"}, PodRef{Namespace: "default", Name: "new"}
	err := Verify(oneSlotCluster(), &Plan{
		Evictions:  []Eviction{{PodRef: old, Node: "other"}},
		Placements: []Placement{{PodRef: fresh, Node: "small", Claims: []ClaimBinding{{Claim: "data"}}}},
		Pending:    []Pending{{PodRef: fresh}},
	})
	var e *VerifyError
	if !errors.As(err, &e) {
		t.Fatalf("got %v, want a VerifyError", err)
	}
	want := []Violation{{Pod: old, Node: "other", Rule: "UnknownNode"}, {Pod: fresh, Node: "small", Rule: string(CauseVolume)}, {Pod: fresh, Rule: "ListedTwice"}}
	if diff := cmp.Diff(want, e.Violations, cmpopts.IgnoreFields(Violation{}, "Message")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestVerifyErrorIsShortAndPlain(t *testing.T) {
	plan := &Plan{Placements: slices.Repeat([]Placement{{PodRef: PodRef{Name: "\x1b[2J\n"}}}, 25)}
	text := Verify(oneSlotCluster(), plan).Error()
	if strings.Count(text, "\n") != 11 || !strings.HasSuffix(text, "and 15 more") || strings.Contains(text, "\x1b") {
		t.Errorf("got %q", text)
	}
}

func TestVerifyRefusesBadArguments(t *testing.T) {
	for _, err := range []error{Verify(nil, &Plan{}), Verify(&Snapshot{}, nil), Verify(&Snapshot{Pods: []*v1.Pod{nil}}, &Plan{})} {
		if _, violated := errors.AsType[*VerifyError](err); err == nil || violated {
			t.Errorf("got %v, want an error about the arguments", err)
		}
	}
}

func TestOnlyOurOwnPlansMustBeMaximal(t *testing.T) {
	plan := &Plan{Evictions: []Eviction{{PodRef: PodRef{Name: "old"}}}, Pending: []Pending{{PodRef: PodRef{Name: "new"}}}}
	if err := Verify(oneSlotCluster(), plan); err != nil {
		t.Error(err)
	}
	if err := CheckPromises(oneSlotCluster(), plan); err == nil || !strings.Contains(err.Error(), "NotMaximal") {
		t.Errorf("got %v, want NotMaximal", err)
	}
}
