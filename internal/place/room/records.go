package room

import (
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/labels"
)

// The records of a set are found once it has been asked about so many times in a row, as that costs as
// much. Each node is compared with the last few.
const recordsAfter, recordsCompared = 16, 64

// records remembers the last set that [Index.Records] was asked about.
type records struct {
	of, found labels.Bitset
	at        ledger.Cursor
	asked     int
}

// Records returns a read-only part of a set of nodes. Each node that it leaves out has no more of any resource than some earlier one of the set.
func (x *Index) Records(nodes labels.Bitset) labels.Bitset {
	r := &x.records
	if r.at != x.Present() || !slices.Equal(r.of, nodes) {
		*r = records{of: append(r.of[:0], nodes...), at: x.Present()}
	}
	r.asked++
	if r.asked < recordsAfter {
		return nodes
	}
	if r.found != nil {
		return r.found
	}
	r.found = labels.NewBitset(len(x.Nodes))
	var rivals [][]int64
	for node := range nodes.All() {
		room := x.Room(int32(node))
		if !slices.ContainsFunc(rivals, func(rival []int64) bool { return covers(rival, room) }) {
			r.found.Add(node)
			rivals = slices.DeleteFunc(rivals, func(rival []int64) bool { return covers(room, rival) })
			rivals = append(rivals[max(len(rivals)-recordsCompared+1, 0):], room)
		}
	}
	return r.found
}

func covers(room, other []int64) bool {
	for r, amount := range other {
		if room[r] < amount {
			return false
		}
	}
	return true
}
