package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/parallel"
	"github.com/flowsched/flowsched/internal/queue"
)

// This file keeps a call prompt when merely to write its plan out takes longer than a caller would wait.

const (
	// A plan is vast from so many pods, and a snapshot from eight times as many, bound or not. The manual promises these numbers.
	vast, vastSnapshot = 60_000, 8 * vast
	// writingTime is allowed for each pod of a vast plan. That is about twice what BenchmarkHuge takes.
	writingTime = time.Microsecond
)

// ahead makes a context end in time to write out a plan of so many pods by the caller's deadline, if there is one.
func ahead(caller, ctx context.Context, pods int) (context.Context, context.CancelFunc) {
	if deadline, has := caller.Deadline(); has && pods >= vast {
		return context.WithDeadline(ctx, deadline.Add(-time.Duration(pods)*writingTime))
	}
	return ctx, func() {}
}

// allowFor leaves time to write out a plan of so many pods. It returns an error if there is none.
func (r *round) allowFor(pods int) error {
	if r.release != nil || pods < vast || r.caller.Done() == nil {
		return nil
	}
	r.ctx, r.release = ahead(r.caller, r.ctx, pods)
	r.tooLate = r.ctx.Err()
	return r.tooLate
}

// givenUp returns an error if the round is vast, and is not to be written out.
func (r *round) givenUp() error {
	if r.release == nil {
		return nil
	}
	return cmp.Or(r.caller.Err(), r.tooLate)
}

// loadPromptly loads a snapshot, or else returns the plan of a call that ended meanwhile, if it did.
func (e *Engine) loadPromptly(ctx context.Context, snapshot *model.Snapshot) (*Plan, error) {
	loading, release := ahead(ctx, ctx, len(snapshot.Pods)/4) // most are bound, as a rule
	defer release()
	if err := loading.Err(); err != nil && len(snapshot.Pods) >= vastSnapshot {
		return abandoned(), cmp.Or(ctx.Err(), err)
	}
	if err := e.Load(loading, snapshot); err == nil || !errors.Is(err, loading.Err()) {
		return nil, err
	}
	var pods []*cluster.Pod
	for i, obj := range snapshot.Pods {
		if obj != nil && cluster.PhaseOf(obj, e.config.SchedulerName) == cluster.Pending {
			pods = append(pods, cluster.Identify(obj))
		}
		looks := i%parallel.Light == 0 || len(pods) == vast
		if looks && (len(pods) >= vast || len(snapshot.Pods) >= vastSnapshot) && ctx.Err() != nil {
			return abandoned(), ctx.Err()
		}
	}
	return unstarted(queue.New(pods), loading.Err()), loading.Err()
}

// patienceFor returns a context that ends when a plan of so many pods is no longer worth writing out. That is
// never, unless it is vast. Once begun it is finished in spite of a deadline, or a slow machine might never place a pod.
func patienceFor(ctx context.Context, pods int) (patience context.Context, release func() bool) {
	if pods < vast {
		return context.WithoutCancel(ctx), func() bool { return false }
	}
	patience, end := context.WithCancel(context.WithoutCancel(ctx))
	return patience, context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			end()
		}
	})
}

// abandoned returns the plan of a call that ended before a vast one was written out.
func abandoned() *Plan {
	return &Plan{Abandoned: true, Warnings: []string{"the context ended before the plan was written out: no pod is placed, and none is listed"}}
}
