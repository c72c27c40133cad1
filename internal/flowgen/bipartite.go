package flowgen

// The families here match one set of nodes to another.

// transport is the earth mover's distance between two clouds of n weighted points.
func (g *graph) transport(n int) {
	g.nodes(2 * n)
	from, to := make([]point, n), make([]point, n)
	for i, j := range g.perm(n) {
		from[i], to[i] = point{g.bell(0, 100), g.bell(0, 100)}, point{g.bell(80, 150), g.bell(40, 60)}
		g.ship(i, n+j, g.rand(1, 1000))
	}
	for i, p := range from {
		for j, q := range to {
			g.arc(i, n+j, 1e6, p.squared(q))
		}
	}
}

// matrix joins each of n sources to each of n sinks, all of the same size, which
// makes it as degenerate as a problem can be.
func (g *graph) matrix(n, units int, cost func(i, j int) int) {
	g.nodes(2 * n)
	for i := range n {
		g.ship(i, n+i, units)
		for j := range n {
			g.arc(i, n+j, units, cost(i, j))
		}
	}
}

// districts divides n homes among 40 schools of about equal size, by distance.
func (g *graph) districts(n int) {
	schools := g.scatter(40, 10000)
	g.nodes(n + len(schools))
	for i, p := range g.scatter(n, 10000) {
		pupils := g.rand(1, 5)
		g.ship(i, n+i%len(schools), pupils)
		for j, q := range schools {
			g.arc(i, n+j, pupils, p.distance(q))
		}
	}
}

// rides matches n riders to the cars within reach, or leaves them waiting.
func (g *graph) rides(n int) {
	const reach = 1000
	w := isqrt(n/4) + 1 // about 4 cars in a square whose side is the reach
	sink := g.nodes(2*n+1) + 2*n
	cars, within := g.scatter(n, w*reach), map[point][]int{}
	for j, q := range cars {
		square := point{q.x / reach, q.y / reach}
		within[square] = append(within[square], j)
		g.arc(n+j, sink, 1, 0)
	}
	for i, p := range g.scatter(n, w*reach) {
		g.ship(i, sink, 1)
		g.arc(i, sink, 1, 10*reach)
		for k := range 9 {
			for _, j := range within[point{p.x/reach + k%3 - 1, p.y/reach + k/3 - 1}] {
				if d := p.distance(cars[j]); d <= reach {
					g.arc(i, n+j, 1, d)
				}
			}
		}
	}
}

// echelons is transshipment from plants through two tiers of warehouses, each of
// limited throughput, to n shops. A shop may buy elsewhere, dearly.
func (g *graph) echelons(n int) {
	source := g.nodes(1)
	above, aboveSize := source, 1
	for _, size := range []int{n/1000 + 2, n/100 + 2, n/10 + 2} {
		in, out := g.nodes(size), g.nodes(size)
		for i := range size {
			g.arc(in+i, out+i, g.rand(40, 80)*n/size, g.rand(10, 200))
			for range min(aboveSize, 8) {
				g.arc(above+g.rand(0, aboveSize-1), in+i, 100*n, g.rand(50, 1000))
			}
		}
		above, aboveSize = out, size
	}
	for range n {
		shop, units := g.nodes(1), g.rand(1, 100)
		g.ship(source, shop, units)
		g.arc(source, shop, units, 20000)
		for range 5 {
			g.arc(above+g.rand(0, aboveSize-1), shop, units, g.rand(50, 1000))
		}
	}
}
