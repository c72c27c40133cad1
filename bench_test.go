package flowsched_test

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule/device"
	"github.com/flowsched/flowsched/internal/rule/volume"
	"github.com/flowsched/flowsched/internal/solve"
	"github.com/flowsched/flowsched/internal/synth"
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
		b.Run(name, func(b *testing.B) {
			benchmarkSchedule(b, scenario(name, 1), flowsched.Config{Selectors: cel.NewCompiler()})
		})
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
	for _, name := range append([]string{"contended", "tight", "mixed", "devices", "shares"}, flag.Args()...) {
		b.Run(filepath.Base(name), func(b *testing.B) {
			state := cluster.New("", &volume.Store{}, device.NewStore(flowsched.Selectors, false))
			ok(b, state.Load(b.Context(), (*model.Snapshot)(clusterNamed(name))))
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
			// More of them come early, and every other one is a cancellation, which cannot be foreseen.
			deadline := time.Now().Add(whole * step * step / deadlines / deadlines)
			ctx, cancel := context.WithDeadline(b.Context(), deadline)
			if step%2 == 0 {
				cancel()
				ctx, cancel = context.WithCancel(b.Context())
				time.AfterFunc(time.Until(deadline), cancel)
			}
			if _, err := flowsched.Schedule(ctx, snapshot, config); err != nil {
				worst = max(worst, time.Since(deadline))
			}
			cancel()
		}
	}
	b.ReportMetric(worst.Seconds()*1000, "worst-ms")
}
