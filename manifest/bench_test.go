//go:build unix

package manifest_test

import (
	"bytes"
	"encoding/json"
	"runtime"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/synth"
	"github.com/flowsched/flowsched/manifest"
)

// BenchmarkLoad reads a dump of 5,000 nodes and 120,000 pods. Its peer is a bare
// encoding/json decode of the same bytes that knows each list's type beforehand. Both
// are measured in CPU time, so that decoding on several cores hides nothing.
func BenchmarkLoad(b *testing.B) {
	cluster, err := synth.Build("mixed", 1, 1)
	if err != nil {
		b.Fatal(err)
	}
	nodes, pods := list(b, "NodeList", cluster.Nodes), list(b, "PodList", cluster.Pods)
	objects := len(cluster.Nodes) + len(cluster.Pods)
	timed := func(work func()) time.Duration {
		runtime.GC()
		start := cpuTime(b)
		work()
		return cpuTime(b) - start
	}
	var ours, bare time.Duration
	for b.Loop() {
		bare += timed(func() {
			for data, into := range map[*[]byte]any{&nodes: &struct{ Items []*v1.Node }{}, &pods: &struct{ Items []*v1.Pod }{}} {
				if err := json.Unmarshal(*data, into); err != nil {
					b.Fatal(err)
				}
			}
		})
		ours += timed(func() {
			result, err := manifest.Load(manifest.Options{Expand: true},
				manifest.Stream("nodes", bytes.NewReader(nodes)), manifest.Stream("pods", bytes.NewReader(pods)))
			if err != nil || len(result.Objects) != objects {
				b.Fatal("objects are missing: ", err)
			}
		})
	}
	b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
	b.ReportMetric(float64(len(nodes)+len(pods))/1e6, "MB")
	b.ReportMetric(float64(ours)/float64(bare), "x-encoding/json")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func list[T any](b *testing.B, kind string, items []T) []byte {
	data, err := json.Marshal(struct {
		metav1.TypeMeta
		Items []T `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: kind}, items})
	if err != nil {
		b.Fatal(err)
	}
	return data
}
