package main

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsched/flowsched"
)

var update = flag.Bool("update", false, "rewrite testdata/*.txt")

func execute(stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

func TestStories(t *testing.T) {
	// Merged into the demo's term, in both of its templates.
	perRevision := strings.Replace(demo, "- {topologyKey:", "- {matchLabelKeys: [pod-template-hash], topologyKey:", 1)
	for _, tt := range []struct {
		name, stdin string
		files       []string
		want        flowsched.Outcome
	}{
		{"demo", "", nil, flowsched.RolloutStuck},
		{"per-revision", perRevision, []string{"-"}, flowsched.RolloutComplete},
		{"per-revision-new-only", "", []string{"demo.yaml", "testdata/per-revision.yaml"}, flowsched.RolloutStuck},
		{"spread", "", []string{"testdata/dump.yaml", "testdata/edited.yaml"}, flowsched.RolloutComplete},
		{"limit-range", "", []string{"testdata/dump.yaml", "testdata/edited.yaml", "testdata/limits.yaml"}, flowsched.RolloutStuck},
	} {
		t.Run(tt.name, func(t *testing.T) {
			code, got, stderr := execute(tt.stdin, tt.files...)
			golden := filepath.Join("testdata", tt.name+".txt")
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), got); code != 0 || err != nil || diff != "" {
				t.Errorf("exit %d, %v, %s(-want +got):\n%s", code, err, stderr, diff)
			}

			code, got, _ = execute(tt.stdin, append(tt.files, "-o", "json", "-fail-if-stuck")...)
			var document struct{ Rollouts []flowsched.Forecast }
			if err := json.Unmarshal([]byte(got), &document); err != nil || len(document.Rollouts) != 1 {
				t.Fatalf("got %s: %v", got, err)
			}
			f := document.Rollouts[0]
			if f.Outcome != tt.want || (code == exitFailure) != (tt.want == flowsched.RolloutStuck) || f.Steps == nil || f.Fixes == nil {
				t.Errorf("exit %d with %s", code, got)
			}
		})
	}
}

func TestNothingToRollOut(t *testing.T) {
	if code, got, _ := execute("", "-o", "json", "-fail-if-stuck", "testdata/dump.yaml"); code != 0 || !strings.Contains(got, `"rollouts": []`) {
		t.Errorf("exit %d with %s", code, got)
	}
}

func TestWhatFailsARelease(t *testing.T) {
	const (
		template = "template: {metadata: {labels: {app: x}}, spec: {containers: [{name: c, image: x}]}}"
		mine     = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: x}, spec: {selector: {matchLabels: {app: x}}, " + template + "}}"
		custom   = "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: x}, spec: {" + template + "}}"
		pod      = "{apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: c, image: x, resources: {requests: {cpu: 99}}}]}}"
	)
	dumped := strings.NewReplacer("{name: x}", `{name: x, resourceVersion: "1"}`, "{name: web}", `{name: web, resourceVersion: "1"}`).Replace
	stuck := dumped(demo)
	for _, tt := range []struct {
		name, flags string
		documents   []string
		code        int
	}{
		{"a dump alone", "", []string{stuck}, exitFailure},
		{"another team's rollout", "", []string{stuck, mine}, 0},
		{"beside a kind that is skipped", "", []string{stuck, "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}"}, 0},
		{"a kind that is not played", "", []string{stuck, custom}, exitFailure},
		{"unless it is allowed", "-allow-kind Rollout", []string{stuck, custom}, 0},
		{"or unchanged", "", []string{stuck, dumped(custom), custom}, 0},
		{"a played kind cannot be allowed", "-allow-kind Deployment", []string{stuck}, exitBadInput},
		{"a pod that fits nowhere", "", []string{stuck, pod}, exitFailure},
		{"a pod that is refused", "", []string{stuck, strings.Replace(pod, "requests:", "limits: {cpu: 1}, requests:", 1)}, exitBadInput},
	} {
		code, stdout, stderr := execute(strings.Join(tt.documents, "\n---\n"), append(strings.Fields(tt.flags), "-fail-if-stuck", "-")...)
		if code != tt.code {
			t.Errorf("%s: exit %d, want %d\n%s%s", tt.name, code, tt.code, stdout, stderr)
		}
	}
}

func TestFailures(t *testing.T) {
	for _, tt := range []struct {
		stdin, args string
		code        int
		message     string
	}{
		{"", "-o xml", exitBadInput, "table or json"},
		{"", "testdata/missing.yaml", exitBadInput, "missing.yaml"},
		{"", "testdata/edited.yaml", exitBadInput, "no nodes"},
		{strings.Replace(demo, "replicas: 3", "strategy: {rollingUpdate: {maxSurge: lots}}", 1), "-", exitBadInput, "default/web): spec.strategy.rollingUpdate.maxSurge"},
		{"", "-timeout -1s", exitFailure, "out of time"},
	} {
		if code, _, stderr := execute(tt.stdin, strings.Fields(tt.args)...); code != tt.code || !strings.Contains(stderr, tt.message) {
			t.Errorf("%s: exit %d with %q; want %d with %q", tt.args, code, stderr, tt.code, tt.message)
		}
	}
}

func TestTable(t *testing.T) {
	f := []*flowsched.Forecast{{Name: "a\x1b[2J", Warnings: []string{"b\x1b\nc"}, Steps: make([]flowsched.RolloutStep, 50)}}
	f[0].Steps[0].Placed = []flowsched.Placement{{Node: "d\x1b"}}
	short, long := table(f, false), table(f, true)
	if strings.Contains(short, "\x1b") || strings.Count(short, "\n") > 20 || strings.Count(long, "\n") < 50 {
		t.Errorf("got:\n%q", short)
	}
}
