package synth_test

import (
	"math"
	"reflect"
	"testing"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/synth"
)

func build(t *testing.T, name string, seed uint64, scale float64) *model.Snapshot {
	t.Helper()
	s, err := synth.Build(name, seed, scale)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSeedDecidesTheCluster(t *testing.T) {
	for _, name := range synth.Names() {
		first := build(t, name, 1, 0.01)
		if !reflect.DeepEqual(first, build(t, name, 1, 0.01)) {
			t.Errorf("%s: one seed gave two clusters", name)
		}
		if reflect.DeepEqual(first, build(t, name, 2, 0.01)) {
			t.Errorf("%s: two seeds gave one cluster", name)
		}
	}
}

func TestScaleMultipliesSizes(t *testing.T) {
	for name, want := range map[string][3]int{
		"basic": {100, 100, 1000}, "antiaffinity": {100, 20, 200}, "unique": {100, 0, 200}, "contended": {20, 0, 160},
	} {
		s := build(t, name, 1, 0.02)
		got := [3]int{len(s.Nodes), 0, 0}
		for _, pod := range s.Pods {
			if pod.Spec.NodeName != "" {
				got[1]++
			} else {
				got[2]++
			}
		}
		if got != want {
			t.Errorf("%s: nodes, bound and pending are %v, want %v", name, got, want)
		}
	}
}

func TestBadArguments(t *testing.T) {
	if _, err := synth.Build("nothing", 1, 1); err == nil {
		t.Error("an unknown scenario was built")
	}
	for _, scale := range []float64{0, -1, 101, math.NaN()} {
		if _, err := synth.Build("basic", 1, scale); err == nil {
			t.Errorf("scale %v was accepted", scale)
		}
	}
}
