package dimacs_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/flow/dimacs"
)

func Example() {
	g, err := dimacs.Read(strings.NewReader(`
p min 2 2
n 1 5
n 2 -5
a 1 2 0 3 1
a 1 2 0 9 4`))
	if err != nil {
		fmt.Println(err)
		return
	}
	var s flow.Solver
	sol, err := s.Solve(context.Background(), g)
	if err == nil {
		err = dimacs.WriteSolution(os.Stdout, g, sol)
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// s 11
	// f 1 2 3
	// f 1 2 2
}

const untidy = "c first\r\n\r\np\tmin 3  2\r\n n 3 -4 \r\na 1 2 -1 4 -7\ncomment\nn 1 +4\na 2 3 0 9223372036854775807 0"

func TestReadThenWrite(t *testing.T) {
	g, err := dimacs.Read(strings.NewReader(untidy))
	if err != nil {
		t.Fatal(err)
	}
	g.RemoveArc(g.AddArc(0, 0, 1, 1))
	var out strings.Builder
	if err := dimacs.Write(&out, g); err != nil {
		t.Fatal(err)
	}
	want := "p min 3 2\nn 1 4\nn 3 -4\na 1 2 -1 4 -7\na 2 3 0 9223372036854775807 0\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if err := dimacs.WriteSolution(&out, g, flow.Solution{}); err == nil {
		t.Error("wrote the solution of a failed solve")
	}
}

var faults = map[string]string{
	"":                                    `line 1: no "p min`,
	"a 1 2 0 1 1":                         `line 1: want "p min NODES ARCS" first`,
	"p max 2 1":                           `line 1: want "p min NODES ARCS"`,
	"p min 1 0\np min 1 0":                "line 2: a second problem line",
	"p min -1 0":                          "line 1: -1 nodes",
	"c\np min 2 4000000000":               "line 2: 2 nodes and 4000000000 arcs",
	"p min 2 200000000\na 1 2 0 1 1":      "line 1: 200000000 arcs declared, but 1 found",
	"p min 200000000 0\nn 200000000 0":    "line 1: 200000000 nodes declared",
	"p min 2 0\na 1 2 0 1 1":              "line 2: more than the 0 arcs",
	"p min 2 1\na 1 3 0 1 1":              "line 2: node 3 is not between 1 and 2",
	"p min 2 1\na 1 2 0 1":                `line 2: want "a FROM`,
	"p min 2 1\na 1 2 2 1 1":              "line 2: capacity 1 is below lower bound 2",
	"p min 2 1\na 1 2 0 1 1.5":            `line 2: "1.5" is not an integer`,
	"p min 2 0\nn 0 1":                    "line 2: node 0 is not",
	"p min 2 0\nn 1":                      `line 2: want "n NODE`,
	"p min 2 0\nn 1 1\nn 1 1":             "line 3: a second supply",
	"p min 2 0\nn 1 99999999999999999999": "line 2: \"99999999999999999999\" would overflow",
	"p min 2 0\n\x1b[2J":                  `line 2: unknown kind of line "\x1b[2J"`,
}

func TestReadRefusesCheaply(t *testing.T) {
	for input, want := range faults {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := dimacs.Read(strings.NewReader(input))
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", input, err, want)
		}
		if n := after.TotalAlloc - before.TotalAlloc; n > 1<<16 {
			t.Errorf("%q: allocated %d bytes", input, n)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(untidy)
	for input := range faults {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		g, err := dimacs.Read(strings.NewReader(input))
		if err != nil {
			if e, ok := errors.AsType[*dimacs.Error](err); !ok || e.Line < 1 || e.Line > strings.Count(input, "\n")+2 {
				t.Fatalf("error without a line of the input: %v", err)
			}
			return
		}
		if g.NumNodes() > 1000 {
			return
		}
		var text strings.Builder
		if err := dimacs.Write(&text, g); err != nil {
			t.Fatal(err)
		}
		back, err := dimacs.Read(strings.NewReader(text.String()))
		if err != nil || !maps.Equal(maps.Collect(g.Arcs()), maps.Collect(back.Arcs())) || !maps.Equal(maps.Collect(g.Nodes()), maps.Collect(back.Nodes())) {
			t.Fatalf("%q did not read back: %v", &text, err)
		}
		for _, algorithm := range []flow.Algorithm{flow.CostScaling, flow.NetworkSimplex} {
			if sol, err := (&flow.Solver{Algorithm: algorithm}).Solve(t.Context(), g); err == nil {
				if err := flow.Check(g, sol.Flows(), sol.Potentials()); err != nil {
					t.Fatalf("%v: %v", algorithm, err)
				}
			}
		}
	})
}
