package flowsched_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
)

// This file holds tiny answers to brute force, over a model of its own.

// tinyNode is a node or a template.
type tinyNode struct{ cpus, gpus, zone, price int }

// tinyPod is a replica of an app, which decides its size and its rule.
type tinyPod struct {
	app, cpus, gpus int
	rule            tinyRule
	home            int // -1 for a pending pod
}

type tinyRule int

const (
	noRule tinyRule = iota
	inZoneZero
	apartByHost
	spreadByZone
	spreadByHost
)

type tiny struct {
	nodes, templates []tinyNode
	pods             []tinyPod
}

func drawTiny(t *rapid.T, nodes, templates, running, pending int, lastRule tinyRule) (c tiny) {
	in := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "") }
	for i := range nodes + templates {
		n := tinyNode{cpus: in(3, 8), gpus: in(0, 2), zone: in(0, 1)}
		n.price = n.cpus + n.gpus + in(0, 3)
		if i < nodes {
			c.nodes = append(c.nodes, n)
		} else {
			c.templates = append(c.templates, n)
		}
	}
	var apps []tinyPod
	for app := range 3 {
		apps = append(apps, tinyPod{app: app, cpus: in(1, 4), gpus: in(0, 3) / 3, rule: tinyRule(in(0, int(lastRule)))})
	}
	var at []int
	for range running {
		p := apps[in(0, 2)]
		p.home = in(0, nodes-1)
		c.pods, at = append(c.pods, p), append(at, p.home)
		if !c.valid(c.nodes, at) {
			c.pods, at = c.pods[:len(at)-1], at[:len(at)-1]
		}
	}
	for range pending {
		p := apps[in(0, 2)]
		p.home = -1
		c.pods = append(c.pods, p)
	}
	return c
}

// valid reports whether the first pods may be on these nodes, each at the one of that number.
func (c tiny) valid(nodes []tinyNode, at []int) bool {
	free := slices.Clone(nodes)
	var byHost, byZone [3][16]int
	for i, n := range at {
		p := c.pods[i]
		free[n].cpus, free[n].gpus = free[n].cpus-p.cpus, free[n].gpus-p.gpus
		byHost[p.app][n]++
		byZone[p.app][nodes[n].zone]++
	}
	for i, n := range at {
		p, leastHost, leastZone := c.pods[i], math.MaxInt, math.MaxInt
		for other := range nodes {
			leastHost, leastZone = min(leastHost, byHost[p.app][other]), min(leastZone, byZone[p.app][nodes[other].zone])
		}
		broken := map[tinyRule]bool{
			inZoneZero: nodes[n].zone != 0, apartByHost: byHost[p.app][n] > 1,
			spreadByZone: byZone[p.app][nodes[n].zone] > leastZone+1, spreadByHost: byHost[p.app][n] > leastHost+1,
		}
		if free[n].cpus < 0 || free[n].gpus < 0 || broken[p.rule] {
			return false
		}
	}
	return true
}

// each calls visit with every valid way to put all the pods on the nodes and on up to so many new ones.
func (c tiny) each(nodes []tinyNode, purchases int, at []int, visit func(nodes []tinyNode, at []int)) {
	if len(at) == len(c.pods) {
		if c.valid(nodes, at) {
			visit(nodes, at)
		}
		return
	}
	p := c.pods[len(at)]
	for n, node := range nodes {
		for i, other := range at {
			if other == n {
				node.cpus -= c.pods[i].cpus
			}
		}
		if node.cpus >= p.cpus {
			c.each(nodes, purchases, append(at, n), visit)
		}
	}
	for i := 0; purchases > 0 && i < len(c.templates); i++ {
		c.each(append(nodes, c.templates[i]), purchases-1, append(at, len(nodes)), visit)
	}
}

func tinyCost(nodes []tinyNode) (sum float64) {
	for _, n := range nodes {
		sum += float64(n.price)
	}
	return sum
}

