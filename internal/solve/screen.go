package solve

import (
	"context"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// screen finds, on an empty ledger, the classes that no node would take whatever else
// is placed. Only a spread or an affinity can be mended by placing other pods, and
// only by those of a class that is not hopeless itself.
func screen(ctx context.Context, l *ledger.Ledger) (hopeless []bool) {
	hopeless = slices.Repeat([]bool{true}, len(l.Classes))
	growing := make([]bool, len(l.Counters))
	queue := slices.Clone(l.Classes)
	for i := 0; i < len(queue); i++ {
		if ctx.Err() != nil {
			return make([]bool, len(l.Classes))
		}
		c := queue[i]
		if !hopeless[c.ID] || len(c.Pods) == 0 || !mightFit(l, c, growing) {
			continue
		}
		hopeless[c.ID] = false
		for _, id := range c.Adds {
			if !growing[id] && l.Counters[id].Ordering {
				growing[id], queue = true, append(queue, l.Counters[id].Readers...)
			}
		}
	}
	return hopeless
}

// mightFit looks at the first few nodes one by one, where most classes find room, and
// at the rest in bulk.
func mightFit(l *ledger.Ledger, c *problem.Class, growing []bool) bool {
	takes := func(node int32) bool {
		for i := range c.Rules {
			if r := &c.Rules[i]; !l.Holds(r, node) && (r.Kind == problem.Apart || r.Domain[node] < 0 || !growing[r.Counter]) {
				return false
			}
		}
		return l.VolumeObjection(c, node) == ""
	}
	glances := 16
	for node := range c.Nodes.Allowed.All() {
		if l.HasRoom(c, int32(node)) && takes(int32(node)) {
			return true
		}
		if glances--; glances == 0 {
			break
		}
	}
	roomy, lacking := c.Nodes.Allowed.Clone(), labels.NewBitset(len(l.Nodes))
	for _, ask := range slices.Backward(c.Asks) { // devices before CPU: they rule out whole blocks
		l.Lacking(ask, roomy, lacking)
		roomy.AndNot(lacking)
	}
	for node := range roomy.All() {
		if takes(int32(node)) {
			return true
		}
	}
	return false
}
