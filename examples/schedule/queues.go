package main

import (
	"math"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
)

// queueRow is one queue, by its dominant resource.
type queueRow struct {
	Name               string
	Depth              int
	Resource           v1.ResourceName
	Use, Share, Demand string
	Message            string
	// The bar's lengths are in percent of the longest of its resource.
	UseBar, ShareBar float64
}

// queueRows leaves out the queues that have no pods, and nothing wrong with them.
func queueRows(queues []flowsched.QueueResult) (rows []queueRow) {
	depth, longest := map[string]int{"": -1}, map[v1.ResourceName]float64{}
	for _, q := range queues {
		depth[q.Name] = depth[q.Parent] + 1
		row := queueRow{Name: q.Name, Depth: depth[q.Name], Resource: q.Dominant, Message: q.Message}
		if use, share, demand := q.Use[q.Dominant], q.Share[q.Dominant], q.Demand[q.Dominant]; q.Dominant != "" {
			row.Use, row.Share, row.Demand = use.String(), share.String(), demand.String()
			row.UseBar, row.ShareBar = use.AsApproximateFloat64(), share.AsApproximateFloat64()
			longest[q.Dominant] = max(longest[q.Dominant], row.UseBar, row.ShareBar)
		}
		if q.Dominant != "" || q.Message != "" {
			rows = append(rows, row)
		}
	}
	for i := range rows {
		if row, most := &rows[i], longest[rows[i].Resource]; most > 0 {
			row.UseBar, row.ShareBar = math.Round(1000*row.UseBar/most)/10, math.Round(1000*row.ShareBar/most)/10
		}
	}
	return rows
}

// WithinBar is the length of the part of its use that is within its share.
func (q queueRow) WithinBar() float64 { return min(q.UseBar, q.ShareBar) }

// bar draws the share in brackets, and the use from its left end on.
func (q queueRow) bar() string {
	const width = 24
	if q.Resource == "" {
		return q.Message
	}
	cells := func(percent float64) int { return int(math.Ceil(percent * width / 100)) }
	within, share, use := cells(q.WithinBar()), cells(q.ShareBar), cells(q.UseBar)
	return strings.TrimSpace("[" + strings.Repeat("#", within) + strings.Repeat(".", share-within) + "]" + strings.Repeat("+", use-within) + " " + q.Message)
}

// reservationRow is what is kept for one pod or gang.
type reservationRow struct{ For, Kept string }

func reservationRows(reservations []flowsched.ReservedRoom, all bool) (rows []reservationRow) {
	const named = 3
	for _, r := range reservations {
		row := reservationRow{r.For.String(), strings.Join(r.Nodes, ", ")}
		if r.Gang != "" {
			row.For = "gang " + r.For.Namespace + "/" + r.Gang
		}
		switch {
		case r.Queue != "":
			row.Kept = "the quota of " + r.Queue
		case len(r.Nodes) > named && !all:
			row.Kept = strings.Join(r.Nodes[:named], ", ") + " and " + count(len(r.Nodes)-named, "more node")
		}
		rows = append(rows, row)
	}
	return rows
}
