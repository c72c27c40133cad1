package problem

import (
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
)

// keptSheets is for how many lists of resources the free room is kept up to date.
const keptSheets = 3

// Scratch keeps from one problem to the next all that has an entry for each node, so that a
// small problem costs what has changed. It never changes a result. The zero value is ready to
// use. Using it again ends the life of the last problem's room, and that of its ledgers.
type Scratch struct {
	version cluster.Version
	sheets  []*sheet // the last used first
	market  market
	tables  tables
}

// sheet is what is free of some resources.
type sheet struct {
	resources []v1.ResourceName
	free      []int64 // by node and resource
	// The first ledger works on these, and they are put back only where it has changed them.
	working  []int64
	numbers  []int32 // by node
	lent     atomic.Bool
	borrower Borrower
}

// Borrower changes the arrays that a problem lends.
type Borrower interface {
	// Touched calls visit for each node that it may have changed.
	Touched(visit func(node int32))
}

// Lend returns a copy of Free, and a zero for each node.
func (p *Problem) Lend(to Borrower) (free []int64, numbers []int32) {
	if p.sheet.lent.Swap(true) {
		return slices.Clone(p.Free), make([]int32, len(p.Nodes))
	}
	p.sheet.borrower = to
	return p.sheet.working, p.sheet.numbers
}

// Release takes back what the last problem lent, and lets go of its ledger.
func (s *Scratch) Release() {
	if len(s.sheets) == 0 || !s.sheets[0].lent.Swap(false) {
		return
	}
	sheet, width := s.sheets[0], len(s.sheets[0].resources)
	sheet.borrower.Touched(func(node int32) {
		copy(sheet.working[int(node)*width:][:width], sheet.free[int(node)*width:])
		sheet.numbers[node] = 0
	})
	sheet.borrower = nil
}

// follow catches up with the events.
func (s *Scratch) follow(state *cluster.State) {
	s.Release()
	news, table := state.Follow(&s.version), state.Table()
	if news.Lost {
		s.sheets, s.market = nil, newMarket(state)
	}
	var nodes []int32
	for _, change := range news.Pods {
		if change.Phase != cluster.Bound {
			continue
		}
		s.market.add(change.Shape, int64(change.Sign))
		if node := table.NodeOf(change.Pod); node >= 0 {
			nodes = append(nodes, node)
		}
	}
	for _, sheet := range s.sheets {
		sheet.measure(state, nodes)
	}
}

func (s *sheet) measure(state *cluster.State, nodes []int32) {
	for r := 0; r < len(s.resources) && len(nodes) > 0; r++ {
		free := state.Free(s.resources[r])
		for _, node := range nodes {
			at := int(node)*len(s.resources) + r
			s.free[at] = free.On(node)
			s.working[at] = s.free[at]
		}
	}
}

func (s *Scratch) sheet(state *cluster.State, resources []v1.ResourceName) *sheet {
	i := slices.IndexFunc(s.sheets, func(s *sheet) bool { return slices.Equal(s.resources, resources) })
	if i < 0 {
		t := state.Table()
		size := len(t.Nodes) * len(resources)
		fresh := &sheet{resources: resources, free: make([]int64, size), working: make([]int64, size), numbers: make([]int32, len(t.Nodes))}
		fresh.measure(state, t.PerNode().Domain)
		i = min(len(s.sheets), keptSheets-1)
		s.sheets = append(s.sheets[:i], fresh)
	}
	found := s.sheets[i]
	copy(s.sheets[1:], s.sheets[:i])
	s.sheets[0] = found
	return found
}
