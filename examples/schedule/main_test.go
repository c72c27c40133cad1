package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsched/flowsched"
)

var update = flag.Bool("update", false, "rewrite the expected tables in testdata")

func command(t *testing.T, wantCode int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	if code := run(args, strings.NewReader(stdin), &out, &errOut); code != wantCode {
		t.Fatalf("schedule %v: exit code %d, want %d\n%s", args, code, wantCode, &errOut)
	}
	return out.String(), errOut.String()
}

func plan(t *testing.T, stdin string, args ...string) (d document) {
	t.Helper()
	out, _ := command(t, 0, stdin, append(args, "-o", "json", "-verify")...)
	if err := json.Unmarshal([]byte(out), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

// fates gives each pod's node, or its reason for having none.
func fates(d document) map[string]string {
	out := map[string]string{}
	for _, p := range d.Placements {
		out[p.Name] = p.Node
	}
	for _, p := range d.Pending {
		out[p.Name] = string(p.Reason)
	}
	for _, e := range d.Evictions {
		out[e.Name] = "evicted"
	}
	return out
}

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

const cluster, chart = "testdata/cluster.json", "testdata/chart.yaml"

func pod(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %q}, spec: {%s}}\n", name, spec)
}

func cpu(amount string) string {
	return "containers: [{name: c, resources: {requests: {cpu: " + amount + "}}}]"
}

