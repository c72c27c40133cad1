// Forecast says whether a release would finish rolling out on a cluster, and what would
// fix the rollouts that would not. It takes a dump of the cluster and then the release's
// manifests. With no file it forecasts a built-in example.
//
//	helm template web ./chart | forecast -fail-if-stuck cluster.json -
//
// It exits with 0 if it made its forecasts, with 2 on bad input, and with 1 on any
// other failure or, under -fail-if-stuck, if a rollout of the release is not known to
// complete. See docs/rollouts.md.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity/cel"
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
	unchecked   []string // kinds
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
	flags.BoolVar(&o.failIfStuck, "fail-if-stuck", false, "exit with 1 if a rollout of the release is stuck or unknown")
	flags.Func("allow-kind", "do not fail for an object of this `kind`, such as CronJob, that cannot be played (repeatable)", func(kind string) error {
		if slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "Pod"}, kind) {
			return errors.New("that kind is played")
		}
		o.unchecked = append(o.unchecked, kind)
		return nil
	})
	o.config.Selectors = cel.NewCompiler()
	flags.TextVar(&o.config.Policy, "policy", flowsched.Spread, "`spread` pods over the nodes, or pack them onto few")
	flags.BoolVar(&o.config.Preempt, "preempt", true, "evict pods of lower priority to make room, as kube-scheduler does")
	flags.DurationVar(&o.timeout, "timeout", 0, "fail if the forecasts take longer than this")
	flags.StringVar(&o.input.Namespace, "namespace", metav1.NamespaceDefault, "for objects that name none")
	var err error
	o.files, err = cli.Parse(flags, args)
	return o, err
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	fail := cli.Failing("forecast", stderr)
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
	var failures []string
	for _, f := range forecasts {
		allowed := f.Outcome == flowsched.RolloutUnknown && slices.Contains(o.unchecked, f.Kind)
		if o.failIfStuck && f.Outcome != flowsched.RolloutComplete && !f.Outside && !allowed {
			failures = append(failures, fmt.Sprintf("%s %s/%s is %s", f.Kind, f.Namespace, f.Name, f.Outcome))
		}
	}
	if len(failures) > 0 {
		return fail(exitFailure, errors.New(strings.Join(failures, "; ")))
	}
	return 0
}

func forecast(input *manifest.Result, o options) ([]*flowsched.Forecast, error) {
	ctx := context.Background()
	if o.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	// In CI, an empty dump must not pass for a cluster on which nothing is stuck.
	if !slices.ContainsFunc(input.Objects, func(o metav1.Object) bool { _, ok := o.(*v1.Node); return ok }) {
		return nil, errors.New(`the input has no nodes; add a dump of the cluster, as docs/rollouts.md shows`)
	}
	before, release, err := separate(input)
	if err != nil {
		return nil, err
	}
	cluster, err := flowsched.NewSnapshot(before...)
	if err != nil {
		return nil, err
	}
	return flowsched.ForecastRelease(ctx, cluster, release, o.config)
}

// separate tells the cluster as it is from what the manifests would apply to it.
func separate(input *manifest.Result) (cluster, release []metav1.Object, _ error) {
	var refusals []error
	named, manifests := map[metav1.Object]bool{}, input.Manifests
	for _, change := range input.Changes {
		refusals = append(refusals, change.Err)
		if describesCluster(change) {
			manifests--
			continue
		}
		named[change.Object] = true
		if change.Live != nil {
			cluster = append(cluster, change.Live)
		}
		if !sameCustomObject(change.Object, change.Live) {
			release = append(release, change.Object)
		}
	}
	for _, pod := range input.Rejected {
		if pod.ResourceVersion == "" && pod.UID == "" {
			refusals = append(refusals, pod.Err)
		}
	}
	for _, object := range input.Objects {
		if !named[object] {
			cluster = append(cluster, object)
		}
	}
	if len(release) == 0 && manifests > 0 {
		// Stands for the objects that were skipped: an empty release would judge the whole dump.
		release = append(release, &v1.ConfigMap{})
	}
	return cluster, release, errors.Join(refusals...)
}

// describesCluster reports whether an object is part of a dump that was written by hand.
func describesCluster(change manifest.Change) bool {
	_, isNode := change.Object.(*v1.Node)
	return change.Live == nil && (isNode || !change.New || metav1.GetControllerOf(change.Object) != nil)
}

// sameCustomObject reports whether a manifest leaves an object of an unknown kind as it
// is. A snapshot holds no such objects, so the library cannot tell.
func sameCustomObject(object, live metav1.Object) bool {
	a, isCustom := object.(*unstructured.Unstructured)
	b, wasCustom := live.(*unstructured.Unstructured)
	return isCustom && wasCustom && a.Object["spec"] != nil && reflect.DeepEqual(a.Object["spec"], b.Object["spec"])
}
