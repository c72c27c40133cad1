package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	// requestTimeout is the longest that an admission webhook may take.
	requestTimeout = 30 * time.Second
	// longestYield keeps conditions flowing, slowly, while binds use the whole rate limit.
	longestYield = 500 * time.Millisecond
)

// clients reach the API server. As in kube-scheduler, events have a rate limit of their own,
// and the lease waits for neither limit.
type clients struct {
	kubernetes.Interface                      // for single requests, which time out
	watcher              kubernetes.Interface // for lists and watches, which do not
	custom               dynamic.Interface
	limit                *rate.Limiter // of the three above

	events corev1.EventsGetter
	leases coordinationv1.LeasesGetter
}

func connect(config *rest.Config, o options, m *monitor) (*clients, error) {
	with := func(limit *rate.Limiter, timeout time.Duration) *rest.Config {
		c := rest.CopyConfig(config)
		c.QPS, c.Timeout, c.UserAgent = -1, timeout, "flowsched"
		c.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return &limited{limit, promhttp.InstrumentRoundTripperCounter(m.requests, next), m}
		})
		return c
	}
	c := &clients{limit: rate.NewLimiter(rate.Limit(o.qps), o.burst)}
	var errs [5]error
	c.Interface, errs[0] = kubernetes.NewForConfig(with(c.limit, requestTimeout))
	c.watcher, errs[1] = kubernetes.NewForConfig(with(c.limit, 0))
	c.custom, errs[2] = dynamic.NewForConfig(with(c.limit, 0))
	c.events, errs[3] = corev1.NewForConfig(with(rate.NewLimiter(rate.Limit(o.qps), o.burst), requestTimeout))
	c.leases, errs[4] = coordinationv1.NewForConfig(with(rate.NewLimiter(rate.Inf, 0), o.leaseDuration/3))
	return c, errors.Join(errs[:]...)
}

// yield lets binds go first. It waits until half of the burst is left for them.
func (c *clients) yield(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, longestYield/50, longestYield, true, func(context.Context) (bool, error) {
		return c.limit.Tokens() >= float64(c.limit.Burst())/2, nil
	})
}

// limited is a transport that keeps to a rate limit.
type limited struct {
	limit   *rate.Limiter
	next    http.RoundTripper
	monitor *monitor
}

type checkKey struct{}

// withCheck gives requests a last check, which can call them off. It comes after their
// wait for the rate limit, since the cluster may change during that.
func withCheck(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, checkKey{}, check)
}

func (l *limited) RoundTrip(r *http.Request) (*http.Response, error) {
	start := time.Now()
	err := l.limit.Wait(r.Context())
	l.monitor.throttled.Add(time.Since(start).Seconds())
	if check, ok := r.Context().Value(checkKey{}).(func() error); ok && err == nil {
		err = check()
	}
	if err != nil {
		return nil, err
	}
	return l.next.RoundTrip(r)
}
