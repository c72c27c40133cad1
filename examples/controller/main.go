// Controller is a secondary Kubernetes scheduler built on flowsched. It places the
// pods whose spec.schedulerName names it. Run two: one leads, the other stands by.
//
// Usage:
//
//	controller [-kubeconfig FILE] [-name NAME] [-policy spread|pack] [-lease-namespace NAMESPACE]
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/flowsched/flowsched"
)

func main() {
	var config flowsched.Config
	loader := clientcmd.NewDefaultClientConfigLoadingRules()
	flag.StringVar(&loader.ExplicitPath, "kubeconfig", "", "kubeconfig `file` (default: as for kubectl, or else the pod's service account)")
	flag.StringVar(&config.SchedulerName, "name", "flowsched", "the spec.schedulerName to serve, which also names the lease")
	flag.TextVar(&config.Policy, "policy", flowsched.Spread, "spread or pack")
	namespace := flag.String("lease-namespace", metav1.NamespaceSystem, "the `namespace` of the lease")
	flag.Parse()
	if config.SchedulerName == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	api, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loader, nil).ClientConfig()
	if err == nil {
		err = run(ctx, api, config, *namespace)
	}
	stop()
	if err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

// run waits for the lease, and schedules until it is lost or ctx ends.
func run(ctx context.Context, api *rest.Config, config flowsched.Config, namespace string) error {
	api.QPS = -1 // writes go one at a time, so the server sets the pace
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // only to make the identity readable
	elected := make(chan context.Context, 1)
	// The lease is never released early. Waiting for it to run out gives a bind that
	// is still on its way the time to land before the next leader looks.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: config.SchedulerName},
			Client:     client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
		},
		LeaseDuration: 15 * time.Second,
		RenewDeadline: 10 * time.Second,
		RetryPeriod:   2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	go elector.Run(ctx)

	select {
	case <-ctx.Done():
	case term := <-elected:
		err = lead(term, api, client, config)
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, context.Canceled):
		return errors.New("lost the lease")
	}
	return err
}
