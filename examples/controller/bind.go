package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
)

const (
	// gangWidth is how many requests one step has on their way at once.
	gangWidth = 16
	// A member of a gang that is partly bound gets gangTries tries, which keep its room against
	// any pod. The pause between them starts at gangPause and doubles.
	gangTries = 5
	gangPause = 100 * time.Millisecond
)

// errCalledOff means that a request was not sent, through no fault of its pod, which is planned again at once.
var errCalledOff = errors.New("the placement was called off")

// carryOut makes a step's requests, and leaves their outcomes in it. It stops at the first failure.
func (c *controller) carryOut(ctx context.Context, s *step) {
	waits := len(s.victims) > 0 || slices.ContainsFunc(s.members, (*member).waits)
	// What cannot be undone is rehearsed: a gang's binds, and those for which pods are evicted.
	if len(s.members) > 1 && !waits || s.mustEvict() {
		if !c.rehearse(ctx, s) {
			return
		}
	}
	// The first write to pass the rate limit decides for all. Once it is sent, the step goes on
	// even if the program is told to stop.
	begin := sync.OnceValue(func() error { return c.mayBegin(s) })
	writing := withCheck(ctx, begin)
	if s.mustEvict() && !c.preempt(writing, s) {
		return
	}
	if !s.each(gangWidth, func(m *member) error { return m.prepare(writing) }) {
		return
	}
	if waits {
		s.prepared = true
		return
	}
	defer c.releaseUnbound(ctx, s)
	if !s.each(gangWidth, func(m *member) error { return c.reserveDevices(writing, m) }) {
		return
	}
	width := gangWidth
	if slices.ContainsFunc(s.members, func(m *member) bool { return len(m.selectors()) > 0 }) {
		width = 1 // members may rely on each other
	}
	s.each(width, func(m *member) error { return c.bindMember(ctx, s, m, begin) })
}

// each makes a request for the members in order, so many at once, and reports whether all
// succeeded. After a failure it starts no more.
func (s *step) each(width int, request func(*member) error) (ok bool) {
	ctx, fail := context.WithCancel(context.Background())
	defer fail()
	workqueue.ParallelizeUntil(ctx, width, len(s.members), func(i int) {
		m := s.members[i]
		m.err = request(m)
		if m.err != nil {
			fail()
		}
	})
	return ctx.Err() == nil
}

// waits reports whether the pod cannot be bound straight after its writes.
func (m *member) waits() bool {
	return slices.ContainsFunc(m.prerequisites, func(p prerequisite) bool { return p.met != nil })
}

func (m *member) prepare(ctx context.Context) error {
	for _, p := range m.prerequisites {
		if err := p.write(ctx); err != nil {
			return fmt.Errorf("preparing %s for node %s: %w", p.what, m.Node, err)
		}
	}
	return nil
}

// rehearse reports whether every bind passes a dry run, and the nodes are still as they were.
func (c *controller) rehearse(ctx context.Context, s *step) bool {
	ctx = withCheck(ctx, c.running)
	return s.each(gangWidth, func(m *member) error { return c.sendBinding(ctx, m, metav1.DryRunAll) }) && c.confirmNodes(ctx, s)
}

// bindMember binds a pod if its placement still holds when its turn comes.
func (c *controller) bindMember(ctx context.Context, s *step, m *member, begin func() error) error {
	check := func() error {
		if err := begin(); err != nil {
			return err
		}
		return c.recheck(s, m)
	}
	err := c.bind(ctx, m, check)
	for try := 1; try < gangTries && len(s.members) > 1 && err != nil && !errors.Is(err, errCalledOff) && ctx.Err() == nil; try++ {
		time.Sleep(gangPause << (try - 1))
		err = c.bind(ctx, m, check)
	}
	if err == nil {
		m.bound = true
		c.monitor.bound.Inc()
		c.monitor.schedulingLatency.Observe(time.Since(m.pod.since).Seconds())
		c.event(m.PodRef, v1.EventTypeNormal, "Scheduled", "Assigned "+m.String()+" to "+m.Node)
	}
	return err
}

// bind returns nil if the pod is now on its node. A request can fail and yet take
// effect, and the pod's room must not be given away on a guess, so after such an error it
// asks until the server says where the pod is.
func (c *controller) bind(ctx context.Context, m *member, check func() error) error {
	failure := c.sendBinding(withCheck(ctx, check), m)
	if failure == nil || errors.Is(failure, errCalledOff) || refused(failure) {
		return failure
	}
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		pod, err := c.api.CoreV1().Pods(m.Namespace).Get(ctx, m.Name, metav1.GetOptions{})
		if err == nil && pod.UID == m.UID && pod.Spec.NodeName == m.Node {
			failure = nil
		}
		return err == nil || apierrors.IsNotFound(err), nil
	})
	return failure
}

// refused reports whether the server surely did not bind the pod. A conflict may mean that an earlier try did.
func refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code/100 == 4 && status.ErrStatus.Code != http.StatusConflict
}

// sendBinding asks the server to bind a pod, which also sets PodScheduled to True.
// The UID keeps it from binding a newer pod of the same name.
func (c *controller) sendBinding(ctx context.Context, m *member, dryRun ...string) error {
	err := c.api.CoreV1().Pods(m.Namespace).Bind(ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID},
		Target:     v1.ObjectReference{Kind: "Node", Name: m.Node},
	}, metav1.CreateOptions{DryRun: dryRun})
	if err != nil {
		return fmt.Errorf("binding to node %s: %w", m.Node, err)
	}
	return nil
}
