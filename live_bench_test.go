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
	"github.com/flowsched/flowsched/internal/synth"
	"github.com/flowsched/flowsched/manifest"
)

func isPending(p *v1.Pod) bool { return p.Spec.NodeName == "" }

// BenchmarkArrivals hands over the pending pods of some clusters, and of any files given after
// -args, a few at a time, and plans and assumes after each round.
func BenchmarkArrivals(b *testing.B) {
	for _, name := range append([]string{"tight", "contended", "devices", "shares"}, flag.Args()...) {
		for _, batch := range []int{1, 20, 400} {
			b.Run(fmt.Sprint(filepath.Base(name), "/round=", batch), func(b *testing.B) {
				snapshot := clusterNamed(name)
				arrivals := slices.DeleteFunc(slices.Clone(snapshot.Pods), func(p *v1.Pod) bool { return !isPending(p) })
				snapshot.Pods = slices.DeleteFunc(snapshot.Pods, isPending)
				b.ReportAllocs()
				var plan *flowsched.Plan
				for b.Loop() {
					s := loaded(snapshot, flowsched.Config{Selectors: flowsched.Selectors})
					for pods := range slices.Chunk(arrivals, batch) {
						plan = round(b, s, s.Plan, pods)
					}
				}
				b.ReportMetric(float64(len(arrivals)-len(plan.Pending)), "placed")
			})
		}
	}
}

// clusterNamed returns a scenario, or the objects of a file.
func clusterNamed(name string) *flowsched.Snapshot {
	if filepath.Ext(name) == "" {
		return scenario(name, 1)
	}
	return must(flowsched.NewSnapshot(must(manifest.Load(manifest.Options{}, manifest.Path(name))).Objects...))
}

type planner func(context.Context) (*flowsched.Plan, error)

func round(b *testing.B, s *flowsched.Scheduler, planner planner, pods []*v1.Pod) *flowsched.Plan {
	for _, p := range pods {
		ok(b, s.Upsert(p))
	}
	plan := must(planner(b.Context()))
	ok(b, s.Assume(plan))
	return plan
}

// live is mixed with its plan assumed, which leaves some 120,000 pods bound at a scale of one.
type live struct {
	*flowsched.Scheduler
	bound, stuck []*v1.Pod
	arrivals     []*v1.Pod // copies of pending pods that still fit
	stateMB      float64   // with the plan, and without the objects
}

func renamed(p *v1.Pod, name string) *v1.Pod {
	return podBuilder{p.DeepCopy()}.edit(func(p *v1.Pod) { p.Name, p.UID = name, "" }).Pod
}

func newLive(b *testing.B, snapshot *flowsched.Snapshot) *live {
	b.Helper()
	before := heapInUse()
	s := loaded(snapshot, flowsched.Config{})
	plan := must(s.Plan(b.Context()))
	l, waits := &live{Scheduler: s, stateMB: float64(heapInUse()-before) / 1e6}, map[string]bool{}
	ok(b, s.Assume(plan))
	for _, p := range plan.Pending {
		waits[p.Name] = true
	}
	var pending []*v1.Pod
	for _, p := range snapshot.Pods {
		switch {
		case waits[p.Name]:
			l.stuck = append(l.stuck, p)
		case isPending(p):
			pending = append(pending, p)
		default:
			l.bound = append(l.bound, p)
		}
	}
	for i := 0; len(l.arrivals) < 400; i++ {
		if p := renamed(pending[i*397%len(pending)], fmt.Sprint("new-", i)); len(must(s.Fits(p))) > 100 {
			l.arrivals = append(l.arrivals, p)
		}
	}
	return l
}

// rounds times new pods from their events to their assumed placements, and then deletes them.
func (l *live) rounds(b *testing.B, planner planner, pods int) {
	b.ReportAllocs()
	waiting := len(round(b, l.Scheduler, l.Plan, nil).Pending)
	runtime.GC()
	var took []time.Duration
	for i := 0; b.Loop(); i++ {
		batch, start := l.arrivals[i*pods%len(l.arrivals):][:pods], time.Now()
		if plan := round(b, l.Scheduler, planner, batch); len(plan.Placements) != pods {
			b.Fatalf("placed %d of %d", len(plan.Placements), pods)
		}
		took = append(took, time.Since(start))
		for _, p := range batch {
			ok(b, l.Delete(p))
		}
	}
	slices.Sort(took) // the mean includes collections of the whole heap, input objects and all
	b.ReportMetric(float64(took[len(took)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(waiting), "waiting")
}

func (l *live) onePod(b *testing.B) {
	b.Run("Plan", func(b *testing.B) { l.rounds(b, l.Plan, 1) })
	b.Run("Decide", func(b *testing.B) { l.rounds(b, l.Decide, 1) })
}

func (l *live) unchanged(b *testing.B) {
	b.ReportAllocs()
	round(b, l.Scheduler, l.Plan, nil)
	for b.Loop() {
		must(l.Plan(b.Context()))
	}
	b.ReportMetric(l.stateMB, "state-MB")
}

func BenchmarkLive(b *testing.B) {
	l := newLive(b, scenario("mixed", 1))
	b.Run("event", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			p := l.bound[i*7919%len(l.bound)]
			ok(b, l.Upsert(p))
		}
	})
	b.Run("fork", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			l.Fork()
		}
	})
	b.Run("pods=1", l.onePod)
	b.Run("pods=100", func(b *testing.B) { l.rounds(b, l.Plan, 100) })
	b.Run("unchanged", l.unchanged)
	for i := len(l.stuck); i < 10000; i++ {
		ok(b, l.Upsert(renamed(l.stuck[i%len(l.stuck)], fmt.Sprint("stuck-", i))))
	}
	b.Run("crowded/pods=1", l.onePod)
	b.Run("crowded/unchanged", l.unchanged)
}

// BenchmarkHuge runs mixed at its own size and at twenty times that: 100,000 nodes and 2,400,000
// pods. It needs 12 GB of memory.
func BenchmarkHuge(b *testing.B) {
	for _, scale := range []float64{1, 20} {
		b.Run(fmt.Sprint("scale=", scale), func(b *testing.B) {
			snapshot := (*flowsched.Snapshot)(must(synth.BuildLean("mixed", 1, scale)))
			for _, name := range []string{"first call", "schedule"} { // of which the first may have to grow the heap
				b.Run(name, func(b *testing.B) { benchmarkSchedule(b, snapshot, flowsched.Config{}) })
			}
			b.Run("cancel", func(b *testing.B) { benchmarkCancel(b, snapshot, flowsched.Config{}, 20) })
			l := newLive(b, snapshot)
			b.Run("unchanged", l.unchanged)
			b.Run("pods=1", l.onePod)
			// That was with twenty times the waiting pods, too. This is with as many at either scale.
			for i, p := range l.stuck {
				if i%(len(l.stuck)/150) != 0 {
					ok(b, l.Delete(p))
				}
			}
			b.Run("few waiting", l.onePod)
		})
	}
}
