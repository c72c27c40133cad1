// Controller is a secondary Kubernetes scheduler built on flowsched. It places the
// pods whose spec.schedulerName names it. Run two: one leads, the other stands by.
//
// README.md says how to deploy it, and lists its flags.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/affinity/cel"
)

// options are the flags.
type options struct {
	flowsched.Config
	kubeconfig     string
	listen         string
	qps            float64
	burst          int
	leaseNamespace string
	leaseDuration  time.Duration
}

func main() {
	o := options{Config: flowsched.Config{Selectors: cel.NewCompiler(), Now: time.Now}}
	flag.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: as for kubectl, or else the pod's service account)")
	flag.StringVar(&o.SchedulerName, "name", "flowsched", "the spec.schedulerName to serve, which also names the lease")
	flag.TextVar(&o.Policy, "policy", o.Policy, "the `policy` that chooses among nodes")
	flag.BoolVar(&o.Preempt, "preempt", true, "evict pods of lower priority, or of queues above their shares, for one that finds no room")
	flag.StringVar(&o.listen, "listen", "", "the `address` for /healthz, /readyz and /metrics (default: none)")
	flag.Float64Var(&o.qps, "qps", 50, "requests a second to the API server")
	flag.IntVar(&o.burst, "burst", 100, "requests that may be made at once after a quiet spell")
	flag.StringVar(&o.leaseNamespace, "lease-namespace", metav1.NamespaceSystem, "the `namespace` of the lease")
	flag.DurationVar(&o.leaseDuration, "lease-duration", 15*time.Second, "how long a standby waits for a leader that has gone silent")
	flag.Parse()
	if err := o.validate(flag.Args()); err != nil {
		slog.Error("bad usage", "error", err)
		os.Exit(2)
	}

	stop, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(stop, cancel) // so that a second signal ends the program at once
	if err := run(stop, o); err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func (o *options) validate(arguments []string) error {
	switch {
	case len(arguments) > 0:
		return errors.New("there are no arguments but flags; see -help")
	case o.SchedulerName == "":
		return errors.New("-name is empty")
	case !(o.qps >= 1) || o.burst < 1:
		return errors.New("-qps and -burst must be at least 1")
	case o.leaseDuration < time.Second:
		return errors.New("-lease-duration must be at least 1s")
	}
	return nil
}

// run waits for the lease, and schedules until it is lost or stop ends.
func run(stop context.Context, o options) error {
	loader := clientcmd.NewDefaultClientConfigLoadingRules()
	loader.ExplicitPath = o.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loader, nil).ClientConfig()
	if err != nil {
		return err
	}
	monitor := newMonitor()
	if o.listen != "" {
		if err := monitor.serve(o.listen); err != nil {
			return err
		}
	}
	api, err := connect(config, o, monitor)
	if err != nil {
		return err
	}
	if err := mayList(stop, api); stop.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	return whileLeading(stop, api, o, monitor, func(term context.Context) error {
		if err := lead(term, stop, api, o.Config, monitor); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
}
