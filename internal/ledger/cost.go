package ledger

import (
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/rule"
)

// loadSteps is the resolution at which the use of one resource is measured.
const loadSteps = 1024

// MaxLoad is the load of a node that is full of CPU, memory and pods.
const MaxLoad = 3 * loadSteps

// Load returns how full the node would be with so many more pods of that request: the
// sum of the shares in use of its CPU, memory and pod slots, from 0 to MaxLoad.
func (l *Ledger) Load(node int32, request []int64, pods int64) (load int64) {
	room := l.Room(node)
	for r := problem.CPU; r <= problem.PodSlots; r++ {
		load += loadSteps
		if left := float64(room[r]) - float64(float64(pods)*float64(request[r])); left > 0 {
			load -= int64(left * loadSteps / float64(l.Total[r][node]))
		}
	}
	return load
}

// SoftCost returns what the preferences cost on the node now.
func (l *Ledger) SoftCost(softs []problem.Soft, node int32) (cost int64) {
	for i := range softs {
		s := &softs[i]
		if count := int64(l.Count(s.Net, s.Domain[node])); s.Attracts {
			cost += s.Weight / (1 + count) * 2
		} else {
			cost += s.Weight * count
		}
	}
	return cost
}

// Offcut returns how much a pod would leave of the things that it takes parts of on a node.
func (l *Ledger) Offcut(c *problem.Class, node int32) (offcut float32) {
	for _, need := range c.Needs {
		if need.Traits().Splits {
			offcut += l.states[need.Rule].(rule.CountingState).Offcut(need.Need, node)
		}
	}
	return offcut
}

// OwnOffcut returns the offcut of a placed pod if it were placed on its node again.
func (l *Ledger) OwnOffcut(rank int32) (offcut float32) {
	l.Probe(func() bool {
		offcut = l.Offcut(l.Pods[rank].Class, l.lift(rank).node)
		return false
	})
	return offcut
}
