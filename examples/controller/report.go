package main

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched"
)

const (
	// A message counts nodes, so any bind may change that of every waiting pod. Where nothing else
	// has changed, a pod's message is rewritten after a time that doubles from firstRewording to
	// longestRewording, and all such writes together get rewordingShare of the rate limit.
	firstRewording   = 2 * time.Second
	longestRewording = 5 * time.Minute
	rewordingShare   = 0.1
	// reportsPerBatch is how many writes are decided at once. More would be out of date by their turn.
	reportsPerBatch = 32
)

// The controller's own reasons for a pod to wait.
const (
	whyNominated flowsched.Reason = "Nominated" // it has a node, and waits for victims or prerequisites
	whyFailed    flowsched.Reason = "Failed"
)

// reporter writes on each waiting pod why it waits. The loop decides what to write, and the
// writes run beside it, so that thousands of such pods do not delay a bind.
type reporter struct {
	pending  []flowsched.Pending // of the latest plan
	outdated bool                // a write may be due
	nextLook time.Time

	written    map[flowsched.PodRef]report
	rewordings *rate.Limiter
	batch      chan []report // returns the failures of the batch that is being written, if one is
}

// status is what a waiting pod should say.
type status struct {
	gist
	message string
}

// gist is the part of a status that is worth a write at once.
type gist struct {
	reason     string // of the condition
	why        flowsched.Reason
	nominated  string
	generation int64
}

// report is a write of a status.
type report struct {
	status
	pod  *v1.Pod // before the write
	at   time.Time
	rest time.Duration // how long its wording is left alone
	err  error
}

func newReporter(qps rate.Limit) *reporter {
	return &reporter{written: map[flowsched.PodRef]report{}, rewordings: rate.NewLimiter(qps*rewordingShare, int(qps*rewordingShare)+1)}
}

// report starts the next batch of writes, if any is due and the last has ended.
func (c *controller) report() {
	r := c.reporter
	if r.batch != nil {
		select {
		case failures := <-r.batch:
			for _, failure := range failures {
				if worthRetrying(c.stop, failure.err) {
					r.written[refOf(failure.pod)] = failure
				} else {
					delete(r.written, refOf(failure.pod))
				}
			}
			r.batch, r.outdated = nil, true
		default:
			return
		}
	}
	start := time.Now()
	if !r.outdated || start.Before(r.nextLook) {
		return
	}
	batch := c.dueReports(start)
	r.nextLook = time.Now().Add(19 * time.Since(start)) // so that looking takes a twentieth of the loop's time
	if len(batch) == 0 {
		return
	}
	done := make(chan []report, 1)
	r.batch = done
	go func() {
		for i := range batch {
			batch[i].err = c.write(c.stop, batch[i])
		}
		done <- slices.DeleteFunc(batch, func(w report) bool { return w.err == nil })
	}()
}

// waiting yields the status of each pod that waits. The API server itself says that a pod is gated.
func (c *controller) waiting(yield func(flowsched.PodRef, status) bool) {
	for h := range c.holds.active {
		for _, p := range h.pods {
			s := h.status
			if h.failures == 0 {
				s.nominated = p.Node
			}
			if h.reason != "" && !yield(p.PodRef, s) {
				return
			}
		}
	}
	for _, p := range c.reporter.pending {
		s := status{gist{reason: p.Condition().Reason, why: p.Reason}, p.Message}
		if p.Reason == flowsched.CannotFit { // which of the two it is depends on what else is in the plan
			s.why = flowsched.NoRoom
		}
		if p.Reason != flowsched.NotAdmitted && !yield(p.PodRef, s) { // only holds give that reason
			return
		}
	}
}

// dueReports returns the next writes, and counts them as made. It also counts the waiting pods for the metrics.
func (c *controller) dueReports(now time.Time) (batch []report) {
	r := c.reporter
	maps.DeleteFunc(r.written, func(ref flowsched.PodRef, _ report) bool { return c.cluster.unbound(ref) == nil })
	r.outdated = false
	var rewordings []report
	counts := map[flowsched.Reason]int{}
	for ref, want := range c.waiting {
		counts[want.why]++
		pod := c.cluster.unbound(ref)
		if pod == nil || want.why == flowsched.SchedulingGated {
			continue
		}
		want.generation = pod.Generation
		last, known := r.written[ref]
		switch next := (report{status: want, pod: pod, at: last.at, rest: firstRewording}); {
		case last.err != nil && now.Sub(last.at) < last.rest,
			known && last.pod == pod && now.Sub(last.at) < firstRewording: // the write's event is still to come
			r.outdated = true
		case !says(pod, want.gist) || known && last.gist != want.gist:
			if last.err != nil {
				next.rest = min(2*last.rest, longestRewording)
			}
			batch = append(batch, next)
		case scheduled(pod).Message != want.message || last.err != nil || !known && scheduled(pod).ObservedGeneration != pod.Generation:
			r.outdated, next.rest = true, min(max(2*last.rest, firstRewording), longestRewording)
			if now.Sub(last.at) >= last.rest {
				rewordings = append(rewordings, next)
			}
		}
	}
	c.monitor.setPending(counts)

	batch = batch[:min(len(batch), reportsPerBatch)]
	slices.SortStableFunc(rewordings, func(a, b report) int { return a.at.Compare(b.at) })
	for _, w := range rewordings {
		if len(batch) == reportsPerBatch || !r.rewordings.Allow() {
			break
		}
		batch = append(batch, w)
	}
	for i := range batch {
		batch[i].at = now
		r.written[refOf(batch[i].pod)] = batch[i]
	}
	return batch
}

// scheduled returns the pod's PodScheduled condition, which may be empty.
func scheduled(pod *v1.Pod) v1.PodCondition {
	if i := flowsched.FindCondition(&pod.Status, v1.PodScheduled); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return v1.PodCondition{}
}

// says reports whether the pod shows the gist, as far as every version of the API server keeps it.
func says(pod *v1.Pod, want gist) bool {
	return scheduled(pod).Reason == want.reason && pod.Status.NominatedNodeName == want.nominated
}

// write sets a pod's condition and nominated node, and records the same as an event. It fails
// if the pod has changed since the write was decided, as when it has been bound.
func (c *controller) write(ctx context.Context, w report) error {
	c.api.yield(ctx)
	if c.cluster.unbound(refOf(w.pod)) == nil {
		return nil
	}
	condition := v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: w.reason, Message: w.message, ObservedGeneration: w.generation}
	conditions, _ := flowsched.SetCondition(&w.pod.Status, condition, time.Now())
	patch := patchOf(unchanged(w.pod), "status", struct {
		Conditions []v1.PodCondition `json:"conditions"`
		Nominated  string            `json:"nominatedNodeName"` // written even if empty, to clear it
	}{slices.DeleteFunc(conditions, func(c v1.PodCondition) bool { return c.Type != v1.PodScheduled }), w.nominated})
	_, err := c.api.CoreV1().Pods(w.pod.Namespace).Patch(ctx, w.pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	switch {
	case worthRetrying(ctx, err):
		slog.Warn("writing a condition", "pod", refOf(w.pod).String(), "error", err)
	case err != nil:
	case w.why == whyNominated:
		c.event(refOf(w.pod), v1.EventTypeNormal, string(whyNominated), w.message)
	default:
		c.event(refOf(w.pod), v1.EventTypeWarning, "FailedScheduling", w.message)
	}
	return err
}
