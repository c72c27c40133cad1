package flowsched_test

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

func inAnyGang(pod *v1.Pod) bool {
	_, ok := gang.KeyOf(pod)
	return ok
}

// everyAssignment calls visit with each way to give each pod a node, or -1 for none.
func everyAssignment(pods, nodes int, visit func(on []int)) {
	on := slices.Repeat([]int{-1}, pods)
	for {
		visit(on)
		i := 0
		for ; i < pods && on[i] == nodes-1; i++ {
			on[i] = -1
		}
		if i == pods {
			return
		}
		on[i]++
	}
}

// oneSize is a cluster of one-CPU pods, which are in queue order.
type oneSize struct {
	cpus, used         []int64 // by node
	allowed, preferred [][]int // nodes by pod
}

// merit scores an assignment as the Optimal promise does: lower is better, entry by
// entry. Sizes are powers of two, so that shares of them are exact.
func (c oneSize) merit(on []int, policy flowsched.Policy) (merit []int64, valid bool) {
	var waiting, missed, load int64
	var late []int64
	used := slices.Clone(c.used)
	for pod, node := range on {
		if node < 0 {
			waiting, late = waiting+1, append(late, 1)
			continue
		}
		used[node]++
		if used[node] > c.cpus[node] || !slices.Contains(c.allowed[pod], node) {
			return nil, false
		}
		late = append(late, 0)
		if c.preferred[pod] != nil && !slices.Contains(c.preferred[pod], node) {
			missed++
		}
		switch policy {
		case flowsched.LookAhead: // whose own cost is not promised to be the least
		case flowsched.Spread: // the node's load once the pod is there
			load += used[node]*64/c.cpus[node] + used[node]*64/16
		case flowsched.Pack: // less its load before the plan
			load -= c.used[node]*64/c.cpus[node] + c.used[node]*64/16
		}
	}
	return slices.Concat([]int64{waiting}, late, []int64{missed, load}), true
}

func TestOneSizeIsOptimal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c oneSize
		var cluster fixtures
		nodes, pods := rapid.IntRange(1, 4).Draw(t, "nodes"), rapid.IntRange(1, 6).Draw(t, "pods")
		for i := range nodes {
			cpus := rapid.SampledFrom([]int64{1, 2, 4}).Draw(t, "cpus")
			used := rapid.Int64Range(0, cpus-1).Draw(t, "used")
			c.cpus, c.used = append(c.cpus, cpus), append(c.used, used)
			cluster = append(cluster, node(fmt.Sprint(i), cpus).has(v1.ResourcePods, 16), replicas(int(used), fmt.Sprint("old", i), 1, runningOn(fmt.Sprint(i))))
		}
		subset := func(label string) (set []int, names []string) {
			set = rapid.SliceOfNDistinct(rapid.IntRange(0, nodes-1), 1, nodes, rapid.ID).Draw(t, label)
			for _, i := range set {
				names = append(names, fmt.Sprint(i))
			}
			return set, names
		}
		urgent := rapid.IntRange(0, pods).Draw(t, "urgent")
		for i := range pods {
			allowed, names := subset("allowed")
			p := pod(fmt.Sprint(i), 1).created(i).requires(host, names...)
			var preferred []int
			if rapid.Bool().Draw(t, "prefers") {
				preferred, names = subset("preferred")
				p.prefers(10, host, names...)
			}
			if i < urgent {
				p.priority(1)
			}
			c.allowed, c.preferred, cluster = append(c.allowed, allowed), append(c.preferred, preferred), append(cluster, p)
		}
		config := drawConfig(t)
		config.Preempt = false

		var best []int64
		everyAssignment(pods, nodes, func(on []int) {
			if merit, valid := c.merit(on, config.Policy); valid && (best == nil || slices.Compare(merit, best) < 0) {
				best = merit
			}
		})
		on := slices.Repeat([]int{-1}, pods)
		for _, p := range checkedPlan(t, snapshotOf(cluster), config).Placements {
			on[p.Name[0]-'0'] = int(p.Node[0] - '0')
		}
		got, _ := c.merit(on, config.Policy)
		want(t, "pods waiting, which, preferences missed and load", best, got)
	})
}