func TestTables(t *testing.T) {
	for golden, args := range map[string][]string{"demo.txt": {"-verify"}, "chart.txt": {"-verify", cluster, chart}, "queues.txt": {"-verify", "testdata/queues.yaml"}} {
		out, stderr := command(t, 0, "", args...)
		out = regexp.MustCompile(`nodes in [^;]+`).ReplaceAllString(out, "nodes in 1ms")
		path := filepath.Join("testdata", golden)
		if *update {
			if err := os.WriteFile(path, []byte(out), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		check(t, golden, strings.ReplaceAll(string(want), "\r\n", "\n"), out+stderr)
	}
}

func TestDemoNeedsAJointDecision(t *testing.T) {
	check(t, "together", map[string]string{"api": "small", "db": "large", "train": "CannotFit"}, fates(plan(t, "")))

	// The note's claim: by itself "api" takes the large node, and "db" then fits nowhere.
	nodes, _, _ := strings.Cut(demo, "apiVersion: v1\nkind: Pod")
	check(t, "api alone", map[string]string{"api": "large"}, fates(plan(t, nodes+pod("api", cpu("6")), "-")))
	check(t, "db after it", map[string]string{"db": "CannotFit"},
		fates(plan(t, nodes+pod("api", "nodeName: large, "+cpu("6"))+pod("db", cpu("12")), "-")))
}

func TestFlags(t *testing.T) {
	urgent := pod("urgent", "priority: 9, nodeSelector: {kubernetes.io/hostname: a1}, "+cpu("3"))
	for name, c := range map[string]struct {
		stdin string
		args  []string
		want  map[string]string
	}{
		"spread":         {pod("p", cpu("1")), nil, map[string]string{"p": "b1"}},
		"pack":           {pod("p", cpu("1")), []string{"-policy", "pack"}, map[string]string{"p": "a1"}},
		"no preemption":  {urgent, nil, map[string]string{"urgent": "CannotFit"}},
		"preemption":     {urgent, []string{"-preempt"}, map[string]string{"urgent": "a1", "batch": "evicted"}},
		"scheduler name": {pod("p", cpu("5")) + pod("q", "schedulerName: x, "+cpu("5")), []string{"-scheduler-name", "x"}, map[string]string{"q": "b1"}},
		"no expansion":   {"{}", []string{"-expand=false", chart}, map[string]string{}},
		"timeout":        {pod("p", cpu("1")), []string{"-timeout", "1ns"}, map[string]string{"p": "OutOfTime"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := plan(t, c.stdin, append(c.args, cluster, "-")...)
			check(t, "fates", c.want, fates(d))
			check(t, "timed out", name == "timeout", d.Stats.TimedOut)
		})
	}
}

func TestBadPodsDoNotSinkTheBatch(t *testing.T) {
	d := plan(t, pod("good", cpu("5"))+pod("typo", "nodeselector: {a: b}")+pod("negative", cpu("-1"))+pod("huge", cpu(`"1e30"`))+
		pod("vast", cpu(`"1e999999999"`))+pod("class", "priorityClassName: absent, "+cpu("1")), cluster, "-")
	got := fates(d)
	if got["huge"] == string(flowsched.CannotFit) {
		got["huge"] = string(flowsched.Invalid)
	}
	check(t, "fates", map[string]string{"good": "b1", "typo": "Invalid", "negative": "Invalid", "huge": "Invalid", "vast": "Invalid", "class": "Invalid"}, got)
}

func TestJSONHasEveryListAndTheTime(t *testing.T) {
	out, _ := command(t, 0, "", "-o", "json", cluster)
	contains(t, out, `"placements": []`, `"pending": []`, `"evictions": []`, `"scheduleSeconds": `, `"nodes": 2`)
}

func TestExitCodes(t *testing.T) {
	for want, args := range map[string][]string{
		"stdin:1: document 1: kind: missing": {"-"},
		"absent.yaml":                        {"absent.yaml"},
		"want table, json or html":           {"-o", "xml"},
		`invalid value "tight"`:              {"-policy", "tight"},
	} {
		out, stderr := command(t, exitBadInput, "a: b", args...)
		contains(t, stderr, want)
		check(t, "output", "", out)
	}
	_, stderr := command(t, exitBadInput, "", cluster, "-")
	contains(t, stderr, "stdin is empty")
	_, stderr = command(t, 0, "", chart)
	contains(t, stderr, "warning: the input has no nodes")
	_, stderr = command(t, 0, "", "-h")
	contains(t, stderr, "usage: schedule")

	closed, w := io.Pipe()
	_ = closed.Close()
	check(t, "exit code when output fails", exitFailure, run(nil, nil, w, io.Discard))
}

func TestFailIfPending(t *testing.T) {
	command(t, 0, pod("p", cpu("1")), "-fail-if-pending", cluster, "-")
	out, stderr := command(t, exitFailure, pod("p", cpu("99")), "-fail-if-pending", cluster, "-")
	contains(t, out+stderr, "CannotFit", "schedule: 1 pod left pending")
	_, stderr = command(t, exitFailure, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {replicas: 0}}", "-fail-if-pending", cluster, "-")
	contains(t, stderr, "schedule: stdin:1: document 1 (Deployment default/d): spec.selector")
}

func TestHooksThatEndFirstLeaveTheirRoom(t *testing.T) {
	hook := func(name, event, amount string) string {
		return strings.Replace(pod(name, cpu(amount)), "{name: ", "{annotations: {helm.sh/hook: "+event+"}, name: ", 1)
	}
	d := plan(t, pod("web", cpu("7"))+hook("migrate", "pre-install", "7")+hook("seed", "pre-install", "7")+
		hook("huge", "pre-install", "9")+hook("smoke", "test", "7"), cluster, "-")
	check(t, "fates", map[string]string{"migrate": "b1", "seed": "b1", "web": "b1", "huge": "CannotFit"}, fates(d))
	check(t, "the release's own", "web", d.Placements[d.Stats.HookPods].Name)
}

func TestCPUProfile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cpu.prof")
	command(t, 0, "", "-cpuprofile", path)
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
}

func TestManyPodsFitOnAScreen(t *testing.T) {
	var jobs strings.Builder
	for i := range 100 {
		fmt.Fprintf(&jobs, "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: j%d}, spec: {parallelism: 200, template: {spec: {%s}}}}\n", i, cpu("10m"))
	}
	out, _ := command(t, 0, jobs.String(), cluster, "-")
	contains(t, out, "Placed 219 of 20,000 pods on 2 nodes", "19,781 left pending", ": 200 pods, NoRoom", "-all lists them")
	if lines := strings.Count(out, "\n"); lines > 40 {
		t.Errorf("%d lines:\n%s", lines, out)
	}
	out, _ = command(t, 0, jobs.String(), "-all", cluster, "-")
	check(t, "placements listed by -all", 219, len(regexp.MustCompile(`(?m) [ab]1$`).FindAllString(out, -1)))
}

func TestLongMessagesAreShortened(t *testing.T) {
	const node = "---\n{apiVersion: v1, kind: Node, metadata: {name: t%d}, spec: {taints: [{key: example.com/t%[1]d, effect: NoSchedule}]}}\n"
	input := pod("p", cpu("9")) + fmt.Sprintf(node, 0) + fmt.Sprintf(node, 1) + fmt.Sprintf(node, 2)
	out, _ := command(t, 0, input, cluster, "-")
	contains(t, out, "    No node fits: 2 short of cpu, 3 tainted. b1 comes closest, and lacks 1 cpu.\n")
	out, _ = command(t, 0, input, "-all", cluster, "-")
	contains(t, out, "example.com/t2")
}

func TestUsersTextStaysText(t *testing.T) {
	const evil = "\"></i></style><script>alert(1)</script>\x1b[2J\u009b\u202e\r\t"
	node := fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %q, labels: {topology.kubernetes.io/zone: %[1]q}}, "+
		"status: {allocatable: {cpu: 1, pods: 9, %[1]q: 1}}, %[1]q: 1}\n", evil)
	input := node + pod(evil, cpu("1")) + pod(evil+"2", cpu("2")) + pod(evil+"3", cpu(fmt.Sprintf("%q", evil))) +
		fmt.Sprintf("---\n{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: %q}, status: {state: Closed}}\n", evil) +
		pod("bound", fmt.Sprintf("nodeName: %q, containers: [{resources: {requests: {%[1]q: 1}}}]", evil))
	for _, format := range []string{"table", "json", "html"} {
		out, stderr := command(t, 0, input, "-o", format, "-")
		contains(t, out, "alert(1)")
		if i := strings.IndexFunc(out+stderr, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); i >= 0 {
			t.Errorf("%s: unprintable character in %q", format, (out + stderr)[i:])
		}
		if format == "html" && strings.Contains(out, "<script") {
			t.Error("the page has a script")
		}
	}
}

func TestPage(t *testing.T) {
	out, _ := command(t, 0, "", "-o", "html", cluster, chart)
	contains(t, out,
		"17% &rarr; 63%", // of 12 CPUs, 2 before and 7.5 after
		"title=\"a1\ncpu 50%\nmemory 25%", "title=\"a1\ncpu 88%\nmemory 38%", `class="v0-9 v1-9 v2-4`,
		"Deployment default/web", "0 of 1 reach their minimum")
	if link := regexp.MustCompile(`ZgotmplZ|src=|url\(|href="[^#]`).FindString(out); link != "" {
		t.Errorf("the page has %q", link)
	}
	out, _ = command(t, 0, pod("urgent", "priority: 9, nodeSelector: {kubernetes.io/hostname: a1}, "+cpu("3")), "-o", "html", "-preempt", cluster, "-")
	contains(t, out, "50% &rarr; 75%", "batch from a1, for default/urgent")
	out, _ = command(t, 0, "", "-o", "html", "testdata/queues.yaml")
	contains(t, out, // 12 GPUs against a share of 8, where the longest bar is 14
		`<i class="borrowed" style="width: 85.7%"></i><i class="within" style="width: 57.1%">`, "volcano queue retired is closed", "<td>gpu-1</td>")
}
