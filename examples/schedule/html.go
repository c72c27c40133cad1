package main

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/examples/internal/cli"
)

//go:embed report.html
var pageTemplate string

const (
	pageRows      = 15
	pageZones     = 12
	pageResources = 6
	heatLevels    = 10 // besides "empty"
)

// page is what report.html is filled with.
type page struct {
	summary
	Plan                                 *flowsched.Plan
	MorePending, MorePlaced, MoreEvicted string
	Warnings                             []string
	AllGangs, AllQueues                  int
	Resources                            []v1.ResourceName
	Views                                []string // what the heat map can be coloured by
	Levels                               []int
	CellSize                             int // in pixels
	Total                                zoneRow
	Zones                                []zoneRow
}

type zoneRow struct {
	Name          string
	Nodes         int
	Bars          []bar
	Before, After []cell
}

// bar is one resource's utilisation, in percent.
type bar struct {
	Offered       bool
	Before, After float64
}

// cell is one node in the heat map. It has a class for its level in each view, so that
// the page needs no script.
type cell struct{ Classes, Title string }

func writeHTML(w io.Writer, r *result, all bool) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"text":    cli.Text,
		"number":  number,
		"count":   count,
		"percent": percent,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, newPage(r, all))
}

func newPage(r *result, all bool) page {
	rows := pageRows
	if all {
		rows = math.MaxInt
	}
	p := page{summary: summarise(r, all), Plan: r.plan, Warnings: slices.Concat(r.input.Warnings, r.plan.Warnings), AllGangs: len(r.plan.Gangs)}
	p.Pending, p.MorePending = head(p.Pending, rows)
	p.Placed, p.MorePlaced = head(p.Placed, rows)
	p.Evicted, p.MoreEvicted = head(p.Evicted, rows)
	p.Gangs = p.Gangs[:min(len(p.Gangs), rows)]
	p.Queues, p.AllQueues = p.Queues[:min(len(p.Queues), rows)], len(p.Queues)

	nodes := usageByNode(r)
	p.Resources = total(nodes).resources()
	p.Resources = p.Resources[:min(len(p.Resources), pageResources)]
	p.Views = []string{"fullest resource"}
	for _, name := range p.Resources {
		p.Views = append(p.Views, string(name))
	}
	for level := range heatLevels + 1 {
		p.Levels = append(p.Levels, level)
	}
	// A map is about 500 pixels wide, and should be about 350 high.
	p.CellSize = min(max(int(math.Sqrt(500*350/float64(len(nodes)+1))), 5), 28)

	p.Total = zoneRow{Name: "all", Nodes: len(nodes), Bars: bars(total(nodes), p.Resources)}
	for _, z := range byZone(nodes, pageZones) {
		row := zoneRow{Name: z.name, Nodes: len(z.nodes), Bars: bars(total(z.nodes), p.Resources)}
		for _, n := range z.nodes {
			row.Before = append(row.Before, newCell(n, p.Resources, func(u use) float64 { return u.before }))
			row.After = append(row.After, newCell(n, p.Resources, func(u use) float64 { return u.after }))
		}
		p.Zones = append(p.Zones, row)
	}
	return p
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", math.Round(share)) }

func bars(sum usage, resources []v1.ResourceName) []bar {
	out := make([]bar, len(resources))
	for i, name := range resources {
		if u := sum[name]; u.allocatable > 0 {
			out[i] = bar{true, math.Round(1000*u.before/u.allocatable) / 10, math.Round(1000*u.after/u.allocatable) / 10}
		}
	}
	return out
}

func newCell(n nodeUsage, resources []v1.ResourceName, requested func(use) float64) cell {
	level := func(u use) int { return int(math.Ceil(heatLevels * min(requested(u)/u.allocatable, 1))) }
	fullest := 0
	for _, u := range n.usage {
		if u.allocatable > 0 {
			fullest = max(fullest, level(u))
		}
	}
	classes, title := []string{fmt.Sprintf("v0-%d", fullest)}, []string{cli.Text(n.node.Name)}
	for i, name := range resources {
		if u := n.usage[name]; u.allocatable > 0 {
			classes = append(classes, fmt.Sprintf("v%d-%d", i+1, level(u)))
			title = append(title, cli.Text(string(name))+" "+percent(100*requested(u)/u.allocatable))
		}
	}
	return cell{strings.Join(classes, " "), strings.Join(title, "\n")}
}