// bindable reports whether the verifier accepts the placements in some order.
func bindable(snapshot *flowsched.Snapshot, placements []flowsched.Placement, from int) bool {
	if from == len(placements) {
		return flowsched.Verify(snapshot, &flowsched.Plan{Placements: placements}) == nil
	}
	for i := from; i < len(placements); i++ {
		placements[from], placements[i] = placements[i], placements[from]
		ok := bindable(snapshot, placements, from+1)
		placements[from], placements[i] = placements[i], placements[from]
		if ok {
			return true
		}
	}
	return false
}

func TestTheFirstGangStartsWheneverItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, members := rapid.IntRange(2, 3).Draw(t, "nodes"), rapid.IntRange(2, 4).Draw(t, "members")
		g := group("g", rapid.IntRange(members-1, members).Draw(t, "minimum"), 0)
		if rapid.IntRange(0, 3).Draw(t, "topology") == 0 {
			g.edit(requireRack)
		}
		cluster, room, sizes := fixtures{g}, []int64{}, []int64{}
		for i := range nodes {
			room = append(room, rapid.Int64Range(2, 7).Draw(t, "cpus"))
			cluster = append(cluster, node(fmt.Sprint(i), room[i]).label(rack, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "rack")))
		}
		apps, keys := rapid.SampledFrom([]string{"x", "y"}), rapid.SampledFrom([]string{host, rack})
		for i := range members {
			sizes = append(sizes, rapid.Int64Range(1, 4).Draw(t, "size"))
			p := pod(fmt.Sprint("m", i), sizes[i]).gang("g").label("app", apps.Draw(t, "app"))
			switch rapid.IntRange(0, 7).Draw(t, "rule") {
			case 1:
				p.near(apps.Draw(t, "near"), keys.Draw(t, "key"))
			case 2:
				p.apart(apps.Draw(t, "apart"), keys.Draw(t, "key"))
			case 3:
				p.spreads(keys.Draw(t, "key"), v1.DoNotSchedule)
			case 4:
				p.selects(rack, "a")
			}
			cluster = append(cluster, p)
		}
		alone, possible := snapshotOf(cluster), false
		everyAssignment(members, nodes, func(on []int) {
			var placements []flowsched.Placement
			left := slices.Clone(room)
			for i, node := range on {
				if node >= 0 {
					left[node] -= sizes[i]
					placements = append(placements, flowsched.Placement{PodRef: flowsched.PodRef{Name: fmt.Sprint("m", i)}, Node: fmt.Sprint(node)})
				}
			}
			possible = possible || len(placements) == g.Minimum && slices.Min(left) >= 0 && bindable(alone, placements, 0)
		})
		rivals := fixtures{group("rival", 2, 50), replicas(2, "rival", 2, in("rival"), later), replicas(2, "single", 1, later)}
		config := drawConfig(t)
		want(t, "started", possible, checkedPlan(t, snapshotOf(cluster, rivals), config).Gangs[0].Placed > 0)
	})
}

// Each batch is made from a full cluster, so it fits whole, and often in only one way.
func TestATinyBatchThatFitsIsPlacedWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var cluster fixtures
		for n := range rapid.IntRange(2, 3).Draw(t, "nodes") {
			var cpu, memory int64
			for app := range 3 {
				c, m := rapid.Int64Range(1, 9).Draw(t, "cpu"), rapid.Int64Range(1, 9).Draw(t, "memory")
				p := pod(fmt.Sprintf("app%d-%d", app, n), c).asks(v1.ResourceMemory, m)
				if app == 0 {
					p = p.apart("app0", host)
				}
				cluster, cpu, memory = append(cluster, p), cpu+c, memory+m
			}
			cluster = append(cluster, node(fmt.Sprint("n", n), cpu).has(v1.ResourceMemory, memory))
		}
		want(t, "pending", 0, len(must(flowsched.Schedule(t.Context(), snapshotOf(cluster), flowsched.Config{})).Pending))
	})
}
