// Fleet answers four questions about a cluster's nodes. With no file it takes a built-in example.
//
//	fleet provision -catalog catalog.yaml cluster.json     which nodes to buy for the pending pods
//	fleet drain -node a -node b cluster.json               whether these nodes can go
//	fleet consolidate -catalog catalog.yaml cluster.json   which nodes to remove or replace
//	fleet defragment cluster.json                          which pods to move so that others start
//
// It exits with 0 if it has answered, with 2 on bad input, and with 1 on any other failure or if a
// pod stays on a node that was to be drained. See docs/fleet.md.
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
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/examples/internal/cli"
	"github.com/flowsched/flowsched/manifest"
)

var (
	//go:embed demo.yaml
	demo string
	//go:embed catalog.yaml
	demoCatalog string
)

const (
	demoNode = "node-b"
	demoNote = "No FILE was given, so this is a built-in cluster (-h lists the options).\n\n"
	usage    = "usage: fleet provision | drain | consolidate | defragment [flags] [FILE | FOLDER | -]...\n"
)

const (
	exitFailure  = 1
	exitBadInput = 2
)

var verbs = []string{"provision", "drain", "consolidate", "defragment"}

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

type options struct {
	verb    string
	files   []string
	catalog string
	nodes   []string
	input   manifest.Options
	config  flowsched.Config
	fleet   flowsched.FleetOptions
	format  string
	all     bool
	verify  bool
	timeout time.Duration
}

func parse(verb string, args []string, stderr io.Writer) (options, error) {
	o := options{verb: verb, format: "table", input: manifest.Options{Expand: true}, config: flowsched.Config{Selectors: cel.NewCompiler()}}
	flags := flag.NewFlagSet("fleet "+verb, flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = io.WriteString(stderr, usage)
		flags.PrintDefaults()
	}
	flags.Func("o", "output `format`: table (default) or json", func(format string) error {
		o.format = format
		if format != "table" && format != "json" {
			return errors.New("want table or json")
		}
		return nil
	})
	flags.BoolVar(&o.all, "all", false, "list every row in the table, and not only the first")
	flags.BoolVar(&o.verify, "verify", false, "check the answer with the independent verifier")
	flags.DurationVar(&o.timeout, "timeout", 0, "stop after this long, with the answer so far")
	flags.StringVar(&o.input.Namespace, "namespace", metav1.NamespaceDefault, "for objects that name none")
	if verb == "provision" || verb == "consolidate" {
		flags.StringVar(&o.catalog, "catalog", "", "the `file` of priced Nodes that may be bought")
	}
	if verb == "drain" {
		flags.Func("node", "the `name` of a node to drain (repeatable)", func(name string) error {
			o.nodes = append(o.nodes, name)
			return nil
		})
	}
	if verb == "consolidate" || verb == "defragment" {
		flags.Func("max-moves", "evict at most `n` pods", func(text string) error {
			n, err := strconv.Atoi(text)
			o.fleet.MaxMoves = &n
			if err != nil || n < 0 {
				return errors.New("want a whole number, zero or more")
			}
			return nil
		})
	}
	if verb != "provision" {
		flags.BoolVar(&o.fleet.MoveBare, "move-bare", false, "also move pods that have no controller")
		flags.BoolVar(&o.fleet.MoveLocalStorage, "move-local-storage", false, "also move pods that have an emptyDir volume")
		flags.BoolVar(&o.fleet.MoveMarked, "move-marked", false, "also disrupt pods and nodes that are marked not to be")
	}
	var err error
	o.files, err = cli.Parse(flags, args)
	return o, err
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	fail := cli.Failing("fleet", stderr)
	switch {
	case len(args) == 0:
		return runDemos(stdout, stderr)
	case slices.Contains([]string{"-h", "-help", "--help", "help"}, args[0]):
		_, _ = io.WriteString(stderr, usage+"Give a verb and -h for its flags, or nothing at all for a demo.\n")
		return 0
	case !slices.Contains(verbs, args[0]):
		return fail(exitBadInput, fmt.Errorf("%q is none of %s", args[0], strings.Join(verbs, ", ")))
	}
	o, err := parse(args[0], args[1:], stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitBadInput // the flag package has said why
	}
	r, err := answer(o, stdin, stderr)
	if err != nil {
		return fail(exitBadInput, err)
	}
	switch {
	case o.format == "json":
		err = cli.WriteJSON(stdout, r)
	case len(o.files) == 0:
		_, err = io.WriteString(stdout, demoNote+table(o, r))
	default:
		_, err = io.WriteString(stdout, table(o, r))
	}
	if err == nil && o.verify {
		err = flowsched.VerifyFleet(r.snapshot, o.config, r.options, &r.FleetPlan)
	}
	switch {
	case err != nil:
		return fail(exitFailure, err)
	case r.Stats.TimedOut:
		return fail(exitFailure, fmt.Errorf("out of time after %v, so the answer is partial", o.timeout))
	case o.verb == "drain" && len(r.Pending) > 0:
		return exitFailure
	}
	return 0
}

