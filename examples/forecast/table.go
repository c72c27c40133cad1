package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/examples/internal/cli"
)

const (
	stepsAtEachEnd = 6
	nodesPerCell   = 3
)

func table(forecasts []*flowsched.Forecast, all bool) string {
	if len(forecasts) == 0 {
		return "Nothing in the input has anything to roll out.\n"
	}
	var sections []string
	for _, f := range forecasts {
		sections = append(sections, heading(f)+steps(f.Steps, all)+findings(f))
	}
	return strings.Join(sections, "\n")
}

func heading(f *flowsched.Forecast) string {
	text := fmt.Sprintf("%s %s/%s: %s", f.Kind, f.Namespace, f.Name, f.Outcome)
	if f.Replicas > 0 || len(f.Steps) > 0 {
		text += fmt.Sprintf(" (replicas %d, maxSurge %d, maxUnavailable %d)", f.Replicas, f.MaxSurge, f.MaxUnavailable)
	}
	if f.Outside {
		text += ", outside this release"
	}
	return cli.Text(text) + "\n"
}

func steps(steps []flowsched.RolloutStep, all bool) string {
	if len(steps) == 0 {
		return ""
	}
	rows := []string{"  STEP\tOLD\tNEW\tAVAILABLE\tPENDING\tREMOVED FROM\tPLACED ON"}
	for i, s := range steps {
		switch {
		case all || i < stepsAtEachEnd || i >= len(steps)-stepsAtEachEnd:
			rows = append(rows, fmt.Sprintf("  %d\t%d\t%d\t%d\t%d\t%s\t%s", i+1, s.Old, s.New, s.Available, s.Pending, nodes(s.Removed), nodes(s.Placed)))
		case i == stepsAtEachEnd:
			rows = append(rows, "  ...\t\t\t\t\t\t(-all lists every step)")
		}
	}
	return aligned(rows)
}

func nodes(pods []flowsched.Placement) string {
	if len(pods) == 0 {
		return "-"
	}
	var names []string
	for _, pod := range pods[:min(len(pods), nodesPerCell)] {
		if pod.Node == "" {
			pod.Node = "(pending)"
		}
		names = append(names, cli.Text(pod.Node))
	}
	if more := len(pods) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("+%d", more))
	}
	return strings.Join(names, ", ")
}

func findings(f *flowsched.Forecast) string {
	var rows []string
	add := func(label, format string, args ...any) {
		rows = append(rows, "  "+label+":\t"+cli.Text(fmt.Sprintf(format, args...)))
	}
	if f.Blocked != nil {
		add("Blocked", "%s: %s: %s", f.Blocked.Name, f.Blocked.Reason, f.Blocked.Message)
	}
	if f.Chance != nil {
		add("Chance", "%s", f.Chance.Message)
	}
	label := "Fix"
	for _, fix := range f.Fixes {
		add(label, "%s", fix.Message)
		label = "Or"
	}
	if f.Outcome == flowsched.RolloutStuck && len(f.Fixes) == 0 && !f.Outside {
		add(label, "none found by raising maxUnavailable or adding nodes")
	}
	var extra []string
	for _, name := range slices.Sorted(maps.Keys(f.PeakExtra)) {
		extra = append(extra, fmt.Sprintf("%s %v", name, new(f.PeakExtra[name])))
	}
	if len(extra) == 0 {
		extra = []string{"none"}
	}
	if len(f.Steps) > 0 {
		add("Peak extra", "%s", strings.Join(extra, ", "))
	}
	for _, s := range f.Skews {
		add("Final skew", "%d over %s (maxSkew %d)", s.Skew, s.TopologyKey, s.MaxSkew)
	}
	var evicted, others int
	for _, s := range f.Steps {
		evicted, others = evicted+len(s.Evicted), others+len(s.Others)
	}
	if evicted > 0 {
		add("Preempted pods", "%d", evicted)
	}
	if others > 0 {
		add("Other pods placed", "%d", others)
	}
	for _, warning := range f.Warnings {
		add("Warning", "%s", warning)
	}
	return aligned(rows)
}

func aligned(rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, strings.Join(rows, "\n")) // a Builder never fails
	_ = w.Flush()
	return text.String()
}
