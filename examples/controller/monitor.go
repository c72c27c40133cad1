package main

import (
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flowsched/flowsched"
)

// longestTurn is how long the leader may be silent before it counts as stuck. It allows for the
// first list of a large cluster.
const longestTurn = 5 * time.Minute

// monitor is what the program tells of itself over HTTP.
type monitor struct {
	ready    atomic.Bool
	lastTurn atomic.Pointer[time.Time]     // of the leader's loop; nil on a standby
	reasons  map[flowsched.Reason]struct{} // that pending has had

	registry                         *prometheus.Registry
	leader                           prometheus.Gauge
	bound, evicted, failed           prometheus.Counter
	throttled                        prometheus.Counter
	requests                         *prometheus.CounterVec
	pending, unreadable              *prometheus.GaugeVec
	roundDuration, schedulingLatency prometheus.Histogram
}

func newMonitor() *monitor {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("flowsched_", registry))
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	histogram := func(name, help string, least float64) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(least, 2, 20)})
	}
	return &monitor{
		registry:  registry,
		reasons:   map[flowsched.Reason]struct{}{flowsched.NoRoom: {}},
		leader:    with.NewGauge(prometheus.GaugeOpts{Name: "leader", Help: "1 while this copy leads and has read the cluster."}),
		bound:     counter("pods_bound_total", "Pods bound."),
		evicted:   counter("pods_preempted_total", "Pods evicted for more urgent ones."),
		failed:    counter("placement_failures_total", "Placements whose bind, eviction or other write failed."),
		throttled: counter("rate_limit_wait_seconds_total", "Time that requests have waited for the client's rate limits."),
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "api_requests_total", Help: "Requests that the API server answered."},
			[]string{"method", "code"}),
		pending: with.NewGaugeVec(prometheus.GaugeOpts{Name: "pending_pods", Help: "Pods that wait, by reason."}, []string{"reason"}),
		unreadable: with.NewGaugeVec(prometheus.GaugeOpts{Name: "unreadable_resource", Help: "1 for an optional resource that is installed and cannot be read."},
			[]string{"resource"}),
		roundDuration:     histogram("round_duration_seconds", "Time to make a plan and assume it.", 0.0001),
		schedulingLatency: histogram("pod_scheduling_duration_seconds", "Time from first seeing a pod to binding it.", 0.001),
	}
}

// setPending takes the number of waiting pods by reason. A reason that has come once stays, at 0.
func (m *monitor) setPending(counts map[flowsched.Reason]int) {
	for reason := range counts {
		m.reasons[reason] = struct{}{}
	}
	for reason := range m.reasons {
		m.pending.WithLabelValues(string(reason)).Set(float64(counts[reason]))
	}
}

// alive notes that the leader is making progress.
func (m *monitor) alive() { m.lastTurn.Store(new(time.Now())) }

func (m *monitor) healthy() bool {
	last := m.lastTurn.Load()
	return last == nil || time.Since(*last) < longestTurn
}

// serve answers on the address until the program ends.
func (m *monitor) serve(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: m.handler(), ReadHeaderTimeout: requestTimeout}
	go func() { slog.Error("no longer serving health and metrics", "error", server.Serve(listener)) }()
	return nil
}

func (m *monitor) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(m.healthy, "the scheduling loop is stuck"))
	mux.Handle("GET /readyz", probe(m.ready.Load, "no leader has been seen"))
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	return mux
}

func probe(passes func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
		}
	}
}
