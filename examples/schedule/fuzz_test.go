package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/manifest"
)

// FuzzSchedule holds that any input is either refused, or gives a plan that verifies.
// Run it with -fuzzminimizetime 0, or it spends its time shrinking inputs that pass.
func FuzzSchedule(f *testing.F) {
	nodes, err := os.ReadFile(cluster)
	if err != nil {
		f.Fatal(err)
	}
	workloads, err := os.ReadFile(chart)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(nodes, workloads, false, false)
	f.Add([]byte(demo), []byte(pod("p", "nodeselector: &a {a: b}, overhead: {<<: *a}")), true, false)
	f.Add(nodes, []byte(pod("p", "priority: 1, "+cpu("3"))+pod("q", "priority: 2, "+cpu("8"))), false, true)
	f.Add([]byte(demo), []byte(pod("p", cpu("1")+", topologySpreadConstraints: "+
		"[{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]")), false, false)

	f.Fuzz(func(t *testing.T, first, second []byte, pack, preempt bool) {
		input, err := manifest.Load(manifest.Options{Expand: true},
			manifest.Stream("first", bytes.NewReader(first)), manifest.Stream("second", bytes.NewReader(second)))
		if err != nil || len(input.Objects) > 1000 { // the verifier is slow by design
			return
		}
		o := options{config: flowsched.Config{Preempt: preempt}}
		if pack {
			o.config.Policy = flowsched.Pack
		}
		r, err := schedule(input, o)
		if err != nil {
			return
		}
		if err := r.verify(o.config); err != nil {
			t.Fatal(err)
		}
		r.addHooks()
		r.addRejected()
		if err := errors.Join(writeJSON(io.Discard, r), writeTable(io.Discard, r, false), writeHTML(io.Discard, r, false)); err != nil {
			t.Fatal(err)
		}
	})
}
