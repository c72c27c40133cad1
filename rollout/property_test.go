package rollout_test

import (
	"encoding/json"
	"math"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/rollout"
)

// world is a deployment whose sets' status lags until an event refreshes it.
type world struct {
	d    *rollout.Deployment
	sets []*rollout.Set
}

func (w *world) totals() (size, available int32) {
	for _, s := range w.sets {
		size += s.Size
		available += min(s.Size, s.Status.Available)
	}
	return size, available
}

func (w *world) fingerprint() string {
	data, _ := json.Marshal([]any{w.d, w.sets})
	return string(data)
}

// step runs the controller once and checks what every step must keep.
func (w *world) step(t *rapid.T) *rollout.Step {
	before := w.fingerprint()
	shuffled, _ := w.d.Next(rapid.Permutation(w.sets).Draw(t, "order"))
	if w.fingerprint() != before {
		t.Fatal("Next modified its input")
	}
	limits, _ := w.d.Limits()
	size, available := w.totals()
	var step *rollout.Step
	step, w.sets = sync(t, w.d, w.sets)
	if diff := cmp.Diff(step, shuffled); diff != "" {
		t.Fatalf("the order of the sets changed the step:\n%s", diff)
	}
	sizeAfter, availableAfter := w.totals()
	if step.Scaling == nil && w.d.Strategy != rollout.Recreate {
		if sizeAfter > max(size, limits.Ceiling()) {
			t.Fatalf("the total rose from %d to %d under %+v", size, sizeAfter, limits)
		}
		if availableAfter < min(available, limits.Floor()) {
			t.Fatalf("available fell from %d to %d under %+v", available, availableAfter, limits)
		}
	}
	return step
}

func heal(s *rollout.Set) {
	s.Status = rollout.SetStatus{Replicas: s.Size, Ready: s.Size, Available: s.Size}
}

func TestRandomHistories(t *testing.T) {
	bounds := rapid.SampledFrom([][2]string{{"25%", "25%"}, {"1", "0"}, {"0", "1"}, {"0%", "1%"}, {"3", "2"}, {"100%", "100%"}})
	replicas := rapid.Int32Range(0, 12)
	rapid.Check(t, func(t *rapid.T) {
		b := bounds.Draw(t, "bounds")
		w := &world{d: deployment(replicas.Draw(t, "replicas"), b[0], b[1])}
		w.d.HistoryLimit = new(rapid.Int32Range(0, 2).Draw(t, "history"))
		event := func(f func(*rapid.T)) func(*rapid.T) {
			return func(t *rapid.T) { f(t); w.step(t) }
		}
		t.Repeat(map[string]func(*rapid.T){
			"sync":  event(func(*rapid.T) {}),
			"scale": event(func(t *rapid.T) { w.d.Replicas = new(replicas.Draw(t, "replicas")) }),
			"edit":  event(func(t *rapid.T) { w.d.Template = template(rapid.StringMatching("[a-d]").Draw(t, "image")) }),
			"pause": event(func(t *rapid.T) { w.d.Paused = rapid.IntRange(0, 2).Draw(t, "paused") == 2 }),
			"strategy": event(func(t *rapid.T) {
				w.d.Strategy = rapid.SampledFrom([]rollout.Strategy{"", rollout.RollingUpdate, rollout.Recreate}).Draw(t, "strategy")
			}),
			"pods start or fail": event(func(t *rapid.T) {
				for _, s := range w.sets {
					heal(s)
					s.Status.Available -= rapid.Int32Range(0, s.Size).Draw(t, "failed")
				}
			}),
		})

		w.d.Paused = false
		for range 60 {
			for _, s := range w.sets {
				heal(s)
			}
			if step := w.step(t); step.Idle() && w.d.Complete(step.Status) {
				if len(w.sets) > 1+int(*w.d.HistoryLimit) {
					t.Fatalf("%d sets remain", len(w.sets))
				}
				return
			}
		}
		t.Fatalf("a healthy rollout does not end: sizes %v", sizes(w.sets))
	})
}

func TestProportionsSumExactly(t *testing.T) {
	count := rapid.OneOf(rapid.Int32Range(1, 9), rapid.Int32Range(1, math.MaxInt32-5))
	rapid.Check(t, func(t *rapid.T) {
		surge := rapid.IntRange(0, 5).Draw(t, "surge")
		d := deployment(count.Draw(t, "replicas"), strconv.Itoa(surge), "1")
		var all []*rollout.Set
		for i := range rapid.IntRange(2, 6).Draw(t, "sets") {
			all = append(all, set(strconv.Itoa(i), count.Draw(t, "size"), sizedFor(0, int(count.Draw(t, "base")-1))))
		}
		scaling, err := d.Scale(all)
		var total int64
		for _, s := range scaling.Shares {
			total += int64(s.To)
			if s.To < 0 || int64(s.To) != int64(s.From)+s.Granted+s.Leftover {
				t.Fatalf("bad share %+v", s)
			}
		}
		if want := int64(*d.Replicas) + int64(surge); err != nil || total != want || len(scaling.Shares) != len(all) {
			t.Fatalf("got a total of %d, %v; want %d:\n%v", total, err, want, scaling)
		}
	})
}
