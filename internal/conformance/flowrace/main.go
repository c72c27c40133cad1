//go:build unix

// Flowrace times package flow against LEMON, and optionally OR-Tools, on the
// benchmark families. It needs g++ and LEMON's headers (Debian's liblemon-dev).
//
// Usage, in internal/conformance:
//
//	go run ./flowrace [-seed N] [-runs N] [-family NAME] [-limit SECONDS] [-ortools PYTHON]
//
// Times are CPU seconds to build a solver and run it, the best of the runs. Every
// flow of ours is checked, and every solver must find the same cost.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/flow/dimacs"
	"github.com/flowsched/flowsched/internal/flowgen"
)

type options struct {
	seed           uint64
	runs           int
	limit          float64
	family, python string
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the instances")
	flag.IntVar(&o.runs, "runs", 3, "take the best of this many")
	flag.Float64Var(&o.limit, "limit", 15, "CPU `seconds` after which a peer is stopped, and counted at that time")
	flag.StringVar(&o.family, "family", "", "run only this family")
	flag.StringVar(&o.python, "ortools", "", "a `python` that has OR-Tools, to add it as a peer")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "flowrace:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	families := slices.DeleteFunc(flowgen.Families(), func(f flowgen.Family) bool { return o.family != "" && f.Name != o.family })
	if len(families) == 0 || o.runs < 1 || o.limit <= 0 {
		return errors.New("want a known -family, and -runs and -limit above 0")
	}
	dir, err := os.MkdirTemp("", "flowrace")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	peers, err := installPeers(dir, o.python)
	if err != nil {
		return err
	}

	header := []string{"auto", "cost-scaling"}
	for _, p := range peers {
		header = append(header, p.name)
	}
	header = append(header, "auto/best peer", "cost-scaling/LEMON's")
	fmt.Printf("| family | %s |\n|---|%s\n", strings.Join(header, " | "), strings.Repeat("--:|", len(header)))
	means := make([]float64, len(header))
	for _, f := range families {
		row, err := race(f.Graph(f.Size, o.seed), filepath.Join(dir, "problem.min"), peers, o)
		if err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
		row = append(row, row[0]/slices.Min(row[2:]), row[1]/row[2])
		printRow(f.Name, row, o.limit)
		for i, x := range row {
			means[i] += math.Log(x) / float64(len(families))
		}
	}
	for i, x := range means {
		means[i] = math.Exp(x)
	}
	printRow("geometric mean", means, o.limit)

	if i := slices.IndexFunc(families, func(f flowgen.Family) bool { return f.Name == "quincy" }); i >= 0 {
		return raceWarm(families[i].Graph(families[i].Size, o.seed), o.seed)
	}
	return nil
}

func printRow(name string, row []float64, limit float64) {
	fmt.Print("| ", name)
	for _, x := range row {
		if x == limit {
			fmt.Printf(" | over %g", x)
		} else {
			fmt.Printf(" | %.2f", x)
		}
	}
	fmt.Println(" |")
}

// race returns the best times of Auto, CostScaling and each peer, run in turns.
func race(g *flow.Graph, path string, peers []peer, o options) ([]float64, error) {
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(dimacs.Write(f, g), f.Close()); err != nil {
		return nil, err
	}
	best := slices.Repeat([]float64{math.Inf(1)}, 2+len(peers))
	for range o.runs {
		var optimum int64
		for i, algorithm := range []flow.Algorithm{flow.Auto, flow.CostScaling} {
			cost, seconds, err := timed((&flow.Solver{Algorithm: algorithm}).Solve, g)
			if err != nil {
				return nil, fmt.Errorf("%v: %w", algorithm, err)
			}
			optimum, best[i] = cost, min(best[i], seconds)
		}
		for i, p := range peers {
			if best[2+i] == o.limit {
				continue
			}
			seconds, err := p.time(path, o.limit, optimum)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p.name, err)
			}
			best[2+i] = min(best[2+i], seconds)
		}
	}
	return best, nil
}

// raceWarm compares a cold solve with solving again as tasks come and go.
func raceWarm(g *flow.Graph, seed uint64) error {
	const rounds = 20
	var s flow.Solver
	churn := flowgen.NewChurn(g, seed)
	_, cold, err := timed(s.Solve, g)
	var warm float64
	for i := 0; i < rounds && err == nil; i++ {
		churn.Replace(1)
		var seconds float64
		_, seconds, err = timed(s.Resolve, g)
		warm += seconds / rounds
	}
	if err == nil {
		fmt.Printf("\nquincy: cold %.3f s; after 1%% of the tasks are replaced %.3f s (mean of %d rounds), 1/%.0f of that\n", cold, warm, rounds, cold/warm)
	}
	return err
}

// timed returns the checked cost and the CPU seconds of one solve.
func timed(solve func(context.Context, *flow.Graph) (flow.Solution, error), g *flow.Graph) (cost int64, seconds float64, err error) {
	debug.FreeOSMemory() // pay for fresh pages, as the peers do
	start := cpuSeconds()
	sol, err := solve(context.Background(), g)
	seconds = cpuSeconds() - start
	if err == nil {
		err = flow.Check(g, sol.Flows(), sol.Potentials())
	}
	return sol.Cost(), seconds, err
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
