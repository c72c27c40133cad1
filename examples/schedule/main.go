// Schedule plans the pending pods in Kubernetes files, and prints the plan as a table,
// as JSON or as a web page. With no file it plans a small built-in cluster.
//
//	kubectl get nodes,pods,pv,pvc -A -o json | schedule -
//	helm template ./chart | schedule cluster.json -
//
// It exits with 0 if it made a plan, with 2 on bad input, and with 1 on any other
// failure or, under -fail-if-pending, if something does not fit. See docs/files.md.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/examples/internal/cli"
	"github.com/flowsched/flowsched/manifest"
)

//go:embed demo.yaml
var demo string

const demoNote = `No FILE was given, so this is a built-in cluster (-h lists the options).
Placed one at a time, "api" comes first and takes the emptiest node, "large", and
then "db" fits nowhere. Placed together, both fit.

`

const (
	exitFailure  = 1
	exitBadInput = 2
)

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

type options struct {
	files         []string
	input         manifest.Options
	config        flowsched.Config
	format        string
	all           bool
	verify        bool
	failIfPending bool
	timeout       time.Duration
	profile       string
}

func parse(args []string, stderr io.Writer) (options, error) {
	o := options{format: "table", config: flowsched.Config{Selectors: cel.NewCompiler()}}
	flags := flag.NewFlagSet("schedule", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = io.WriteString(stderr, "usage: schedule [flags] [FILE | FOLDER | -]...\n")
		flags.PrintDefaults()
	}
	flags.Func("o", "output `format`: table (default), json or html", func(format string) error {
		o.format = format
		if !slices.Contains([]string{"table", "json", "html"}, format) {
			return errors.New("want table, json or html")
		}
		return nil
	})
	flags.BoolVar(&o.all, "all", false, "show every row and whole messages in the table or page")
	flags.TextVar(&o.config.Policy, "policy", flowsched.LookAhead, "`lookahead` leaves room for the pods to come; spread and pack choose the emptiest and the fullest nodes")
	flags.BoolVar(&o.config.Preempt, "preempt", false, "evict pods of lower priority, or of queues above their shares, to make room")
	flags.StringVar(&o.config.SchedulerName, "scheduler-name", "", "place only the pods with this spec.schedulerName")
	flags.DurationVar(&o.timeout, "timeout", 0, "stop planning after this long, and print the partial plan")
	flags.BoolVar(&o.input.Expand, "expand", true, "add the pods that workloads still lack")
	flags.StringVar(&o.input.Namespace, "namespace", metav1.NamespaceDefault, "for objects that name none")
	flags.BoolVar(&o.verify, "verify", false, "check the plan with the independent verifier")
	flags.BoolVar(&o.failIfPending, "fail-if-pending", false, "exit with 1 if a pod is left pending, or an object would be refused")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of the planning to `file`")
	var err error
	o.files, err = cli.Parse(flags, args)
	return o, err
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	fail := cli.Failing("schedule", stderr)
	o, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitBadInput // the flag package has said why
	}
	out := bufio.NewWriter(stdout)
	if len(o.files) == 0 {
		o.files, stdin = []string{"-"}, strings.NewReader(demo)
		if o.format == "table" {
			_, _ = out.WriteString(demoNote)
		}
	}
	input, err := cli.Load(o.files, stdin, stderr, o.input)
	if err != nil {
		return fail(exitBadInput, err)
	}

	runtime.GC() // so that the time to plan leaves out the garbage of parsing
	stopProfile, err := startProfile(o.profile)
	if err != nil {
		return fail(exitFailure, err)
	}
	r, planErr := schedule(input, o)
	if err := stopProfile(); err != nil {
		return fail(exitFailure, err)
	}
	if planErr != nil {
		return fail(exitBadInput, planErr)
	}
	if o.verify {
		if err := r.verify(o.config); err != nil {
			return fail(exitFailure, err)
		}
	}
	r.addHooks()
	r.addRejected()
	cli.Warn(stderr, r.plan.Warnings)

	switch o.format {
	case "json":
		err = writeJSON(out, r)
	case "html":
		err = writeHTML(out, r, o.all)
	default:
		err = writeTable(out, r, o.all)
	}
	err = errors.Join(err, out.Flush())
	if err != nil {
		return fail(exitFailure, err)
	}
	if err := r.shortfall(); err != nil && o.failIfPending {
		return fail(exitFailure, err)
	}
	return 0
}

// result is a plan, and what it was made from.
type result struct {
	input    *manifest.Result
	snapshot *flowsched.Snapshot
	plan     *flowsched.Plan
	hooks    []hook
	hookPods int // how many of the first placements are hooks'
	took     time.Duration
	timedOut bool
}

// schedule is all that a program needs in order to embed the library.
func schedule(input *manifest.Result, o options) (*result, error) {
	ctx := context.Background()
	if o.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	start := time.Now()
	snapshot, err := flowsched.NewSnapshot(input.Objects...)
	if err != nil {
		return nil, err
	}
	r := &result{input: input, snapshot: snapshot}
	if err := r.planHooks(ctx, o.config); err != nil {
		return nil, err
	}
	plan, err := flowsched.Schedule(ctx, snapshot, o.config)
	r.plan, r.took, r.timedOut = plan, time.Since(start), errors.Is(err, context.DeadlineExceeded)
	switch {
	case r.timedOut:
		plan.Warnings = slices.Insert(plan.Warnings, 0, fmt.Sprintf("out of time after %v: the plan is valid, but partial", o.timeout))
	case err != nil:
		return nil, err
	case len(snapshot.Nodes) == 0:
		plan.Warnings = append(plan.Warnings, `the input has no nodes; add the output of "kubectl get nodes,pods -A -o json"`)
	}
	return r, nil
}

// addRejected lists as pending the pods that the scheduler never saw.
func (r *result) addRejected() {
	for _, pod := range r.input.Rejected {
		r.plan.Pending = append(r.plan.Pending, flowsched.Pending{
			PodRef:  flowsched.PodRef{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Reason:  flowsched.Invalid,
			Message: pod.Err.Error(),
		})
	}
}

// shortfall returns the first reason why the input would not be running in full.
func (r *result) shortfall() error {
	for _, change := range r.input.Changes {
		if change.Err != nil {
			return change.Err
		}
	}
	if n := len(r.plan.Pending); n > 0 {
		return fmt.Errorf("%s left pending", count(n, "pod"))
	}
	if r.timedOut && len(r.plan.Placements) == r.hookPods {
		return errors.New("out of time before any pod was placed or listed")
	}
	return nil
}

func startProfile(path string) (stop func() error, err error) {
	if path == "" {
		return func() error { return nil }, nil
	}
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return f.Close()
	}, nil
}
