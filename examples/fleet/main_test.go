package main

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsched/flowsched"
)

var update = flag.Bool("update", false, "rewrite testdata/demo.txt")

func execute(stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

func TestDemo(t *testing.T) {
	const golden = "testdata/demo.txt"
	code, got, stderr := execute("")
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), got); code != 0 || err != nil || stderr != "" || diff != "" {
		t.Errorf("exit %d, %v, %s(-want +got):\n%s", code, err, stderr, diff)
	}
}

func TestJSON(t *testing.T) {
	type summary struct{ Exit, Nodes, Removed, Moves, Pending int }
	for command, want := range map[string]summary{
		"provision -catalog catalog.yaml":                {Nodes: 1, Pending: 1},
		"drain -node node-a":                             {Removed: 1, Moves: 2},
		"drain -node node-a -node node-b -node node-c":   {Exit: exitFailure, Pending: 5},
		"consolidate -catalog catalog.yaml -max-moves 1": {Removed: 1, Moves: 1, Pending: 2},
		"consolidate":             {Pending: 2},
		"defragment":              {Moves: 1, Pending: 1},
		"defragment -timeout 1ns": {Exit: exitFailure, Pending: 2},
	} {
		code, stdout, stderr := execute(demo, append(strings.Fields(command), "-", "-o", "json", "-verify")...)
		var r struct {
			flowsched.FleetPlan
			Stats struct{ ScheduleSeconds float64 }
		}
		if err := json.Unmarshal([]byte(stdout), &r); err != nil || r.Stats.ScheduleSeconds <= 0 || strings.Contains(stdout, "null") {
			t.Fatalf("%s: %v in %s%s", command, err, stdout, stderr)
		}
		if diff := cmp.Diff(want, summary{code, len(r.Nodes), len(r.Removed), r.Moves, len(r.Pending)}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", command, diff)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	const fromStdin = "provision -catalog - demo.yaml"
	for _, test := range []struct{ command, stdin, want string }{
		{"buy", "", `"buy" is none of`},
		{"provision demo.yaml", "", "needs -catalog"},
		{"drain demo.yaml", "", "needs -node"},
		{"drain -node other demo.yaml", "", `no node "other"`},
		{"consolidate -max-moves -1", "", "zero or more"},
		{fromStdin, strings.Replace(demoCatalog, `"0.2"`, `"-0.2"`, 1), `template "small": the price -0.2 is negative`},
		{fromStdin, strings.Replace(demoCatalog, `flowsched.io/price: "0.38"`, "", 1), `template "medium": annotation flowsched.io/price is missing`},
		{fromStdin, strings.Replace(demoCatalog, "name: large", "name: small", 1), "(Node small): metadata.name: appears twice"},
		{fromStdin, "{apiVersion: v1, kind: Namespace, metadata: {name: a}}", "the catalog has no Node"},
	} {
		code, stdout, stderr := execute(test.stdin, strings.Fields(test.command)...)
		if code != exitBadInput || stdout != "" || !strings.Contains(stderr, test.want) {
			t.Errorf("%s: exit %d, %s%s, want %q", test.command, code, stdout, stderr, test.want)
		}
	}
}

func TestTheTableKeepsNamesAsText(t *testing.T) {
	_, stdout, _ := execute(strings.Replace(demo, "name: report}", `name: "re\eport"}`, 1), "defragment", "-")
	if !strings.Contains(stdout, `re\x1bport`) {
		t.Errorf("got %q", stdout)
	}
}
