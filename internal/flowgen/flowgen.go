// Package flowgen generates seeded, feasible min-cost-flow problems for tests and
// benchmarks.
package flowgen

import (
	"math"

	"github.com/flowsched/flowsched/flow"
)

// Family is a shape of problem.
type Family struct {
	Name string
	Size int // the standard size
	fill func(g *graph, size int)
}

// Families returns the benchmark families.
func Families() []Family {
	return []Family{
		{"sparse", 32768, func(g *graph, n int) { g.random(n, 8*n) }},
		{"dense", 10000, func(g *graph, n int) { g.random(n, n*isqrt(n)) }},
		{"grid", 32768, (*graph).grid},
		{"torus", 8192, (*graph).torus},
		{"assign", 40000, (*graph).assign},
		{"quincy", 12500, func(g *graph, n int) { g.quincy(n, 14) }},
		{"quincy-full", 12500, func(g *graph, n int) { g.quincy(n, 11) }},
		{"classes", 5000, (*graph).classes},

		{"transport", 900, (*graph).transport},
		{"matrix", 1000, func(g *graph, n int) { g.matrix(n, 1, func(int, int) int { return g.rand(1, 1e6) }) }},
		{"ties", 800, func(g *graph, n int) { g.matrix(n, 10, func(i, j int) int { return (i+j)%7 + g.rand(0, 3) }) }},
		{"product", 400, func(g *graph, n int) { g.matrix(n, 1, func(i, j int) int { return i * j }) }},
		{"districts", 15000, (*graph).districts},
		{"rides", 15000, (*graph).rides},
		{"echelons", 30000, (*graph).echelons},

		{"inventory", 365, (*graph).inventory},
		{"lots", 30000, (*graph).lots},
		{"fleet", 30000, (*graph).fleet},
		{"evacuation", 400, (*graph).evacuation},
		{"tracking", 500, (*graph).tracking},
		{"cache", 30000, (*graph).cache},

		{"line", 10000, (*graph).line},
		{"pixels", 32768, (*graph).pixels},
		{"unwrap", 65536, (*graph).unwrap},
		{"segment", 40000, (*graph).segment},
		{"roads", 60000, (*graph).roads},
		{"social", 30000, (*graph).social},
		{"circulation", 15000, (*graph).circulation},
		{"convex", 1000, (*graph).convex},
	}
}

// Graph returns the problem of a size, at least 16, and a seed. The result is the
// same on every Go version.
func (f Family) Graph(size int, seed uint64) *flow.Graph {
	g := &graph{state: seed}
	f.fill(g, size)
	return g.build()
}

type arc struct{ from, to, capacity, cost int }

type graph struct {
	state  uint64
	supply []int
	arcs   []arc
}

// nodes adds n nodes and returns the first.
func (g *graph) nodes(n int) int {
	g.supply = append(g.supply, make([]int, n)...)
	return len(g.supply) - n
}

func (g *graph) arc(from, to, capacity, cost int) {
	g.arcs = append(g.arcs, arc{from, to, capacity, cost})
}

// rand returns a number in [lo, hi], by SplitMix64.
func (g *graph) rand(lo, hi int) int {
	g.state += 0x9e3779b97f4a7c15
	z := g.state
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return lo + int((z^z>>31)%uint64(hi-lo+1))
}

func (g *graph) perm(n int) []int {
	p := make([]int, n)
	for i := range p {
		j := g.rand(0, i)
		p[i] = p[j]
		p[j] = i
	}
	return p
}

func isqrt(n int) int { return int(math.Sqrt(float64(n))) }

// build returns the graph with its arcs grouped by tail, as the classic
// generators print them.
func (g *graph) build() *flow.Graph {
	out := new(flow.Graph)
	for _, s := range g.supply {
		out.AddNode(int64(s))
	}
	byTail := make([][]arc, len(g.supply))
	for _, a := range g.arcs {
		byTail[a.from] = append(byTail[a.from], a)
	}
	for _, arcs := range byTail {
		for _, a := range arcs {
			out.AddArc(flow.Node(a.from), flow.Node(a.to), int64(a.capacity), int64(a.cost))
		}
	}
	return out
}

// bell returns a number about mean, with about that deviation.
func (g *graph) bell(mean, deviation int) int {
	return mean + g.rand(-deviation, deviation) + g.rand(-deviation, deviation) + g.rand(-deviation, deviation)
}

// ship adds units to the supply of one node and to the demand of another.
func (g *graph) ship(from, to, units int) {
	g.supply[from] += units
	g.supply[to] -= units
}

type point struct{ x, y int }

// scatter returns n points in a square.
func (g *graph) scatter(n, side int) []point {
	points := make([]point, n)
	for i := range points {
		points[i] = point{g.rand(0, side-1), g.rand(0, side-1)}
	}
	return points
}

func (p point) squared(q point) int { return (p.x-q.x)*(p.x-q.x) + (p.y-q.y)*(p.y-q.y) }

func (p point) distance(q point) int { return isqrt(p.squared(q)) }

// mesh calls link for each two neighbours in a square of w by w nodes.
func mesh(w int, link func(u, v int)) {
	for v := range w * w {
		if v%w+1 < w {
			link(v, v+1)
		}
		if v+w < w*w {
			link(v, v+w)
		}
	}
}
