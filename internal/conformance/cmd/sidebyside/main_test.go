package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const twoPodsOneSlot = `
{apiVersion: v1, kind: Node, metadata: {name: small}, status: {allocatable: {pods: "1"}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {containers: [{name: c, image: i}]}}
`

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func table(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestRaceSaveAndLoad(t *testing.T) {
	saved := write(t, "figures.json", "")
	first := table(t, "-scenario", "spread", "-scale", "0.01", "-runs", "1", "-round", "7", "-save", saved, write(t, "own.yaml", "# two pods, one slot"+twoPodsOneSlot))
	for _, want := range []string{"| spread | 50 | 100 | 100 | 100 |", "| … 7 a round | | | | 100 |", "| own | 1 | 2 | 1 | 1 |"} {
		if !strings.Contains(first, want) {
			t.Errorf("no row %q in\n%s", want, first)
		}
	}
	if diff := cmp.Diff(first, table(t, "-load", saved)); diff != "" {
		t.Errorf("(-run +loaded):\n%s", diff)
	}
}

func TestChartIsToScale(t *testing.T) {
	svg := write(t, "chart.svg", "")
	table(t, "-svg", svg, "-load", write(t, "figures.json", `{"cores": 2, "rows": [
		{"name": "<b>", "kubeScheduler": {"seconds": 10}, "flowsched": {"seconds": 0.01}},
		{"name": "half", "kubeScheduler": {"seconds": 5}, "flowsched": {"seconds": 0.01}}]}`))
	data, err := os.ReadFile(svg)
	if err != nil {
		t.Fatal(err)
	}
	type rect struct {
		Width string `xml:"width,attr"`
	}
	type chart struct {
		Rects []rect   `xml:"rect"`
		Texts []string `xml:"text"`
	}
	var got chart
	if err := xml.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	want := chart{[]rect{{"100%"}, {"510.0"}, {"255.0"}}, []string{"Speed-up over kube-scheduler, on 2 cores", "?b?", "1,000×", "half", "500×"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadArguments(t *testing.T) {
	for _, args := range [][]string{
		{"-scenario", "nothing"}, {"-scale", "0"}, {"-runs", "0"}, {filepath.Join(t.TempDir(), "missing.yaml")},
		{"-load", write(t, "empty.json", "{}")}, {"-load", write(t, "zero.json", `{"rows": [{}]}`)}, {"-load", "a", "b"},
	} {
		if err := run(t.Context(), args, io.Discard, io.Discard); err == nil {
			t.Errorf("%q: no error", args)
		}
	}
}
