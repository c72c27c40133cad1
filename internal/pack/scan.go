package pack

import (
	"iter"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/sieve"
)

const (
	// Tight compares only so many spare nodes of a group, and fewer as the classes get very
	// many, so that its cost does not grow with classes times nodes.
	widestWindow, narrowestWindow = 2048, 128
	windowBudget                  = widestWindow * 1024

	// fewNodes is how many nodes are quicker to scan than to search a tree for.
	fewNodes = 16
	// sieveAfter is how many scans by Tight, or fills that come short, pay for a sieve.
	sieveAfter = 32
)

// lineup is the room of all the nodes, numbered group by group.
type lineup struct {
	*sieve.Sieve
	query   sieve.Query
	placeOf []int32 // by node
}

func (p *Picker) newLineup() *lineup {
	count := len(p.ledger.Nodes)
	u := &lineup{Sieve: sieve.New(count, p.mix.Grades()), placeOf: make([]int32, count)}
	for place, node := range slices.Concat(p.groups.Nodes...) {
		u.placeOf[node] = int32(place)
		u.Set(place, p.ledger.Room(node))
	}
	return u
}

// roomy yields the indexes of the nodes of a group that have room for the class, from one
// of them on and wrapping around.
func (p *Picker) roomy(nodes []int32, from int) iter.Seq[int] {
	return func(yield func(int) bool) {
		if u := p.lineup; u != nil && len(nodes) > fewNodes {
			first := int(u.placeOf[nodes[0]])
			for place := range u.query.Around(first, first+len(nodes), first+from) {
				if !yield(place - first) {
					return
				}
			}
			return
		}
		for range nodes {
			if from == len(nodes) {
				from = 0
			}
			if p.ledger.HasRoom(p.class, nodes[from]) && !yield(from) {
				return
			}
			from++
		}
	}
}

// worthScanning reports whether Spread or Pack should scan a group and not search its tree.
func (p *Picker) worthScanning(group int32) bool {
	nodes := p.groups.Nodes[group]
	switch {
	case len(nodes) <= fewNodes:
		return true
	case p.trees[group] == nil && p.scanned < 2*len(p.ledger.Nodes): // about what the trees cost
		p.scanned += len(nodes)
		return true
	case p.lineup == nil:
		return false
	}
	found := 0
	for range p.roomy(nodes, 0) {
		if found++; found > fewNodes {
			return false
		}
	}
	return true
}

// scan lists the nodes of the cursor's group where the class fits. Tight stops once its
// window is full, and goes on from there the next time.
func (p *Picker) scan(cur *cursor) {
	nodes, limit := p.groups.Nodes[cur.Group], math.MaxInt
	if p.style == Tight {
		limit = p.window + int(min(p.wanted, cur.Quota))
	}
	for i := range p.roomy(nodes, p.scanAt[cur.Group]) {
		if p.consider(cur, nodes[i]) {
			if limit--; limit == 0 {
				p.scanAt[cur.Group] = i + 1
				break
			}
		}
	}
}

// consider makes a node a candidate if the class fits it, and reports whether it does. If
// one pod is wanted, only the best candidate is kept.
func (p *Picker) consider(cur *cursor, node int32) bool {
	if !p.ledger.FitsLocally(p.class, node) {
		return false
	}
	if c := p.exact(node); p.wanted > 1 || len(cur.candidates) == 0 {
		cur.candidates = append(cur.candidates, c)
	} else if c.less(cur.candidates[0]) {
		cur.candidates[0] = c
	}
	return true
}
