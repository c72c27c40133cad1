package flowsched_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/testkit"
)

const priceKey = "flowsched.io/price"

func ownedBy(kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: "owner", Controller: new(true)}}
}

// fleetCase is a cluster whose nodes have prices, and a catalog of nodes like them.
type fleetCase struct {
	*flowsched.Snapshot
	config  flowsched.Config
	options flowsched.FleetOptions
	drained []string
}

func drawFleet(t *rapid.T, features testkit.Features) fleetCase {
	c := fleetCase{Snapshot: drawCluster(t, features), config: drawConfig(t)}
	small := func(label string) int { return rapid.IntRange(0, 4).Draw(t, label) }
	for _, node := range c.Nodes {
		node.Annotations = map[string]string{priceKey: strconv.Itoa(1 + small("price"))}
		if small("drained") == 1 || len(c.drained) == 0 {
			c.drained = append(c.drained, node.Name)
		}
		if small("sold") > 1 {
			continue
		}
		template := flowsched.NodeTemplate{Node: node.DeepCopy(), Price: float64(small("price"))}
		template.Node.Name = "like-" + node.Name
		if most := small("max"); most > 1 {
			template.Max = new(most - 2)
		}
		for _, limits := range c.CSINodes {
			if limits.Name == node.Name {
				template.Objects = append(template.Objects, limits)
			}
		}
		template.Objects = append(template.Objects, devicesOf(c.Snapshot, node)...)
		c.options.Catalog = append(c.options.Catalog, template)
	}
	for i, pod := range c.Pods {
		if i%16 != 15 {
			pod.OwnerReferences = append(pod.OwnerReferences, ownedBy("ReplicaSet")...)
		}
		if pod.Spec.NodeName != "" && i%4 != 3 {
			pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionTrue})
		}
	}
	if small("daemons") > 2 { // which has the labels, ports and rules of some workload
		like := c.Pods[small("daemon")%len(c.Pods)]
		set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: like.Namespace, Name: "agent"}}
		set.Spec.Template.Labels = map[string]string{"app": like.Labels["app"]}
		set.Spec.Template.Spec = v1.PodSpec{Containers: like.Spec.Containers, NodeSelector: like.Spec.NodeSelector, Affinity: like.Spec.Affinity}
		c.DaemonSets = append(c.DaemonSets, set)
	}
	if moves := small("moves"); moves > 2 {
		c.options.MaxMoves = new(2*moves - 5)
	}
	return c
}

var fleetQuestions = []string{"provision", "drain", "consolidate", "defragment"}

// devicesOf returns a node's own ResourceSlices.
func devicesOf(s *flowsched.Snapshot, node *v1.Node) (objects []metav1.Object) {
	for _, slice := range s.ResourceSlices {
		if slice.Spec.NodeName != nil && *slice.Spec.NodeName == node.Name {
			objects = append(objects, slice)
		}
	}
	return objects
}

func (c fleetCase) ask(ctx context.Context, question string) (*flowsched.FleetPlan, error) {
	switch question {
	case "provision":
		return flowsched.Provision(ctx, c.Snapshot, c.config, c.options)
	case "drain":
		return flowsched.Drain(ctx, c.Snapshot, c.config, c.drained, c.options)
	case "consolidate":
		return flowsched.Consolidate(ctx, c.Snapshot, c.config, c.options)
	}
	return flowsched.Defragment(ctx, c.Snapshot, c.config, c.options)
}

func (c fleetCase) verify(t failer, question string, plan *flowsched.FleetPlan) {
	t.Helper()
	if question == "drain" {
		c.options.MaxMoves = nil
	}
	if err := flowsched.VerifyFleet(c.Snapshot, c.config, c.options, plan); err != nil {
		t.Fatalf("%s: %v\nsteps: %+v", question, err, withoutObjects(plan).Steps)
	}
}

func (c fleetCase) answer(t failer, question string) *flowsched.FleetPlan {
	t.Helper()
	plan, err := c.ask(context.Background(), question)
	ok(t, err)
	c.verify(t, question, plan)
	return withoutObjects(plan)
}

// withoutObjects makes an answer fit to print.
func withoutObjects(plan *flowsched.FleetPlan) *flowsched.FleetPlan {
	lists := [][]flowsched.NewNode{plan.Nodes}
	for _, step := range plan.Steps {
		lists = append(lists, step.Added)
	}
	for _, nodes := range lists {
		for i := range nodes {
			nodes[i].Objects = nil
		}
	}
	return plan
}

func (c fleetCase) after(plan *flowsched.FleetPlan) fleetCase {
	c.Snapshot = must(flowsched.AfterFleet(c.Snapshot, c.options, plan))
	return c
}

func eachFleet(t *testing.T, test func(*rapid.T, fleetCase)) {
	features := []testkit.Features{
		testkit.All,
		testkit.InterPod | testkit.Priorities | testkit.Ports | testkit.Selectors | testkit.Budgets,
		testkit.Gangs | testkit.GangTopology | testkit.Budgets,
		testkit.Volumes | testkit.Nominated,
		testkit.Devices | testkit.Resources,
	}
	rapid.Check(t, func(t *rapid.T) { test(t, drawFleet(t, rapid.SampledFrom(features).Draw(t, "features"))) })
}

