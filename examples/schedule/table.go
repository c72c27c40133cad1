package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/flowsched/flowsched/examples/internal/cli"
)

// The rows that each section may have, so that any plan fits on a screen.
const (
	pendingRows = 8 // of two lines each
	otherRows   = 5
	queueLines  = 8
	podRows     = 20 // up to this many placements are listed one by one
)

func writeTable(w io.Writer, r *result, all bool) error {
	limit := func(rows int) int {
		if all {
			return math.MaxInt
		}
		return rows
	}
	s := summarise(r, all)
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	s.Headline += " in " + s.Took.String()
	if len(r.plan.Pending) > 0 {
		s.Headline += "; " + number(len(r.plan.Pending)) + " left pending (" + list(s.Reasons) + ")"
	}
	t.row(s.Headline + ".")
	for _, fact := range s.Facts {
		t.row(fact)
	}

	if n := len(r.plan.Placements); n > limit(podRows) {
		t.section("PLACED", "PODS", "NODES")
		shown, more := head(s.Placed, otherRows)
		for _, g := range shown {
			t.row(g.Workload, number(g.Pods), number(g.Nodes))
		}
		t.more(more)
	} else if n > 0 {
		t.section("PLACED", "NODE")
		for _, p := range r.plan.Placements {
			t.row(p.String(), p.Node)
		}
	}

	if n := len(r.plan.Evictions); n > limit(otherRows) {
		t.section("EVICTED", "PODS", "NODES")
		shown, more := head(s.Evicted, otherRows)
		for _, g := range shown {
			t.row(g.Workload, number(g.Pods), number(g.Nodes))
		}
		t.more(more)
	} else if n > 0 {
		t.section("EVICTED", "NODE", "FOR")
		for _, e := range r.plan.Evictions {
			t.row(e.String(), e.Node, e.For.String())
		}
	}

	if len(s.Gangs) > 0 {
		t.section("GANG", "MINIMUM", "RUNNING", "PLACED", "PENDING")
		for _, g := range s.Gangs[:min(len(s.Gangs), limit(otherRows))] {
			t.row(g.Namespace+"/"+g.Name, number(g.Minimum), number(g.Running), number(g.Placed), number(g.Pending))
		}
		if len(s.Gangs) > limit(otherRows) {
			t.more(fmt.Sprintf("%s of %s reach their minimum; -all lists them", number(s.Started), count(len(s.Gangs), "gang")))
		}
	}

	if len(s.Queues) > 0 {
		t.section("QUEUE", "RESOURCE", "USE", "SHARE", "DEMAND", "[SHARE] # used + borrowed")
		for _, q := range s.Queues[:min(len(s.Queues), limit(queueLines))] {
			t.row(strings.Repeat("  ", q.Depth)+q.Name, string(q.Resource), q.Use, q.Share, q.Demand, q.bar())
		}
		if more := len(s.Queues) - limit(queueLines); more > 0 {
			t.more("and " + count(more, "more queue") + "; -all lists them")
		}
	}

	if len(s.Reserved) > 0 {
		t.section("RESERVED FOR", "ROOM")
		for _, r := range s.Reserved[:min(len(s.Reserved), limit(otherRows))] {
			t.row(r.For, r.Kept)
		}
		if more := len(s.Reserved) - limit(otherRows); more > 0 {
			t.more("and " + count(more, "more reservation") + "; -all lists them")
		}
	}

	if len(s.Pending) > 0 {
		t.section("PENDING")
		shown, more := head(s.Pending, limit(pendingRows))
		for _, g := range shown {
			t.row(fmt.Sprintf("%s: %s, %s", g.Workload, count(g.Pods, "pod"), g.Reason))
			t.row("    " + g.Detail)
		}
		t.more(more)
	}
	return t.Flush()
}

// table makes every cell safe for a terminal. Flush reports any error in writing.
type table struct{ *tabwriter.Writer }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cli.Text(cell)
	}
	_, _ = fmt.Fprintln(t, strings.Join(cells, "\t"))
}

func (t table) section(headings ...string) {
	t.row()
	t.row(headings...)
}

func (t table) more(text string) {
	if text != "" {
		t.row("... " + text)
	}
}
