package flow_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/flowgen"
)

// BenchmarkSolve solves each family again and again with one solver. B/arc is what
// the first solve allocated.
func BenchmarkSolve(b *testing.B) {
	for _, f := range flowgen.Families() {
		for _, algorithm := range []flow.Algorithm{flow.Auto, flow.CostScaling} {
			b.Run(f.Name+"/"+algorithm.String(), func(b *testing.B) {
				g, s := f.Graph(f.Size, 1), flow.Solver{Algorithm: algorithm}
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				sol, err := s.Solve(b.Context(), g)
				runtime.ReadMemStats(&after)
				certify(b, g, sol, err)
				b.ReportAllocs()
				for b.Loop() {
					if _, err := s.Solve(b.Context(), g); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(g.NumArcs()), "B/arc")
			})
		}
	}
}

// BenchmarkResolve replaces 1% of the tasks before each solve.
func BenchmarkResolve(b *testing.B) {
	for _, name := range []string{"quincy", "quincy-full"} {
		b.Run(name, func(b *testing.B) {
			f := family(b, name)
			g := f.Graph(f.Size, 1)
			churn := flowgen.NewChurn(g, 1)
			var s flow.Solver
			sol, err := s.Solve(b.Context(), g)
			for b.Loop() && err == nil {
				b.StopTimer()
				churn.Replace(1)
				b.StartTimer()
				sol, err = s.Resolve(b.Context(), g)
			}
			certify(b, g, sol, err)
		})
	}
}

// stopwatch notes the longest time between two polls of a context.
type stopwatch struct {
	context.Context
	last    time.Time
	longest time.Duration
}

func (s *stopwatch) Err() error {
	now := time.Now()
	s.longest, s.last = max(s.longest, now.Sub(s.last)), now
	return s.Context.Err()
}

// BenchmarkCancel reports the longest that a cancellation could have waited, on graphs of
// about ten million arcs.
func BenchmarkCancel(b *testing.B) {
	for _, c := range []struct {
		name string
		size int
	}{{"quincy", 100000}, {"transport", 3200}, {"lots", 4000000}} {
		b.Run(c.name, func(b *testing.B) {
			g := family(b, c.name).Graph(c.size, 1)
			watch := &stopwatch{Context: b.Context()}
			for b.Loop() {
				watch.last = time.Now()
				if _, err := new(flow.Solver).Solve(watch, g); err != nil {
					b.Fatal(err)
				}
				_ = watch.Err()
			}
			b.ReportMetric(watch.longest.Seconds()*1000, "ms-unpolled")
		})
	}
}
