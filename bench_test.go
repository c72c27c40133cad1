package flowsched_test

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule/volume"
	"github.com/flowsched/flowsched/internal/solve"
	"github.com/flowsched/flowsched/internal/synth"
	"github.com/flowsched/flowsched/manifest"
)

func benchmarkSchedule(b *testing.B, snapshot *flowsched.Snapshot, config flowsched.Config) {
	b.Helper()
	b.ReportAllocs()
	runtime.GC()
	var plan *flowsched.Plan
	for b.Loop() {
		plan = must(flowsched.Schedule(b.Context(), snapshot, config))
	}
	b.ReportMetric(float64(len(plan.Placements)), "placed")
	b.ReportMetric(float64(len(plan.Evictions)), "evicted")
}

func BenchmarkSchedule(b *testing.B) {
	for _, name := range synth.Names() {
		b.Run(name, func(b *testing.B) { benchmarkSchedule(b, scenario(name, 1), flowsched.Config{}) })
	}
}

func BenchmarkPreempt(b *testing.B) {
	benchmarkSchedule(b, scenario("mixed", 1), flowsched.Config{Preempt: true})
}

// BenchmarkGrowth shows what ten times the nodes and pods costs.
func BenchmarkGrowth(b *testing.B) {
	for _, name := range []string{"basic", "spread", "antiaffinity"} {
		for _, scale := range []float64{1, 10} {
			b.Run(fmt.Sprintf("%s/scale=%v", name, scale), func(b *testing.B) { benchmarkSchedule(b, scenario(name, scale), flowsched.Config{}) })
		}
	}
}

// BenchmarkStages shows what flow and repair each earn, on the scenarios where room is
// short and on any manifests named after -args.
func BenchmarkStages(b *testing.B) {
	for _, name := range append([]string{"contended", "tight", "mixed"}, flag.Args()...) {
		b.Run(filepath.Base(name), func(b *testing.B) {
			var snapshot *flowsched.Snapshot
			if slices.Contains(synth.Names(), name) {
				snapshot = scenario(name, 1)
			} else {
				snapshot = must(flowsched.NewSnapshot(must(manifest.Load(manifest.Options{}, manifest.Path(name))).Objects...))
			}
			state := cluster.New("", &volume.Store{})
			ok(b, state.Load(b.Context(), (*model.Snapshot)(snapshot)))
			p := must(problem.Compile(b.Context(), state, queue.New(state.Pending()), problem.Options{}))
			for _, stages := range []struct {
				name    string
				options solve.Options
			}{
				{"greedy", solve.Options{NoFlow: true, NoRepair: true}},
				{"flow", solve.Options{NoRepair: true}},
				{"repair", solve.Options{NoFlow: true}},
				{"flow+repair", solve.Options{}},
			} {
				b.Run(stages.name, func(b *testing.B) {
					var outcome *solve.Outcome
					for b.Loop() {
						outcome = solve.Solve(b.Context(), p, stages.options)
					}
					b.ReportMetric(float64(len(outcome.Order())), "placed")
				})
			}
		})
	}
}

// BenchmarkLargeGang places the same 10,000 pods on 5,000 nodes singly and as one gang.
func BenchmarkLargeGang(b *testing.B) {
	b.Run("single", func(b *testing.B) {
		benchmarkSchedule(b, snapshotOf(workers(5000, 4), replicas(10000, "m", 1)), flowsched.Config{})
	})
	b.Run("gang", func(b *testing.B) {
		benchmarkSchedule(b, snapshotOf(workers(5000, 4), group("g", 10000, 0), replicas(10000, "m", 1, in("g"))), flowsched.Config{})
	})
}

// BenchmarkCancel reports the longest that a call outlives its context, over deadlines
// spread across the whole call: on mixed, and on each awkward batch.
func BenchmarkCancel(b *testing.B) {
	b.Run("mixed", func(b *testing.B) { benchmarkCancel(b, scenario("mixed", 1), flowsched.Config{}, 40) })
	eachAwkward(b, func(b *testing.B, snapshot *flowsched.Snapshot, config flowsched.Config) {
		benchmarkCancel(b, snapshot, config, 6)
	})
}

func benchmarkCancel(b *testing.B, snapshot *flowsched.Snapshot, config flowsched.Config, deadlines time.Duration) {
	b.Helper()
	start := time.Now()
	must(flowsched.Schedule(b.Context(), snapshot, config))
	whole, worst := time.Since(start), time.Duration(0)
	for b.Loop() {
		for step := range deadlines {
			runtime.GC()
			deadline := time.Now().Add(whole * step / deadlines)
			ctx, cancel := context.WithDeadline(b.Context(), deadline)
			if _, err := flowsched.Schedule(ctx, snapshot, config); err != nil {
				worst = max(worst, time.Since(deadline))
			}
			cancel()
		}
	}
	b.ReportMetric(worst.Seconds()*1000, "worst-ms")
}

// BenchmarkLive works on mixed after its plan was assumed, which leaves some 120,000
// pods bound. The pods that found no room, topped up with replicas to 400, are waiting.
func BenchmarkLive(b *testing.B) {
	snapshot := scenario("mixed", 1)
	before := heapInUse()
	s := loaded(snapshot, flowsched.Config{})
	plan := must(s.Plan(b.Context()))
	state := heapInUse() - before
	ok(b, s.Assume(plan))

	pending := slices.DeleteFunc(slices.Clone(snapshot.Pods), func(p *v1.Pod) bool { return p.Spec.NodeName != "" })
	copyOf := func(p *v1.Pod, name string) *v1.Pod {
		return podBuilder{p.DeepCopy()}.edit(func(p *v1.Pod) { p.Name, p.UID = name, "" }).Pod
	}
	for i := len(plan.Pending); i < 400; i++ {
		stuck := plan.Pending[i%len(plan.Pending)].PodRef
		original := pending[slices.IndexFunc(pending, func(p *v1.Pod) bool { return p.Name == stuck.Name })]
		ok(b, s.Upsert(copyOf(original, fmt.Sprint("stuck-", i))))
	}
	var arrivals []*v1.Pod // copies of pending pods that still fit
	for i := 0; len(arrivals) < 400; i++ {
		if p := copyOf(pending[i*397%len(pending)], fmt.Sprint("new-", i)); len(must(s.Fits(p))) > 100 {
			arrivals = append(arrivals, p)
		}
	}

	b.Run("event", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			if p := snapshot.Pods[i/2*7919%100000]; i%2 == 0 {
				ok(b, s.Delete(p))
			} else {
				ok(b, s.Upsert(p))
			}
		}
		b.ReportMetric(float64(state)/1e6, "state-MB")
	})
	for _, pods := range []int{1, 100} {
		b.Run(fmt.Sprint("plan/pods=", pods), func(b *testing.B) {
			b.ReportAllocs()
			b.Logf("%d classes wait", must(s.Plan(b.Context())).Stats.Classes)
			var took []time.Duration
			for i := 0; b.Loop(); i++ {
				batch, start := arrivals[i*pods%len(arrivals):][:pods], time.Now()
				for _, p := range batch {
					ok(b, s.Upsert(p))
				}
				if plan := must(s.Plan(b.Context())); len(plan.Placements) != pods {
					b.Fatalf("placed %d of %d", len(plan.Placements), pods)
				}
				took = append(took, time.Since(start))
				for _, p := range batch {
					ok(b, s.Delete(p))
				}
			}
			slices.Sort(took) // the mean includes collections of the whole heap, input objects and all
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
		})
	}
	b.Run("fork", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			s.Fork()
		}
	})
}
