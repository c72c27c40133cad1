package flowsched_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/synth"
	"github.com/flowsched/flowsched/internal/testkit"
)

func drawCluster(t *rapid.T, features testkit.Features) *flowsched.Snapshot {
	return (*flowsched.Snapshot)(testkit.Draw(t, testkit.Cluster(features)))
}

func drawConfig(t *rapid.T) flowsched.Config {
	return flowsched.Config{
		Policy:    rapid.SampledFrom([]flowsched.Policy{flowsched.LookAhead, flowsched.Spread, flowsched.Pack}).Draw(t, "policy"),
		Preempt:   rapid.Bool().Draw(t, "preempt"),
		Selectors: flowsched.Selectors,
		Now:       testkit.Start,
	}
}

func objectsOf(s *flowsched.Snapshot) []metav1.Object { return (*model.Snapshot)(s).Objects() }

func TestPlansKeepTheirPromises(t *testing.T) {
	t.Parallel()
	for name, features := range map[string]testkit.Features{
		"all":             testkit.All,
		"pods":            testkit.InterPod | testkit.Soft | testkit.Priorities | testkit.Ports | testkit.Selectors | testkit.Nominated,
		"gangs":           testkit.Gangs | testkit.GangTopology | testkit.Priorities | testkit.Budgets | testkit.InterPod,
		"storage":         testkit.Volumes | testkit.Priorities | testkit.Nominated,
		"devices":         testkit.Devices | testkit.Priorities | testkit.Resources,
		"device gangs":    testkit.Devices | testkit.Gangs | testkit.Priorities,
		"all in turn":     testkit.All | testkit.Turns,
		"queues":          testkit.Turns | testkit.Priorities,
		"queued gangs":    testkit.Turns | testkit.Gangs | testkit.GangTopology | testkit.Priorities | testkit.Resources,
		"devices in turn": testkit.Turns | testkit.Devices | testkit.Resources,
		"reserved":        testkit.Ending | testkit.Gangs | testkit.InterPod,
		"ordinary":        testkit.Resources | testkit.Priorities | testkit.Selectors | testkit.Taints,
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			plan := checkedPlan(t, drawCluster(t, features), drawConfig(t))
			s := plan.Stats
			want(t, "pods credited to stages", len(plan.Placements), s.PlacedByFlow+s.PlacedByGreedy+s.PlacedAsGang+s.PlacedByRepair+s.PlacedByPreemption)
		}))
	}
}

func TestOrderDoesNotMatterAndInputIsUntouched(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot, config := drawCluster(t, testkit.All|testkit.Turns), drawConfig(t)
		objects := objectsOf(snapshot)
		before := fmt.Sprint(objects)
		plan := must(flowsched.Schedule(t.Context(), snapshot, config))
		want(t, "input", before, fmt.Sprint(objectsOf(snapshot)))

		order := make([]int, len(objects))
		for i := range order {
			order[i] = i
		}
		var shuffled []metav1.Object
		for _, i := range rapid.Permutation(order).Draw(t, "order") {
			shuffled = append(shuffled, objects[i])
		}
		want(t, "plan", plan, must(flowsched.Schedule(t.Context(), must(flowsched.NewSnapshot(shuffled...)), config)))
	})
}

func TestCannotFitIsTrueOfThePodAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot := drawCluster(t, testkit.All&^testkit.Nominated)
		s := loaded(snapshot, flowsched.Config{Selectors: flowsched.Selectors})
		for _, p := range must(s.Plan(t.Context())).Pending {
			for _, object := range snapshot.Pods {
				if object.UID == p.UID && p.Reason == flowsched.CannotFit && len(must(s.Fits(object))) > 0 && !inAnyGang(object) {
					t.Fatalf("%v is said not to fit, but does", p.PodRef)
				}
			}
		}
	})
}

// countdown is a context that ends once it has been asked so many times.
type countdown struct {
	context.Context
	left atomic.Int64
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestACancelledPlanIsValidAtomicAndExplained(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot, config := drawCluster(t, testkit.All|testkit.Turns), drawConfig(t)
		ctx := &countdown{Context: context.Background()}
		whole := must(flowsched.Schedule(context.Background(), snapshot, config))
		ctx.left.Store(1 << 40)
		must(flowsched.Schedule(ctx, snapshot, config))
		ctx.left.Store((1<<40 - ctx.left.Load()) * rapid.Int64Range(0, 99).Draw(t, "percent") / 100)

		plan, err := flowsched.Schedule(ctx, snapshot, config)
		if ctx.left.Load() >= 0 { // how often it is asked varies a little, with the order of maps and goroutines
			want(t, "plan", whole, must(plan, err))
			return
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got the error %v", err)
		}
		if err := flowsched.VerifyWith(snapshot, plan, config.Selectors); err != nil {
			t.Fatal(err)
		}
		want(t, "pods accounted for", len(whole.Placements)+len(whole.Pending), len(plan.Placements)+len(plan.Pending))
		if slices.ContainsFunc(plan.Pending, func(p flowsched.Pending) bool { return p.Reason == "" || p.Message == "" }) {
			t.Fatalf("not all explained: %v", plan.Pending)
		}
	})
}

func scenario(name string, scale float64) *flowsched.Snapshot {
	return (*flowsched.Snapshot)(must(synth.Build(name, 1, scale)))
}

func TestScenarios(t *testing.T) {
	for _, name := range synth.Names() {
		snapshot := scenario(name, 0.15)
		eachPolicy(t, name, func(t *testing.T, config flowsched.Config) {
			plan := checkedPlan(t, snapshot, config)
			if name != "mixed" && name != "gangs" { // the others are known to fit whole
				want(t, "pending", 0, len(plan.Pending))
			}
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			if alone := must(flowsched.Schedule(t.Context(), snapshot, config)); alone.Stats != plan.Stats ||
				!slices.EqualFunc(alone.Placements, plan.Placements, func(a, b flowsched.Placement) bool { return a.PodRef == b.PodRef && a.Node == b.Node }) {
				t.Error("the plan depends on the number of cores")
			}
		})
	}
}

func TestAnUnrelatedHopelessPodChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Its namespace would be reached by a term that selects every namespace.
		snapshot, config := drawCluster(t, testkit.All&^testkit.Namespaces), drawConfig(t)
		config.Preempt = false
		before := must(flowsched.Schedule(t.Context(), snapshot, config))
		snapshot.Pods = append(snapshot.Pods, pod("hopeless", 1<<20).asks("example.com/unheard-of", 1).priority(1000).
			edit(func(p *v1.Pod) { p.Namespace = "unrelated" }).Pod)
		want(t, "placements", before.Placements, must(flowsched.Schedule(t.Context(), snapshot, config)).Placements)
	})
}
