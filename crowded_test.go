package flowsched_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

// crowded returns a cluster with too many pods, nearly all different. It is large enough
// for the sieves and shortlists that the clusters of testkit never reach.
func crowded(random *rand.Rand) (list fixtures) {
	name := func(prefix string, i int) string { return fmt.Sprint(prefix, "-", i) }
	nodes, apps := 40+random.IntN(40), 1+random.IntN(8)
	list = append(list, localClass())
	for i := range nodes {
		list = append(list, node(name("n", i), 2+random.Int64N(6)).has(v1.ResourceMemory, 500+random.Int64N(500)).label(zone, name("z", min(i/18, 2))))
		if random.IntN(3) == 0 {
			list = append(list, localVolume(name("disk", i), name("n", i), 1+random.Int64N(2)))
		}
	}
	kinds := make([]int, apps)
	for app := range kinds {
		kinds[app] = random.IntN(10)
	}
	for i := range 3 * nodes {
		index := random.IntN(apps)
		app, other := name("app", index), name("app", (index+1)%apps)
		p := pod(name(app, i), 1+random.Int64N(3)).asks(v1.ResourceMemory, 1+random.Int64N(400)).created(i).priority(random.Int32N(3))
		if random.IntN(8) == 0 {
			list = append(list, p.on(name("n", random.IntN(nodes))))
			continue
		}
		switch kinds[index] {
		case 0:
			p.apart(app, host)
		case 1:
			p.port(80)
		case 2:
			p.near(other, host)
		case 3:
			p.near(other, zone).apart(app, host)
		case 4:
			p.spreads(zone, v1.DoNotSchedule)
		case 5:
			p.selects(zone, name("z", index%3))
		case 6:
			list = append(list, claiming(p, 1+random.Int64N(2)))
			continue
		}
		list = append(list, p)
	}
	return list
}

func TestCrowdedClustersKeepThePromises(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		checkedPlan(t, snapshotOf(crowded(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)))), drawConfig(t))
	})
}
