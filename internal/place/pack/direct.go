package pack

import (
	"hash/fnv"
	"math"
	"math/bits"
	"slices"

	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/problem"
)

// directWindow is how many nodes with room one pod compares, once it has found one that serves
// its preferences as well as any could. Fewer place fewer pods in BenchmarkArrivals.
// A plain pod that may go to most nodes has no rare one to find, and compares fewer.
const directWindow, plainWindow = 2048, 64

// window returns how many nodes the class is to compare, out of an allowance.
func (f *foresight) window(nodes int) int {
	if f.plain() && 2*f.class.Nodes.Size > len(f.ledger.Nodes) {
		return min(nodes/4, plainWindow)
	}
	return nodes
}

// Direct places single pods by the look-ahead. It needs no groups and no index, so that a few
// pods cost no more in a large cluster than in a small one.
type Direct struct {
	ledger *ledger.Ledger
	sight  *foresight
	stride int // between the words of a set of nodes, so that a window takes in every part of the cluster
}

// NewDirect returns a placer for the classes that the outlook was made with.
func NewDirect(l *ledger.Ledger, o *problem.Outlook) *Direct {
	words := (len(l.Nodes) + 63) / 64
	d := &Direct{l, newForesight(l, o), 1}
	if words > 2 { // with fewer, there is no other order
		d.stride = int(float64(words) / math.Phi)
		for gcd(d.stride, words) != 1 {
			d.stride++
		}
	}
	return d
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Best returns the node for the next pod of a class, or -1 if it fits none.
func (d *Direct) Best(c *problem.Class) int32 {
	l, sight, allowed := d.ledger, d.sight, c.Nodes.Allowed
	sight.aim(c)
	best, bestScore, bestMiss, floor := int32(-1), float32(0), int64(math.MaxInt64), d.floor(c)
	name := fnv.New32a()
	name.Write([]byte(l.Pods[l.Next(c)].Name))
	at, compared, plain := int(name.Sum32()>>1)%max(len(allowed), 1), 0, sight.plain()
	window := sight.window(directWindow)
	for range allowed {
		at += d.stride
		if at >= len(allowed) {
			at -= len(allowed)
		}
		word := allowed[at]
		if word == 0 {
			continue
		}
		word = sight.roomy(at, word)
		compared += bits.OnesCount64(word)
		if plain && bestMiss <= floor {
			word = sight.rivals(at, word, bestScore)
		}
		for ; word != 0; word &= word - 1 {
			node := int32(64*at + bits.TrailingZeros64(word))
			score := sight.score(node)
			better := score < bestScore || score == bestScore && node < best
			if !better && bestMiss <= floor {
				continue
			}
			miss := max(c.Nodes.Cost(node)+l.SoftCost(c.WideSoft, node)+l.SoftCost(c.LocalSoft, node), floor)
			if (miss < bestMiss || miss == bestMiss && better) && l.Fits(c, node) {
				best, bestScore, bestMiss = node, score, miss
			}
		}
		if compared >= window && bestMiss <= floor {
			break
		}
	}
	return best
}

// floor returns a cost of preferences that no node in a domain is below.
func (d *Direct) floor(c *problem.Class) int64 {
	floor := c.Nodes.Floor()
	for _, s := range slices.Concat(c.WideSoft, c.LocalSoft) {
		if !s.Attracts {
			floor += s.Weight * int64(d.ledger.Tally(s.Counter).Min)
		}
	}
	return floor
}
