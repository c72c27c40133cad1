package engine

import (
	"context"
	"errors"
	"time"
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

// Patience returns a context that ends when a plan of so many pods is no longer worth writing out. That is
// never, unless it is vast. Once begun it is finished in spite of a deadline, or a slow machine might never place a pod.
func Patience(ctx context.Context, pods int) (patience context.Context, release func() bool) {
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

// Abandoned returns the plan of a call that ended before a vast one was written out.
func Abandoned() *Plan {
	return &Plan{Abandoned: true, Warnings: []string{"the context ended before the plan was written out: no pod is placed, and none is listed"}}
}
