package flowgen

// The families here are expanded in time, so their paths are long.

// inventory plans production, storage and shipping among 120 sites, day by day.
func (g *graph) inventory(days int) {
	const sites = 120
	source := g.nodes(1 + days*sites)
	var lanes []arc
	for s := range 4 * sites {
		lanes = append(lanes, arc{s / 4, g.rand(0, sites-1), 90, g.rand(20, 200)})
	}
	for d := range days {
		first := 1 + d*sites
		for s := range sites {
			g.ship(source, first+s, g.rand(0, 40))
			g.arc(source, first+s, 40, 5000)
			if s%10 == 0 { // a plant, whose costs follow the seasons
				season := (d + 30*s) % 188
				g.arc(source, first+s, 260, 200+6*min(season, 188-season))
			}
			if d+1 < days {
				g.arc(first+s, first+sites+s, 300, 3)
			}
		}
		if d+1 < days {
			for _, l := range lanes {
				g.arc(first+l.from, first+sites+l.to, l.capacity, l.cost)
			}
		}
	}
}

// lots is lot sizing: in each of n periods, produce or draw on the store.
func (g *graph) lots(n int) {
	source := g.nodes(1 + n)
	for t := 1; t <= n; t++ {
		g.ship(source, t, g.rand(1, 50))
		g.arc(source, t, 60, g.rand(100, 199))
		if t < n {
			g.arc(t, t+1, 1000, 1)
		}
	}
}

// fleet covers a repeating timetable of n trips among 50 stations with the fewest
// vehicles and empty runs. A trip takes a vehicle away, and brings it back elsewhere.
func (g *graph) fleet(n int) {
	stations, hours := g.scatter(50, 1000), n/100+16
	g.nodes(len(stations) * hours)
	at := func(s, hour int) int { return s*hours + hour%hours }
	run := func(s, t, hour int) int { return at(t, hour+1+stations[s].distance(stations[t])/150) }
	for range n {
		s, t, hour := g.rand(0, g.rand(0, 49)), g.rand(0, 49), g.rand(0, hours-1)
		g.ship(run(s, t, hour), at(s, hour), 1)
	}
	drive := func(from, to, cost int) {
		if to%hours < from%hours { // each vehicle passes the end of the timetable once
			cost += 10000
		}
		g.arc(from, to, n, cost)
	}
	for s, p := range stations {
		for hour := range hours {
			drive(at(s, hour), at(s, hour+1), 0)
			for range 6 {
				t := g.rand(0, 49)
				drive(at(s, hour), run(s, t, hour), p.distance(stations[t]))
			}
		}
	}
}

// evacuation empties a floor of n rooms through its corners in the least total time.
func (g *graph) evacuation(n int) {
	w := isqrt(n)
	rooms, ticks := w*w, 4*w
	sink := g.nodes(rooms*ticks+1) + rooms*ticks
	mesh(w, func(u, v int) {
		door := g.rand(2, 12)
		for now := 0; now+rooms < sink; now += rooms {
			g.arc(now+u, now+rooms+v, door, 1)
			g.arc(now+v, now+rooms+u, door, 1)
		}
	})
	for u := range rooms {
		g.ship(u, sink, g.rand(0, 10))
		g.arc(u, sink, 10, 10*ticks) // left behind
		for now := 0; now+rooms < sink; now += rooms {
			g.arc(now+u, now+rooms+u, 30, 1)
			if u == 0 || u == w-1 || u == rooms-w || u == rooms-1 {
				g.arc(now+u, sink, w/2, 0)
			}
		}
	}
}

// tracking links the detections of 50 moving objects through n frames of video, as
// Zhang, Li and Nevatia (2008) do. A detection gains by being used, and a track pays to
// start, to end and to jump.
func (g *graph) tracking(n int) {
	type detection struct {
		point
		out int
	}
	source, sink := g.nodes(1), g.nodes(1)
	objects := g.scatter(50, 1000)
	var recent [3][]detection // by frames ago
	for range n {
		var frame []detection
		for i, p := range objects {
			objects[i] = point{g.bell(p.x, 8), g.bell(p.y, 8)}
			switch g.rand(0, 99) / 5 {
			case 0: // missed
				continue
			case 1: // a false alarm
				p = g.scatter(1, 1000)[0]
			}
			in, out := g.nodes(1), g.nodes(1)
			g.arc(source, in, 1, 2000)
			g.arc(in, out, 1, -g.rand(50, 900))
			g.arc(out, sink, 1, 2000)
			for gap, earlier := range recent {
				for _, d := range earlier {
					if far := p.distance(d.point); far < 100 {
						g.arc(d.out, in, 1, 8*far+200*gap)
					}
				}
			}
			frame = append(frame, detection{p, out})
		}
		recent = [3][]detection{frame, recent[0], recent[1]}
	}
	g.ship(source, sink, 50*n)
	g.arc(source, sink, 50*n, 0)
}

// cache finds the fewest misses for n requests to objects of many sizes, as Berger,
// Beckmann and Harchol-Balter (2018) do. Between two requests an object's bytes stay in
// the cache, which is a line of arcs, or go around it at the cost of a miss.
func (g *graph) cache(n int) {
	g.nodes(n)
	sizes, last := make([]int, n/8), make([]int, n/8)
	for i := range sizes {
		sizes[i], last[i] = g.rand(1, 1<<g.rand(4, 10)), -1
	}
	for t := range n {
		i := g.rand(0, g.rand(0, g.rand(0, len(sizes)-1)))
		if last[i] >= 0 {
			g.ship(last[i], t, sizes[i])
			g.arc(last[i], t, sizes[i], 100000/sizes[i])
		}
		if t > 0 {
			g.arc(t-1, t, 2*n, 0)
		}
		last[i] = t
	}
}
