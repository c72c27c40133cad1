package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/examples/internal/cli"
)

// mostRows is how many rows of each part are shown without -all.
const mostRows = 12

// table writes an answer for people: what it comes to, and then its parts.
func table(o options, r *result) string {
	var out strings.Builder
	out.WriteString(headline(o.verb, r) + "\n")
	part := func(heading string, rows [][]string) {
		if len(rows) == 0 {
			return
		}
		w, shown := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0), rows
		if !o.all {
			shown = rows[:min(len(rows), mostRows)]
		}
		_, _ = fmt.Fprintf(w, "\n%s\n", heading)
		for _, row := range shown {
			for i := range row {
				row[i] = cli.Text(row[i])
			}
			_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
		}
		_ = w.Flush() // a Builder takes all
		if len(shown) < len(rows) {
			fmt.Fprintf(&out, "and %d more (-all lists them)\n", len(rows)-len(shown))
		}
	}
	part("BUY\tTEMPLATE\tEACH\tTOTAL", purchases(r.Nodes))
	if o.verb == "consolidate" {
		part("STEP\tSAVES\tMOVES\tADD\tREMOVE", steps(r.Steps))
	}
	part("STEP\tPOD\tFROM\tTO", placements(r.Steps))
	part("PODS\tFIRST\tREASON\tWHY", pending(r.Pending))
	var kept [][]string
	for _, k := range r.Kept {
		kept = append(kept, []string{k.Node, k.Message})
	}
	part("KEPT\tWHY", kept)
	return out.String()
}

func headline(verb string, r *result) string {
	saving := r.CostBefore - r.CostAfter
	started, moved := map[flowsched.PodRef]bool{}, map[flowsched.PodRef]bool{}
	for _, step := range r.Steps {
		for _, move := range step.Evictions {
			moved[move.PodRef] = true
		}
		for _, p := range step.Placements {
			if !moved[p.PodRef] {
				started[p.PodRef] = true
			}
		}
	}
	work := count(r.Moves, "move") + " in " + count(len(r.Steps), "step")
	starts := fmt.Sprintf("%s can start, and %d cannot.", count(len(started), "pod"), len(r.Pending))
	var text, added string
	if len(r.Nodes) > 0 {
		added = fmt.Sprint(" and add ", len(r.Nodes))
	}
	switch {
	case verb == "provision" && len(r.Nodes) == 0:
		text = "Buy nothing. " + starts
	case verb == "provision":
		text = fmt.Sprintf("Pay %s more for %s; no choice could save more than %s of that. %s", money(r.CostAfter-r.CostBefore), count(len(r.Nodes), "node"), money(max(0, -saving-r.LowerBound)), starts)
	case verb == "drain" && len(r.Pending) > 0:
		text = fmt.Sprintf("Not drained: %s cannot leave. %s can go, after %s.", count(len(r.Pending), "pod"), count(len(r.Removed), "node"), work)
	case verb == "drain" && saving == 0:
		text = fmt.Sprintf("%s can go, after %s.", count(len(r.Removed), "node"), work)
	case verb == "defragment":
		text = fmt.Sprintf("After %s, %s", count(r.Moves, "move"), starts)
	case len(r.Removed) == 0:
		text = "Nothing to save: the nodes cost " + money(r.CostBefore) + "."
	default:
		text = fmt.Sprintf("Save %s of %s (%.0f%%): remove %s%s, with %s.", money(saving), money(r.CostBefore), 100*saving/r.CostBefore, count(len(r.Removed), "node"), added, work)
	}
	if r.Limited {
		text += " A limit kept it from doing more."
	}
	return text
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// money rounds to the precision of a cloud's hourly prices.
func money(amount float64) string {
	return strconv.FormatFloat(math.Round(amount*1e4)/1e4, 'f', -1, 64)
}

func purchases(nodes []flowsched.NewNode) (rows [][]string) {
	counts := map[string]int{}
	for _, node := range nodes {
		counts[node.Template]++
	}
	for _, node := range nodes {
		if n := counts[node.Template]; n > 0 {
			rows = append(rows, []string{strconv.Itoa(n), node.Template, money(node.Price), money(float64(n) * node.Price)})
			delete(counts, node.Template)
		}
	}
	return rows
}

func steps(all []flowsched.FleetStep) (rows [][]string) {
	for i, step := range all {
		var added []string
		for _, node := range step.Added {
			added = append(added, node.Name)
		}
		rows = append(rows, []string{strconv.Itoa(i + 1), money(step.Saving), strconv.Itoa(len(step.Evictions)), list(added), list(step.Removed)})
	}
	return rows
}

func list(names []string) string {
	const most = 3
	switch {
	case len(names) == 0:
		return "-"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func placements(all []flowsched.FleetStep) (rows [][]string) {
	for i, step := range all {
		from := map[flowsched.PodRef]string{}
		for _, move := range step.Evictions {
			from[move.PodRef] = move.From
		}
		for _, p := range step.Placements {
			source, moved := from[p.PodRef]
			if !moved {
				source = "-"
			}
			rows = append(rows, []string{strconv.Itoa(i + 1), p.String(), source, p.Node})
		}
	}
	return rows
}

// pending has a row for each message.
func pending(pods []flowsched.Pending) (rows [][]string) {
	counts := map[string]int{}
	for _, pod := range pods {
		counts[pod.Message]++
	}
	for _, pod := range pods {
		if n := counts[pod.Message]; n > 0 {
			rows = append(rows, []string{strconv.Itoa(n), pod.String(), string(pod.Reason), pod.Message})
			delete(counts, pod.Message)
		}
	}
	return rows
}
