// Mincostflow solves a min-cost-flow problem in DIMACS format.
//
// Usage:
//
//	go run ./examples/mincostflow [-algorithm auto|cost-scaling|network-simplex] [-max-flow] [-dot] [FILE]
//
// FILE may be - for standard input. With none, it solves a small built-in problem.
// It prints "c solve-seconds X", the CPU time of the solve alone, then "s COST" and
// "f FROM TO FLOW" for each arc with flow. The exit status is 1 if the problem is
// infeasible, is unbalanced or would overflow, and 2 on bad input.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/flow/dimacs"
	"github.com/flowsched/flowsched/flow/gonumflow"
)

//go:embed demo.min
var demo string

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var solver flow.Solver
	flags := flag.NewFlagSet("mincostflow [flags] [FILE]", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.TextVar(&solver.Algorithm, "algorithm", flow.Auto, "`name`: auto, cost-scaling or network-simplex")
	maxFlow := flags.Bool("max-flow", false, "treat supplies and demands as limits, and ship as much as possible")
	draw := flags.Bool("dot", false, "print the flow as a Graphviz graph")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	fail := func(status int, err error) int {
		_, _ = fmt.Fprintln(stderr, "mincostflow:", err)
		return status
	}

	switch {
	case flags.NArg() > 1:
		return fail(2, fmt.Errorf("want flags and then one FILE, got %q", flags.Args()))
	case flags.NArg() == 0:
		_, _ = fmt.Fprintln(stderr, "No FILE given: solving the built-in demo, examples/mincostflow/demo.min.")
		stdin = strings.NewReader(demo)
	case flags.Arg(0) != "-":
		f, err := os.Open(flags.Arg(0))
		if err != nil {
			return fail(2, err)
		}
		defer func() { _ = f.Close() }()
		stdin = f
	}
	g, err := dimacs.Read(stdin)
	if err != nil {
		return fail(2, err)
	}

	runtime.GC() // so that collecting the parser's garbage is not timed
	var (
		sol     flow.Solution
		shipped int64
		start   = cpuTime()
	)
	if *maxFlow {
		sol, shipped, err = solver.SolveMaxFlow(context.Background(), g)
	} else {
		sol, err = solver.Solve(context.Background(), g)
	}
	took := cpuTime() - start
	if err != nil {
		return fail(1, withCut(err))
	}

	if *draw {
		err = writeDOT(stdout, g, sol)
	} else {
		_, _ = fmt.Fprintf(stdout, "c algorithm %v\nc solve-seconds %.6f\n", sol.Stats().Algorithm, max(took.Seconds(), 1e-6))
		if *maxFlow {
			_, _ = fmt.Fprintln(stdout, "c shipped", shipped)
		}
		err = dimacs.WriteSolution(stdout, g, sol)
	}
	if err != nil {
		return fail(1, err)
	}
	return 0
}

// withCut adds the first few nodes of an infeasible problem's cut, as the file
// numbers them.
func withCut(err error) error {
	cut, ok := errors.AsType[*flow.InfeasibleError](err)
	if !ok {
		return err
	}
	const most = 10
	var list strings.Builder
	for _, u := range cut.Nodes[:min(most, len(cut.Nodes))] {
		fmt.Fprint(&list, " ", u+1)
	}
	if len(cut.Nodes) > most {
		list.WriteString(" ...")
	}
	return fmt.Errorf("%w:%s", err, &list)
}

func writeDOT(w io.Writer, g *flow.Graph, sol flow.Solution) error {
	text, err := gonumflow.DOT(g, sol)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", text)
	}
	return err
}
