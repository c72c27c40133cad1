package main

import (
	"strings"
	"testing"
)

func TestRun(t *testing.T) {
	const tooNarrow = "p min 2 1\nn 1 5\nn 2 -5\na 1 2 0 3 2\n"
	for _, c := range []struct {
		name, args, stdin string
		status            int
		stdout, stderr    string
	}{
		{name: "demo", stdout: "s 41\nf 1 4 2\nf 1 3 5\nf 2 3 1\nf 2 5 4\nf 3 4 6\n", stderr: "demo"},
		{name: "file and algorithm", args: "-algorithm cost-scaling demo.min", stdout: "c algorithm cost-scaling\nc solve-seconds 0."},
		{name: "dot", args: "-dot demo.min", stdout: `label="6/6 at 1"`},
		{name: "max flow", args: "-max-flow -", stdin: tooNarrow, stdout: "c shipped 3\ns 6\nf 1 2 3\n"},
		{name: "infeasible", args: "-", stdin: tooNarrow, status: 1, stderr: "infeasible problem: 2 units cannot leave a set of 1 node: 1\n"},
		{name: "unbalanced", args: "-", stdin: "p min 1 0\nn 1 5\n", status: 1, stderr: "unbalanced"},
		{name: "overflow", args: "-", stdin: "p min 1 1\na 1 1 9999999999 9999999999 9999999999\n", status: 1, stderr: "overflow"},
		{name: "bad line", args: "-", stdin: "p min 1 0\nx\n", status: 2, stderr: "line 2"},
		{name: "missing file", args: "absent.min", status: 2, stderr: "absent.min"},
		{name: "two files", args: "a b", status: 2, stderr: "one FILE"},
		{name: "bad algorithm", args: "-algorithm magic", status: 2, stderr: "network-simplex"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stdout, stderr strings.Builder
			status := run(strings.Fields(c.args), strings.NewReader(c.stdin), &stdout, &stderr)
			if status != c.status || !strings.Contains(stdout.String(), c.stdout) || !strings.Contains(stderr.String(), c.stderr) {
				t.Errorf("got status %d, stdout %q, stderr %q\nwant %d, %q, %q", status, &stdout, &stderr, c.status, c.stdout, c.stderr)
			}
			if status != 0 && stdout.Len() > 0 {
				t.Errorf("failed, yet printed %q", &stdout)
			}
		})
	}
}
