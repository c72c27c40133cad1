package flowgen

// The families here imitate those of Kovács (2015) and of Firmament (OSDI 2016). They
// are not those papers' files.

// random is NETGEN-like: sqrt(n) sources and sinks, 1000 units per source on
// average, dear chains that make it feasible, then random arcs up to m in all.
func (g *graph) random(n, m int) {
	g.nodes(n)
	k := isqrt(n)
	middle := g.perm(n - 2*k)
	for s := range k {
		units, tip := g.rand(2, 1998), s
		g.supply[s] = units
		for i := s; i < len(middle); i += k {
			g.arc(tip, k+middle[i], units, 10000)
			tip = k + middle[i]
		}
		part := g.rand(1, units-1)
		for i, d := range []int{part, units - part} {
			t := n - k + (s+i)%k
			g.arc(tip, t, units, 10000)
			g.supply[t] -= d
		}
	}
	for len(g.arcs) < m {
		if u, v := g.rand(0, n-k-1), g.rand(k, n-1); u != v {
			g.arc(u, v, g.rand(1, 1000), g.rand(1, 10000))
		}
	}
}

// grid is a square mesh with arcs both ways and sqrt(n) scattered sources and
// sinks. A dear hub makes it feasible.
func (g *graph) grid(n int) {
	w := isqrt(n)
	hub := g.nodes(w*w+1) + w*w
	mesh(w, func(u, v int) {
		g.arc(u, v, g.rand(1, 1000), g.rand(1, 10000))
		g.arc(v, u, g.rand(1, 1000), g.rand(1, 10000))
	})
	p := g.perm(w * w)
	for i := range w {
		s, t, units := p[2*i], p[2*i+1], g.rand(1, 1999)
		g.supply[s], g.supply[t] = units, -units
		g.arc(s, hub, units, 10000*w)
		g.arc(hub, t, units, 10000*w)
	}
}

// torus is GOTO-like: a long thin torus, cut open between one source and one
// sink. Arcs along it lose capacity with their length, arcs around it are cheap
// and wide, and a path through every node takes whatever is left.
func (g *graph) torus(n int) {
	h := 3
	for (h+1)*(h+1)*(h+1) <= n {
		h++
	}
	w := n / h
	src := g.nodes(w*h+2) + w*h
	dst, total := src+1, 0
	at := func(x, y int) int { return x*h + y%h }
	for x := range w {
		for y := range h {
			for i, limit := range []int{1000, 250, 63, 16, 4} {
				capacity, cost := g.rand(1, limit), g.rand(0, 10000)
				if to := x + i + 1; to < w {
					g.arc(at(x, y), at(to, y), capacity, cost)
				} else {
					g.arc(at(x, y), dst, capacity, cost)
					g.arc(src, at(to-w, y), capacity, cost)
					total += capacity
				}
			}
			g.arc(at(x, y), at(x, y+1), 1000, g.rand(0, 8))
			g.arc(at(x, y), at(x, y+2), 1000, g.rand(0, 8))
		}
	}
	g.arc(src, 0, total, 10000/h)
	for v := 1; v < w*h; v++ {
		g.arc(v-1, v, total, 10000/h)
	}
	g.arc(w*h-1, dst, total, 10000/h)
	g.supply[src], g.supply[dst] = total, -total
}

// assign is a sparse assignment problem of degree 16 with a planted matching.
func (g *graph) assign(n int) {
	g.nodes(2 * n)
	for u, mate := range g.perm(n) {
		g.supply[u], g.supply[n+u] = 1, -1
		g.arc(u, n+mate, 1, g.rand(1, 10000))
		for i := 1; i < 16; i++ {
			g.arc(u, n+g.rand(0, n-1), 1, g.rand(1, 10000))
		}
	}
}

// quincy has 12 tasks per machine, all pending, in jobs of skewed size. A task
// runs on a preferred machine, in a preferred rack, anywhere, or not at all, at
// rising cost. Half of the preferences fall on the fifth of the machines that
// hold popular data.
func (g *graph) quincy(machines, slots int) {
	const perRack = 40
	tasks, racks := 12*machines, (machines+perRack-1)/perRack
	sink, cluster := g.nodes(1), g.nodes(1)
	rack, machine := g.nodes(racks), g.nodes(machines)
	g.supply[sink] = -tasks
	for r := range racks {
		g.arc(cluster, rack+r, slots*min(perRack, machines-r*perRack), 0)
	}
	for m := range machines {
		g.arc(rack+m/perRack, machine+m, slots, 0)
		g.arc(machine+m, sink, slots, 0)
	}
	order := g.perm(machines)
	pick := func() int { return order[g.rand(0, machines/(1+4*g.rand(0, 1))-1)] }
	for tasks > 0 {
		size := min(tasks, g.rand(1, 1<<g.rand(0, 10)))
		tasks -= size
		unscheduled, input, wait := g.nodes(1), g.rand(100, 1000), g.rand(1, 2000)
		g.arc(unscheduled, sink, size, 0)
		for range size {
			t, remote := g.nodes(1), g.rand(input, 2*input)
			g.supply[t] = 1
			for k := g.rand(1, 7); k > 0; k-- {
				g.arc(t, machine+pick(), 1, g.rand(0, remote/2))
			}
			for k := g.rand(0, 2); k > 0; k-- {
				g.arc(t, rack+pick()/perRack, 1, g.rand(remote/2, remote))
			}
			g.arc(t, cluster, 1, remote)
			g.arc(t, unscheduled, 1, 2000+wait)
		}
	}
}

// classes has 300 classes of identical pods, about 30 pods per node in all. A
// class may use some of 20 node pools. Each node reaches the sink by 8 parallel
// arcs of rising cost, so that load spreads.
func (g *graph) classes(nodes int) {
	const classes, pools, steps = 300, 20, 8
	sink, node := g.nodes(1), g.nodes(nodes)
	for v := range nodes {
		width, slope := 2<<(v%pools%3), g.rand(8, 12)
		for s := 1; s <= steps; s++ {
			g.arc(node+v, sink, width, slope*s*s)
		}
	}
	for range classes {
		c, pods, perNode := g.nodes(1), g.rand(1, max(1, nodes/5)), 1<<g.rand(0, 4)
		g.supply[c] = pods
		g.supply[sink] -= pods
		g.arc(c, sink, pods, 5000*g.rand(1, 4)) // stays pending, by priority
		for _, pool := range g.perm(pools)[:g.rand(1, pools)] {
			base := g.rand(0, 200)
			for v := pool; v < nodes; v += pools {
				g.arc(c, node+v, perNode, base+g.rand(0, 100))
			}
		}
	}
}
