package main

import (
	"io"
	"slices"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/examples/internal/cli"
)

// document is the plan, with what only the command knows added to its stats.
type document struct {
	flowsched.Plan
	Stats stats `json:"stats"`
}

type stats struct {
	flowsched.Stats
	ScheduleSeconds float64        `json:"scheduleSeconds"`
	TimedOut        bool           `json:"timedOut"`
	ExpandedPods    int            `json:"expandedPods"`
	HookPods        int            `json:"hookPods"`
	SkippedKinds    map[string]int `json:"skippedKinds"`
}

func writeJSON(w io.Writer, r *result) error {
	d := document{*r.plan, stats{r.plan.Stats, r.took.Seconds(), r.timedOut, r.input.Expanded, r.hookPods, r.input.Skipped}}
	d.Placements, d.Pending, d.Evictions = notNil(d.Placements), notNil(d.Pending), notNil(d.Evictions)
	d.Warnings = slices.Concat(r.input.Warnings, d.Warnings)
	return cli.WriteJSON(w, d)
}

func notNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
