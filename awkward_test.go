package flowsched_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

// awkward returns batches for n nodes that defeat the grouping of pods or of nodes, or
// that ask much of repair and preemption.
func awkward(n int) map[string]func() fixtures {
	each := func(count int, build func(i int) fixture) (list fixtures) {
		for i := range count {
			list = append(list, build(i))
		}
		return list
	}
	name := func(prefix string, i int) string { return fmt.Sprint(prefix, "-", i) }
	nodes := func() fixtures {
		return each(n, func(i int) fixture {
			return node(name("n", i), 16).has(v1.ResourceMemory, 1<<20).label(rack, name("r", i/20)).label(zone, name("z", i%3))
		})
	}
	sized := func(prefix string, i int) podBuilder { // nearly every one differently
		return pod(name(prefix, i), int64(1+i%7)).asks(v1.ResourceMemory, int64(1+i*7919%(1<<19))).created(i)
	}
	full := func() fixtures {
		return each(8*n, func(i int) fixture {
			return pod(name(name("old", i%50), i), 2).priority(int32(i % 5)).on(name("n", i%n))
		})
	}
	pods := func(count int, build func(i int) fixture) func() fixtures {
		return func() fixtures { return fixtures{nodes(), each(count, build)} }
	}
	app := func(i int) string { return name("app", i%(n/5)) }
	return map[string]func() fixtures{
		"pinned among others": func() fixtures {
			return fixtures{nodes(), each(n, func(i int) fixture { return pod(name("daemon", i), 1).selects(host, name("n", i)) }),
				each(2*n, func(i int) fixture { return pod(name(app(i), i), int64(1+i%5)).apart(app(i), host) })}
		},
		"each with its own nodes": pods(2*n, func(i int) fixture {
			return pod(name("p", i), 8).requires(host, name("n", i%n), name("n", i*7%n), name("n", i*13%n))
		}),
		"all different and too many": pods(6*n, func(i int) fixture { return sized("p", i) }),
		"each its own priority":      pods(6*n, func(i int) fixture { return pod(name("p", i), int64(1+i%7)).priority(int32(i)) }),
		"far too many":               pods(30*n, func(i int) fixture { return pod(name("p", i), int64(1+i%7)).created(i) }),
		"spread by host":             pods(4*n, func(i int) fixture { return pod(name("web", i), 1).spreads(host, v1.DoNotSchedule) }),
		"apart by host":              pods(2*n, func(i int) fixture { return pod(name("web", i), 1).apart("web", host) }),
		"different under one rule":   pods(2*n, func(i int) fixture { return sized("web", i).spreads(zone, v1.DoNotSchedule) }),
		"together by host":           pods(4*n, func(i int) fixture { return pod(name(app(i), i), 1).near(app(i), host) }),
		"drawn together":             pods(2*n, func(i int) fixture { return pod(name(app(i), i), 1).likes(1, app(i), host).likes(1, app(i+1), rack) }),
		"task classes": pods(2*n, func(i int) fixture {
			return sized("p", i).label("taskType", []string{"Sheep", "Rabbit", "Devil", "Turtle"}[i%4])
		}),
		"nominated": pods(n, func(i int) fixture {
			return sized("p", i).edit(func(p *v1.Pod) { p.Status.NominatedNodeName = name("n", i*i%n) })
		}),
		"many small gangs": pods(n, func(i int) fixture {
			g := name("g", i)
			return fixtures{group(g, 2, i).edit(func(g *gang.Group) { g.Preferred = []string{rack, host} }), replicas(3, g, int64(3+i%6), in(g)), sized("single", i)}
		}),
		"one gang of different members": func() fixtures {
			return fixtures{nodes(), group("g", n/2, 0).edit(preferRack), each(n/2, func(i int) fixture { return sized("m", i).gang("g") })}
		},
		"evicting": func() fixtures {
			return fixtures{nodes(), full(), each(n, func(i int) fixture {
				return urgent(pod(name(name("new", i%20), i), int64(1+i%20%7))).spreads(zone, v1.DoNotSchedule)
			})}
		},
		"evicting for gangs": func() fixtures {
			return fixtures{nodes(), full(), each(n/100, func(i int) fixture {
				g := name("g", i)
				return fixtures{group(g, 9, i).edit(requireRack), replicas(8, g, 8, urgent, in(g)), urgent(pod(g, 1)).gang(g)}
			})}
		},
	}
}

func TestAwkwardBatches(t *testing.T) {
	for name, build := range awkward(100) {
		eachPolicy(t, name, func(t *testing.T, config flowsched.Config) {
			config.Preempt = true
			if plan := checkedPlan(t, snapshotOf(build()), config); len(plan.Placements) == 0 {
				t.Error("nothing is placed")
			}
		})
	}
}

func BenchmarkAwkward(b *testing.B) {
	batches := awkward(5000)
	for _, name := range slices.Sorted(maps.Keys(batches)) {
		b.Run(name, func(b *testing.B) { benchmarkSchedule(b, snapshotOf(batches[name]()), flowsched.Config{Preempt: true}) })
	}
}
