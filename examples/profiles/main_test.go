package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func call(stdin string, args ...string) (status int, stdout, stderr string) {
	var out, errOut strings.Builder
	status = run(args, strings.NewReader(stdin), &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestDemo(t *testing.T) {
	status, stdout, stderr := call("")
	want := `NODE      PROFILE                  RULE         PRIORITY  POOL
infra-1   search                   search[0]    10        -
infra-2   openshift-control-plane  default[0]   30        -
master-1  openshift-control-plane  default[0]   30        -
rt-1      low-latency              realtime[0]  20        worker-rt
rt-2      low-latency              realtime[0]  20        worker-rt
worker-1  openshift-node           default[1]   40        -
worker-2  fast-disks               storage[0]   20        -
`
	if diff := cmp.Diff(want, stdout); status != 0 || diff != "" {
		t.Errorf("status %d; (-want +got):\n%s", status, diff)
	}
	if strings.Count(stderr, "warning") != 1 || !strings.Contains(stderr, "node rt-2: storage[0]") {
		t.Errorf("want one warning, of the tie on rt-2; got:\n%s", stderr)
	}
}

func TestJSON(t *testing.T) {
	status, stdout, _ := call("", "-o", "json", "demo.yaml")
	var got struct {
		Nodes []struct{ Name, Profile string }
	}
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || status != 0 {
		t.Fatalf("status %d, error %v", status, err)
	}
	if len(got.Nodes) != 7 || got.Nodes[0].Name != "infra-1" || got.Nodes[0].Profile != "search" {
		t.Errorf("got %+v", got.Nodes)
	}
}

func TestInputs(t *testing.T) {
	const node = "---\napiVersion: v1\nkind: Node\nmetadata: {name: a}\n"
	tuned := func(metadata, spec string) string {
		return "---\napiVersion: tuned.openshift.io/v1\nkind: Tuned\nmetadata: {" + metadata + "}\nspec: {" + spec + "}\n"
	}
	hosted := strings.Replace(node, "}", ", labels: {hypershift.openshift.io/nodePool: blue}}", 1) +
		tuned("name: default", "recommend: [{profile: openshift-node}]") +
		tuned("name: r, labels: {hypershift.openshift.io/nodePoolName: red}", "recommend: [{profile: for-red, priority: 1}]") +
		tuned("name: b, labels: {hypershift.openshift.io/nodePoolName: blue}", "recommend: [{profile: for-blue, priority: 2}]")
	for name, c := range map[string]struct {
		stdin, args    string
		status         int
		stdout, stderr string
	}{
		"hosted pools":    {hosted, "-", 0, "for-blue  b[0]  2         blue", ""},
		"no rule":         {node, "-", 0, "openshift-node  none", `"default" is missing`},
		"no nodes":        {tuned("name: a", ""), "-o json -", 0, `"nodes": []`, "no nodes"},
		"text stays text": {node + tuned("name: a", `recommend: [{profile: "x\e[2J\ty"}]`), "-", 0, `x\x1b[2J\ty`, ""},
		"no profile":      {tuned("name: a", "recommend: [{priority: 1}]"), "-", 2, "", "spec.recommend[0].profile"},
		"misspelt field":  {tuned("name: a", "recommend: [{profile: p, matches: []}]"), "-", 2, "", "matches"},
		"two bodies":      {tuned("name: a", "profile: [{name: p, data: a}, {name: p, data: b}]"), "-", 2, "", "different data"},
		"missing file":    {"", "absent.yaml", 2, "", "absent.yaml"},
		"unknown format":  {"", "-o xml", 2, "", "table or json"},
		"help":            {"", "-h", 0, "", "FILE"},
	} {
		status, stdout, stderr := call(c.stdin, strings.Fields(c.args)...)
		if status != c.status || !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%s: status %d, want %d\nstdout, want %q:\n%s\nstderr, want %q:\n%s", name, status, c.status, c.stdout, stdout, c.stderr, stderr)
		}
	}
}
