package pack

import (
	"cmp"
	"slices"

	"github.com/flowsched/flowsched/internal/problem"
)

// tree is a tournament over the nodes of one group. Vertex 1 is the root, vertex v
// has the children 2v and 2v+1, and the nodes are the leaves from len(nodes) on.
type tree struct {
	nodes []int32
	best  []int64 // by vertex: the least of policy cost<<32 | node below it
	most  []int64 // by vertex and resource: the most room below it
}

func (p *Picker) tree(group int32) *tree {
	if p.trees[group] != nil {
		return p.trees[group]
	}
	if p.leafOf == nil {
		p.leafOf = make([]int32, len(p.ledger.Nodes))
	}
	// With like machines side by side, a subtree's most room is that of a real node more
	// often, and so rules out more.
	nodes, total := slices.Clone(p.groups.Nodes[group]), p.ledger.Total
	slices.SortFunc(nodes, func(a, b int32) int {
		return cmp.Or(cmp.Compare(total[problem.CPU][a], total[problem.CPU][b]), cmp.Compare(total[problem.Memory][a], total[problem.Memory][b]), cmp.Compare(a, b))
	})
	t := &tree{nodes, make([]int64, 2*len(nodes)), make([]int64, 2*len(nodes)*p.width)}
	for i, node := range nodes {
		p.leafOf[node] = int32(len(nodes) + i)
		p.setLeaf(t, node)
	}
	for v := len(nodes) - 1; v > 0; v-- {
		t.combine(v, p.width)
	}
	p.trees[group] = t
	return t
}

func (p *Picker) setLeaf(t *tree, node int32) {
	v := int(p.leafOf[node])
	t.best[v] = p.policyCost(node)<<32 | int64(node)
	copy(t.most[v*p.width:], p.ledger.Room(node))
}

func (t *tree) combine(v, width int) {
	t.best[v] = min(t.best[2*v], t.best[2*v+1])
	most, children := t.most[v*width:][:width], t.most[2*v*width:][:2*width]
	for r := range most {
		most[r] = max(children[r], children[width+r])
	}
}

// refresh brings what is kept of a node's group up to date with the ledger.
func (p *Picker) refresh(node int32) {
	p.ceilings.forget(p.groups.Of[node])
	if t := p.trees[p.groups.Of[node]]; t != nil {
		p.setLeaf(t, node)
		for v := int(p.leafOf[node]) / 2; v > 0; v /= 2 {
			t.combine(v, p.width)
		}
	}
}

func (t *tree) bound(v int32) candidate { return candidate{t.best[v] >> 32, int32(t.best[v]), v} }

// mayHold reports whether a node of the subtree might have room for the class.
func (p *Picker) mayHold(t *tree, v int32) bool {
	return holds(t.most[int(v)*p.width:], p.class.Asks)
}

// descend returns the better of a candidate and the subtree's best node for the class. For
// one pod, going depth first is quicker than keeping a heap.
func (p *Picker) descend(t *tree, v int32, best candidate) candidate {
	bound := t.bound(v)
	if !bound.less(best) || !p.mayHold(t, v) {
		return best
	}
	if int(v) < len(t.nodes) {
		first := 2 * v
		if t.best[first] != t.best[v] {
			first++
		}
		return p.descend(t, first^1, p.descend(t, first, best))
	}
	if p.ledger.FitsLocally(p.class, bound.node) {
		if c := p.exact(bound.node); c.less(best) {
			return c
		}
	}
	return best
}