func TestProvisionKeepsThePromisesOfAPlan(t *testing.T) {
	eachFleet(t, func(t *rapid.T, c fleetCase) {
		answer := c.answer(t, "provision")
		if cost := answer.CostAfter - answer.CostBefore; answer.LowerBound > cost || answer.Moves+len(answer.Removed) > 0 {
			t.Fatalf("got %+v", answer)
		}
		bought := c.after(&flowsched.FleetPlan{Steps: []flowsched.FleetStep{{Added: answer.Nodes}}})
		ok(t, flowsched.CheckPromises(bought.Snapshot, &flowsched.Plan{Placements: answer.Placements, Pending: answer.Pending}))

		c.config.Preempt = false
		if plain := must(flowsched.Schedule(t.Context(), c.Snapshot, c.config)); len(plain.Pending) == 0 && len(answer.Nodes)+len(answer.Pending) > 0 {
			t.Fatalf("all the pods fit as it is, but got %+v", answer)
		}
	})
}

func TestANodeIsDrainedUnlessAPodSaysWhyNot(t *testing.T) {
	eachFleet(t, func(t *rapid.T, c fleetCase) {
		answer, stuck := c.answer(t, "drain"), map[string]bool{}
		after := c.after(answer)
		for _, p := range answer.Pending {
			pod := after.Pods[slices.IndexFunc(after.Pods, func(pod *v1.Pod) bool { return pod.UID == p.UID })]
			stuck[pod.Spec.NodeName] = true
			if p.Message == "" || !slices.Contains(c.drained, pod.Spec.NodeName) {
				t.Fatalf("%+v is on %q", p, pod.Spec.NodeName)
			}
		}
		want(t, "removed", slices.DeleteFunc(c.drained, func(node string) bool { return stuck[node] }), answer.Removed)
	})
}

func TestConsolidationSavesAndThenRests(t *testing.T) {
	eachFleet(t, func(t *rapid.T, c fleetCase) {
		answer := c.answer(t, "consolidate")
		saving, cordoned := 0.0, 0
		for _, step := range answer.Steps {
			saving, cordoned = saving+step.Saving, cordoned+len(step.Cordoned)-len(step.Removed)
			if cordoned == 0 && len(step.Added)+len(step.Evictions)+len(step.Removed) > 0 {
				if saving <= 0 {
					t.Fatalf("some steps save %v: %+v", saving, answer.Steps)
				}
				saving = 0
			}
		}
		want(t, "nodes left cordoned", 0, cordoned)

		after := c.after(answer)
		for _, node := range answer.Nodes {
			if most := c.options.Catalog[slices.IndexFunc(c.options.Catalog, func(t flowsched.NodeTemplate) bool { return t.Node.Name == node.Template })].Max; most != nil {
				*most--
			}
		}
		if again := after.answer(t, "consolidate"); !answer.Limited && len(again.Steps) > 0 {
			t.Fatalf("after %+v\ncame %+v", answer.Steps, again.Steps)
		}
	})
}

func TestDefragmentingMovesPodsOnlyToStartMore(t *testing.T) {
	eachFleet(t, func(t *rapid.T, c fleetCase) {
		answer := c.answer(t, "defragment")
		c.config.Preempt = false
		plain := must(flowsched.Schedule(t.Context(), c.Snapshot, c.config))
		for _, p := range answer.Pending {
			if !slices.ContainsFunc(plain.Pending, func(other flowsched.Pending) bool { return other.PodRef == p.PodRef }) {
				t.Fatalf("%v would start without a move: %+v", p.PodRef, answer.Steps)
			}
		}
		if answer.Moves > 0 && len(answer.Pending) == len(plain.Pending) || len(answer.Nodes)+len(answer.Removed) > 0 {
			t.Fatalf("nothing is gained by %+v", answer.Steps)
		}
	})
}

func TestFleetAnswersIgnoreOrderAndLeaveTheInputAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawFleet(t, testkit.All)
		objects := objectsOf(c.Snapshot)
		for _, template := range c.options.Catalog {
			objects = append(objects, template.Node)
		}
		before, other := fmt.Sprint(objects), c
		reversed := objectsOf(c.Snapshot)
		slices.Reverse(reversed)
		other.Snapshot, other.options.Catalog = must(flowsched.NewSnapshot(reversed...)), slices.Clone(c.options.Catalog)
		slices.Reverse(other.options.Catalog)
		question := rapid.SampledFrom(fleetQuestions).Draw(t, "question")
		want(t, question, withoutObjects(must(c.ask(t.Context(), question))), withoutObjects(must(other.ask(t.Context(), question))))
		want(t, "input", before, fmt.Sprint(objects))
	})
}

func TestACancelledFleetAnswerIsValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, question := drawFleet(t, testkit.All), rapid.SampledFrom(fleetQuestions).Draw(t, "question")
		ctx := &countdown{Context: context.Background()}
		ctx.left.Store(1 << 40)
		must(c.ask(ctx, question))
		ctx.left.Store((1<<40 - ctx.left.Load()) * rapid.Int64Range(0, 90).Draw(t, "percent") / 100)

		plan, err := c.ask(ctx, question)
		if plan == nil || err != nil && !errors.Is(err, context.DeadlineExceeded) || (err != nil) != (ctx.left.Load() < 0) {
			t.Fatalf("got %v and the error %v", plan, err)
		}
		c.verify(t, question, plan)
		if slices.ContainsFunc(plan.Pending, func(p flowsched.Pending) bool { return p.Reason == "" || p.Message == "" }) {
			t.Fatalf("not all explained: %v", plan.Pending)
		}
	})
}