func (c tiny) fleet() (f fleetCase) {
	build := func(name string, n tinyNode) nodeBuilder {
		b := node(name, int64(n.cpus)).has(gpu, int64(n.gpus)).label(zone, strconv.Itoa(n.zone))
		b.Annotations = map[string]string{priceKey: strconv.Itoa(n.price)}
		return b
	}
	var all fixtures
	for i, n := range c.nodes {
		all = append(all, build(fmt.Sprint("n", i), n))
	}
	for i, n := range c.templates {
		f.options.Catalog = append(f.options.Catalog, flowsched.NodeTemplate{Node: build(fmt.Sprint("t", i), n).Node, Price: float64(n.price)})
	}
	for i, p := range c.pods {
		b := pod(fmt.Sprintf("app%d-%d", p.app, i), int64(p.cpus)).asks(gpu, int64(p.gpus))
		b.OwnerReferences = ownedBy("ReplicaSet")
		switch p.rule {
		case inZoneZero:
			b.selects(zone, "0")
		case apartByHost:
			b.apart(b.Labels["app"], host)
		case spreadByZone:
			b.spreads(zone, v1.DoNotSchedule)
		case spreadByHost:
			b.spreads(host, v1.DoNotSchedule)
		}
		if p.home >= 0 {
			b.on(fmt.Sprint("n", p.home))
		}
		all = append(all, b)
	}
	f.Snapshot, f.drained = snapshotOf(all...), []string{fmt.Sprint("n", len(c.nodes)-1)}
	return f
}

func TestTinyPurchasesAreTheCheapest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawTiny(t, rapid.IntRange(0, 2).Draw(t, "nodes"), 3, 0, rapid.IntRange(1, 5).Draw(t, "pods"), spreadByHost)
		least := math.Inf(1)
		c.each(c.nodes, len(c.pods), nil, func(nodes []tinyNode, _ []int) { least = min(least, tinyCost(nodes)) })
		answer := c.fleet().answer(t, "provision")
		if !math.IsInf(least, 1) && (len(answer.Pending) > 0 || answer.CostAfter != least || answer.CostBefore+answer.LowerBound > least+1e-9) {
			t.Fatalf("%+v can cost %v, but got %+v", c, least, answer)
		}
	})
}

func TestTinyDrainsFindAnyWayThereIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, possible := drawTiny(t, 3, 0, 6, 0, apartByHost), false
		c.each(c.nodes[:2], 0, nil, func(_ []tinyNode, at []int) {
			possible = possible || c.moves(at, 2) == 0
		})
		want(t, "whether the node can go", possible, len(c.fleet().answer(t, "drain").Pending) == 0)
	})
}

// moves counts the running pods that are not at home, but for those of one node.
func (c tiny) moves(at []int, except int) (count int) {
	for i, p := range c.pods {
		if p.home >= 0 && p.home != except && at[i] != p.home {
			count++
		}
	}
	return count
}

func TestTinyConsolidationsLeaveNoSetOfNodesToReplace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawTiny(t, 3, 2, 4, 0, apartByHost)
		// The best single change: some nodes go, and their pods move to the others or to new ones.
		least := tinyCost(c.nodes)
		c.each(c.nodes, len(c.pods), nil, func(nodes []tinyNode, at []int) {
			cost := tinyCost(nodes)
			for n, node := range c.nodes {
				if !slices.Contains(at, n) {
					cost -= float64(node.price)
				}
			}
			for i, p := range c.pods {
				if at[i] != p.home && slices.Contains(at, p.home) {
					return
				}
			}
			least = min(least, cost)
		})
		if answer := c.fleet().answer(t, "consolidate"); answer.CostAfter > least {
			t.Fatalf("%+v can cost %v, but got %+v", c, least, answer)
		}
	})
}

func TestTinyDefragmentationsTakeTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, fewest := drawTiny(t, 3, 0, 6, 1, apartByHost), math.MaxInt
		c.pods[len(c.pods)-1].cpus += rapid.IntRange(0, 3).Draw(t, "more")
		c.each(c.nodes, 0, nil, func(_ []tinyNode, at []int) { fewest = min(fewest, c.moves(at, -1)) })
		answer := c.fleet().answer(t, "defragment")
		if fewest < math.MaxInt && (len(answer.Pending) > 0 || answer.Moves != fewest) {
			t.Fatalf("%+v takes %d moves, but got %+v", c, fewest, answer)
		}
	})
}