// runDemos asks each question of the built-in cluster.
func runDemos(stdout, stderr io.Writer) int {
	parts := []string{demoNote}
	for _, verb := range verbs {
		o := options{verb: verb, input: manifest.Options{Expand: true}}
		r, err := answer(o, nil, stderr)
		if err != nil {
			_, _ = fmt.Fprintln(stderr, "fleet:", err)
			return exitFailure
		}
		parts = append(parts, "$ fleet "+verb+"\n", table(o, r), "\n")
	}
	if _, err := io.WriteString(stdout, strings.Join(parts, "")); err != nil {
		return exitFailure
	}
	return 0
}

// result is the answer, with what only the command knows.
type result struct {
	flowsched.FleetPlan
	Stats struct {
		ScheduleSeconds float64 `json:"scheduleSeconds"`
		TimedOut        bool    `json:"timedOut"`
	} `json:"stats"`

	snapshot *flowsched.Snapshot
	options  flowsched.FleetOptions
}

func answer(o options, stdin io.Reader, stderr io.Writer) (*result, error) {
	catalogInput := stdin
	if len(o.files) == 0 {
		o.files, stdin = []string{"-"}, strings.NewReader(demo)
		if o.catalog == "" {
			o.catalog, catalogInput = "-", strings.NewReader(demoCatalog)
		}
		if o.nodes == nil {
			o.nodes = []string{demoNode}
		}
	}
	switch {
	case o.verb == "provision" && o.catalog == "":
		return nil, errors.New("provision needs -catalog FILE")
	case o.verb == "drain" && o.nodes == nil:
		return nil, errors.New("drain needs -node NAME")
	}
	r := &result{options: o.fleet}
	var err error
	if o.catalog != "" {
		r.options.Catalog, err = readCatalog(o.catalog, catalogInput, stderr)
	}
	if err != nil {
		return nil, err
	}
	input, err := cli.Load(o.files, stdin, stderr, o.input)
	if err != nil {
		return nil, err
	}
	runtime.GC() // so that the time to answer leaves out the garbage of parsing
	start := time.Now()
	r.snapshot, err = flowsched.NewSnapshot(input.Objects...)
	if err != nil {
		return nil, err
	}
	plan, err := ask(o, r)
	if plan == nil {
		return nil, err
	}
	r.FleetPlan, r.Stats.ScheduleSeconds, r.Stats.TimedOut = *plan, time.Since(start).Seconds(), err != nil
	for _, pod := range input.Rejected {
		r.Warnings = append(r.Warnings, "left out: "+pod.Err.Error())
	}
	cli.Warn(stderr, r.Warnings)
	return r, nil
}

func readCatalog(file string, stdin io.Reader, stderr io.Writer) ([]flowsched.NodeTemplate, error) {
	input, err := cli.Load([]string{file}, stdin, stderr, manifest.Options{Distinct: true})
	if err != nil {
		return nil, err
	}
	catalog, err := flowsched.ReadCatalog(input.Objects...)
	if err == nil && len(catalog) == 0 {
		err = errors.New("the catalog has no Node")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return catalog, nil
}

func ask(o options, r *result) (*flowsched.FleetPlan, error) {
	ctx := context.Background()
	if o.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	switch o.verb {
	case "provision":
		return flowsched.Provision(ctx, r.snapshot, o.config, r.options)
	case "drain":
		return flowsched.Drain(ctx, r.snapshot, o.config, o.nodes, r.options)
	case "consolidate":
		return flowsched.Consolidate(ctx, r.snapshot, o.config, r.options)
	}
	return flowsched.Defragment(ctx, r.snapshot, o.config, r.options)
}
