package flowgen

// The families here are images, maps and other networks without layers.

// line matches n points along a line.
func (g *graph) line(n int) {
	g.nodes(n)
	p := g.perm(n)
	for i := range n / 2 {
		g.ship(p[2*i], p[2*i+1], 1)
	}
	for v := range n - 1 {
		g.arc(v, v+1, n, g.rand(1, 100))
		g.arc(v+1, v, n, g.rand(1, 100))
	}
}

// blots returns a function that draws a pixel from an image of a few blurred spots.
func (g *graph) blots(w int) func() int {
	centres := g.scatter(6, w)
	return func() int {
		c := centres[g.rand(0, len(centres)-1)]
		return (g.bell(c.x, w/8)+w)%w*w + (g.bell(c.y, w/8)+w)%w
	}
}

// pixels is the earth mover's distance between two images, at 1 a step.
func (g *graph) pixels(n int) {
	w := isqrt(n)
	g.nodes(w * w)
	from, to := g.blots(w), g.blots(w)
	for range 20 * n {
		g.ship(from(), to(), 1)
	}
	mesh(w, func(u, v int) {
		g.arc(u, v, 20*n, 1)
		g.arc(v, u, 20*n, 1)
	})
}

// unwrap is phase unwrapping after Costantini (1998): residues of opposite sign lie
// near each other, mostly in noisy patches, where a cut between them is cheap.
func (g *graph) unwrap(n int) {
	w := isqrt(n)
	g.nodes(w * w)
	noisy, noise := g.blots(w), make([]int, w*w)
	for i := range 4 * n {
		u := noisy()
		noise[u]++
		if i%64 == 0 {
			g.ship(u, (g.bell(u/w, 2)+2*w)%w*w+(g.bell(u%w, 2)+2*w)%w, 1)
		}
	}
	mesh(w, func(u, v int) {
		cost := 1 + g.rand(500, 1000)/(1+noise[u]+noise[v])
		g.arc(u, v, n, cost)
		g.arc(v, u, n, cost)
	})
}

// segment is a graph cut of an image: a maximum flow, with no cost but that of the
// arc around it.
func (g *graph) segment(n int) {
	w := isqrt(n)
	source := g.nodes(w*w+2) + w*w
	sink, spot, bright := source+1, g.blots(w), make([]int, w*w)
	for range 8 * n {
		bright[spot()]++
	}
	mesh(w, func(u, v int) {
		alike := 1 + 200/(1+max(bright[u]-bright[v], bright[v]-bright[u]))
		g.arc(u, v, alike, 0)
		g.arc(v, u, alike, 0)
	})
	for u, b := range bright {
		if lean := g.bell(4*(b-8), 30); lean > 0 {
			g.arc(source, u, lean, 0)
			g.ship(source, sink, lean)
		} else {
			g.arc(u, sink, -lean, 0)
		}
	}
	g.arc(source, sink, g.supply[source], 1)
}

// roads is a map of n junctions, with a fast road along every sixteenth row and
// column, and a few dozen depots and towns.
func (g *graph) roads(n int) {
	w := isqrt(n)
	g.nodes(w * w)
	mesh(w, func(u, v int) {
		capacity, cost := g.rand(40, 100), g.rand(100, 1000)
		if v == u+1 && u/w%16 == 0 || v != u+1 && u%w%16 == 0 {
			capacity, cost = 200, cost/4
		} else if v != u+1 && g.rand(0, 2) == 0 {
			return
		}
		g.arc(u, v, capacity, cost)
		g.arc(v, u, capacity, cost)
	})
	p := g.perm(w * w)
	for i := range w / 4 {
		g.ship(p[2*i], p[2*i+1], g.rand(10, 40))
	}
}

// social settles payments among n people. Each deals with four earlier ones, most
// often with those who have many dealings already. The bank, node 0, is dear.
func (g *graph) social(n int) {
	g.nodes(n)
	ends := []int{1}
	for u := 2; u < n; u++ {
		for range 4 {
			v := ends[g.rand(0, len(ends)-1)]
			g.arc(u, v, g.rand(1, 200), g.rand(1, 100))
			g.arc(v, u, g.rand(1, 200), g.rand(1, 100))
			ends = append(ends, v)
		}
		ends = append(ends, u, u, u, u)
		if u%4 == 0 {
			v, units := g.rand(1, u-1), g.rand(1, 300)
			g.ship(u, v, units)
			g.arc(u, 0, units, 5000)
			g.arc(0, v, units, 5000)
		}
	}
}

// circulation is a random graph with no supplies, in which a third of the arcs gain.
func (g *graph) circulation(n int) {
	g.nodes(n)
	for range 8 * n {
		g.arc(g.rand(0, n-1), g.rand(0, n-1), g.rand(1, 100), g.rand(-500, 1000))
	}
}

// convex is traffic on a mesh of n junctions, with each road's quadratic cost drawn as
// 50 parallel arcs.
func (g *graph) convex(n int) {
	w := isqrt(n)
	g.nodes(w * w)
	mesh(w, func(u, v int) {
		slope := g.rand(1, 30)
		for step := 1; step <= 50; step++ {
			g.arc(u, v, 4, slope*step)
			g.arc(v, u, 4, slope*step)
		}
	})
	for row := range w {
		g.ship(row*w, row*w+w-1, g.rand(50, 150))
	}
}
