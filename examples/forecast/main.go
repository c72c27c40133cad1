// Forecast says whether the rollouts in Kubernetes files would finish on the cluster
// in those files, and what would fix the ones that would not. With no file it
// forecasts a built-in example.
//
//	kubectl get nodes,pods,deployments,replicasets,pv,pvc -A -o json | forecast - web.yaml
//
// It exits with 0 if it made its forecasts, with 2 on bad input, and with 1 on any
// other failure or, under -fail-if-stuck, if a rollout is stuck. See docs/rollouts.md.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/examples/internal/cli"
	"github.com/flowsched/flowsched/manifest"
)

//go:embed demo.yaml
var demo string

const demoNote = `No FILE was given, so this is a built-in cluster (-h lists the options).
It has three nodes, and "web" allows one replica on each. Its image has changed.

`

const (
	exitFailure  = 1
	exitBadInput = 2
)

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

type options struct {
	files       []string
	input       manifest.Options
	config      flowsched.ForecastConfig
	format      string
	all         bool
	failIfStuck bool
	timeout     time.Duration
}

func parse(args []string, stderr io.Writer) (options, error) {
	o := options{format: "table"}
	flags := flag.NewFlagSet("forecast", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = io.WriteString(stderr, "usage: forecast [flags] [FILE | FOLDER | -]...\n")
		flags.PrintDefaults()
	}
	flags.Func("o", "output `format`: table (default) or json", func(format string) error {
		if o.format = format; format != "table" && format != "json" {
			return errors.New("want table or json")
		}
		return nil
	})
	flags.BoolVar(&o.all, "all", false, "list every step in the table, and not only the first and last")
	flags.BoolVar(&o.failIfStuck, "fail-if-stuck", false, "exit with 1 if a rollout is stuck")
	flags.TextVar(&o.config.Policy, "policy", flowsched.Spread, "`spread` pods over the nodes, or pack them onto few")
	flags.BoolVar(&o.config.Preempt, "preempt", true, "evict pods of lower priority to make room, as kube-scheduler does")
	flags.DurationVar(&o.timeout, "timeout", 0, "fail if the forecasts take longer than this")
	flags.StringVar(&o.input.Namespace, "namespace", metav1.NamespaceDefault, "for objects that name none")
	var err error
	o.files, err = cli.Parse(flags, args)
	return o, err
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	fail := func(code int, err error) int {
		_, _ = fmt.Fprintln(stderr, "forecast:", cli.Text(err.Error()))
		return code
	}
	o, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitBadInput // the flag package has said why
	}
	var note string
	if len(o.files) == 0 {
		o.files, stdin, note = []string{"-"}, strings.NewReader(demo), demoNote
	}
	input, err := cli.Load(o.files, stdin, stderr, o.input)
	if err != nil {
		return fail(exitBadInput, err)
	}
	var leftOut []string
	for _, pod := range input.Rejected {
		leftOut = append(leftOut, "left out: "+pod.Err.Error())
	}
	cli.Warn(stderr, leftOut)

	forecasts, err := forecast(input, o)
	if errors.Is(err, context.DeadlineExceeded) {
		return fail(exitFailure, fmt.Errorf("out of time after %v", o.timeout))
	} else if err != nil {
		return fail(exitBadInput, err)
	}

	if o.format == "json" {
		err = cli.WriteJSON(stdout, map[string][]*flowsched.Forecast{"rollouts": forecasts})
	} else {
		_, err = io.WriteString(stdout, note+table(forecasts, o.all))
	}
	if err != nil {
		return fail(exitFailure, err)
	}
	if o.failIfStuck && slices.ContainsFunc(forecasts, func(f *flowsched.Forecast) bool { return f.Outcome == flowsched.RolloutStuck }) {
		return fail(exitFailure, errors.New("a rollout is stuck"))
	}
	return 0
}

// forecast is all that a program needs in order to embed the library.
func forecast(input *manifest.Result, o options) ([]*flowsched.Forecast, error) {
	ctx := context.Background()
	if o.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	snapshot, err := flowsched.NewSnapshot(input.Objects...)
	if err != nil {
		return nil, err
	}
	// In CI, an empty dump must not pass for a cluster on which nothing is stuck.
	if len(snapshot.Nodes) == 0 {
		return nil, errors.New(`the input has no nodes; add the output of "kubectl get nodes,pods,deployments,replicasets -A -o json"`)
	}
	o.config.Admit = input.Admit
	return flowsched.ForecastRollouts(ctx, snapshot, o.config)
}
