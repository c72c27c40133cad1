package flowsched_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/marks"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/testkit"
)

func gpus(n int) v1.ResourceList {
	return v1.ResourceList{gpu: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

func gpusIn(list v1.ResourceList) int { return int(list.Name(gpu, resource.DecimalSI).Value()) }

// drawTeams draws nodes of 8 GPUs that the first queues have filled, and pods that wait in all.
// If they are uniform, each pod takes one GPU.
func drawTeams(t *rapid.T, uniform bool) *flowsched.Snapshot {
	number := func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "") }
	var list fixtures
	free := slices.Repeat([]int{8}, number(1, 4))
	for n := range free {
		list = append(list, node(fmt.Sprint(n), 64).has(gpu, 8))
	}
	pool := &gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: "pool"}}
	if number(0, 1) == 1 { // which may be what is short, rather than the nodes
		pool.Cap = gpus(number(4*len(free), 8*len(free)))
	}
	list = append(list, raw{pool})
	used := 0
	for i := range number(2, 4) {
		q := &gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("q", i)}, Parent: "pool", Weight: new(float64(number(1, 3)))}
		if number(0, 2) == 2 {
			q.Guarantee = gpus(number(0, len(free)))
		}
		list = append(list, raw{q})
		for j := range number(0, 6) {
			name, size, pods, running := fmt.Sprint(q.Name, "j", j), 1, number(1, 8), number(0, 2) > 0
			ganged := !uniform && pods < 5 && number(0, 2) == 2
			if !uniform {
				size = 1 << number(0, 3)
			}
			if ganged {
				list = append(list, group(name, pods, j))
				room := 0
				for _, left := range free {
					room += left / size
				}
				running = running && room >= pods && (pool.Cap == nil || used+pods*size <= gpusIn(pool.Cap))
			}
			for k := range pods {
				p := pod(fmt.Sprint(name, "-", k), int64(size)).asks(gpu, int64(size)).label(gang.QueueLabel, q.Name).created(j)
				if ganged {
					p.gang(name)
				}
				if n := slices.IndexFunc(free, func(left int) bool { return left >= size }); running && n >= 0 && (pool.Cap == nil || used+size <= gpusIn(pool.Cap)) {
					free[n], used = free[n]-size, used+size
					p.on(fmt.Sprint(n))
				}
				list = append(list, p)
			}
		}
	}
	return (*flowsched.Snapshot)(testkit.Draw(t, rapid.Just((*model.Snapshot)(snapshotOf(list...)))))
}

// dealGPUs is the reference for pods of one GPU. It gives them out one at a time: first up to the
// guarantees, and then to the queue that has the fewest beyond that for its weight.
func dealGPUs(s *flowsched.Snapshot) (dealt, running map[string]int) {
	dealt, running = map[string]int{}, map[string]int{}
	demand, left, queues := map[string]int{}, 8*len(s.Nodes), s.Queues[1:]
	for _, p := range s.Pods {
		demand[p.Labels[gang.QueueLabel]]++
		if p.Spec.NodeName != "" {
			running[p.Labels[gang.QueueLabel]]++
		}
	}
	if s.Queues[0].Cap != nil {
		left = gpusIn(s.Queues[0].Cap)
	}
	level := func(q *gang.Queue) float64 { return (float64(dealt[q.Name]-gpusIn(q.Guarantee)) + 0.5) / *q.Weight }
	for ; left > 0; left-- {
		var next *gang.Queue
		for _, q := range queues {
			if dealt[q.Name] < demand[q.Name] && (next == nil || level(q) < level(next)) {
				next = q
			}
		}
		if next != nil {
			dealt[next.Name]++
		}
	}
	return dealt, running
}

func TestQueuesGetTheirSharesByTheFewestEvictions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot := drawTeams(t, true)
		plan := checkedPlan(t, snapshot, flowsched.Config{Preempt: true})
		dealt, running := dealGPUs(snapshot)
		lost := 0
		for _, q := range plan.Queues[1:] {
			name, use, share := q.Name[len("queue "):], gpusIn(q.Use), gpusIn(q.Share)
			// Shares are rounded up, so that each other queue may keep part of a GPU too many.
			if share < dealt[name]-1 || share > dealt[name]+1 || use < dealt[name]-len(plan.Queues)+2 || use > share {
				t.Fatalf("%s uses %d and has a share of %d, and the reference deals %v", name, use, share, dealt)
			}
			lost += max(running[name]-use, 0)
		}
		want(t, "evictions", lost, len(plan.Evictions))
	})
}

func TestReclaimingKeepsSharesAndThenRests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot, config := drawTeams(t, false), flowsched.Config{Preempt: true}
		plan, s := checkedPlan(t, snapshot, config), loaded(snapshot, config)
		ok(t, s.Assume(plan))
		rests := func() {
			t.Helper()
			second := must(s.Plan(t.Context()))
			for _, e := range second.Evictions {
				if !slices.ContainsFunc(plan.Evictions, func(first flowsched.Eviction) bool { return first.PodRef == e.PodRef }) {
					t.Fatalf("after placing %v and evicting %v, a second plan places %v and evicts %v", plan.Placements, plan.Evictions, second.Placements, second.Evictions)
				}
			}
		}
		rests() // while the victims terminate
		comeBack := rapid.Bool().Draw(t, "the victims are made again")
		for _, e := range plan.Evictions {
			victim := snapshot.Pods[slices.IndexFunc(snapshot.Pods, func(p *v1.Pod) bool { return p.Name == e.Name })]
			q := plan.Queues[slices.IndexFunc(plan.Queues, func(q flowsched.QueueResult) bool { return q.Name == "queue "+victim.Labels[gang.QueueLabel] })]
			if !e.Reclaimed || gpusIn(q.Use) < gpusIn(q.Share) {
				t.Fatalf("%v leaves %s with %d of its share of %d", e, q.Name, gpusIn(q.Use), gpusIn(q.Share))
			}
			ok(t, s.Delete(victim))
			if comeBack {
				ok(t, s.Upsert(podBuilder{victim.DeepCopy()}.created(100).on("").Pod))
			}
		}
		rests()
	})
}

func TestNamingQueuesThatAreNotThereChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshot, config := drawCluster(t, testkit.All), drawConfig(t)
		before := must(flowsched.Schedule(t.Context(), snapshot, config))
		for _, p := range snapshot.Pods {
			p.Labels[gang.QueueLabel], p.Labels[marks.KueueQueue], p.Labels[marks.KAIQueue] = "a", "b", "c"
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, marks.VolcanoQueue, "d")
		}
		want(t, "plan", before, must(flowsched.Schedule(t.Context(), snapshot, config)))
	})
}

// playJobs offers 16 nodes of 8 GPUs small jobs that would use 70% of them, and every 4 hours a
// gang of 8 whole nodes. It returns the mean waits in minutes, and how many gangs never start.
func playJobs(t *testing.T, policy v1.RestartPolicy, seed uint64) (gangWait, smallWait float64, starved int) {
	const nodes, gangs, every, meanMinutes = 16, 8, 240, 30
	s, random := loaded(snapshotOf(times(nodes, "n", func(name string) nodeBuilder { return node(name, 64).has(gpu, 8) })), flowsched.Config{}), rand.New(rand.NewPCG(seed, 1))
	waiting, ending, small := map[string]podBuilder{}, map[int][]*v1.Pod{}, 0
	submit := func(p podBuilder, minute int) {
		p.Spec.RestartPolicy, waiting[p.Name] = policy, p.created(minute)
		ok(t, s.Upsert(p.Pod))
	}
	for minute, next := 0, 0.0; minute < (gangs+1)*every; minute++ {
		for _, p := range ending[minute] {
			ok(t, s.Delete(p))
		}
		for ; next < float64(minute+1); next += random.ExpFloat64() * meanMinutes * 1.5 / (0.7 * 8 * nodes) {
			small++
			submit(pod(fmt.Sprint("small-", small), 1).asks(gpu, 1+random.Int64N(2)), minute)
		}
		if name := fmt.Sprint("gang", minute); minute%every == every/2 && minute < gangs*every {
			ok(t, s.Upsert(group(name, 8, minute).Group))
			for i := range 8 {
				submit(pod(fmt.Sprint(name, "-", i), 1).asks(gpu, 8).gang(name), minute)
			}
		}
		plan := must(s.Plan(t.Context()))
		ok(t, s.Assume(plan))
		for _, p := range plan.Placements {
			end := minute + 1 + int(random.ExpFloat64()*meanMinutes)
			if p.Gang != "" {
				end = minute + meanMinutes
			}
			ending[end] = append(ending[end], waiting[p.Name].Pod)
			delete(waiting, p.Name)
		}
		starved = 0
		for _, g := range plan.Gangs {
			starved += min(g.Pending, 1)
		}
		gangWait, smallWait = gangWait+float64(starved), smallWait+float64(len(waiting)-8*starved)
	}
	return gangWait / gangs, smallWait / float64(small), starved
}

func TestLargeGangsAreNotStarved(t *testing.T) {
	const seeds = 6 // one run's waits vary by half with the breaking of a tie
	unreserved, _, _ := playJobs(t, v1.RestartPolicyAlways, 1)
	gangWait, smallWait, starved := 0.0, 0.0, 0
	for seed := range uint64(seeds) {
		gangs, small, left := playJobs(t, v1.RestartPolicyNever, seed+1)
		gangWait, smallWait, starved = gangWait+gangs/seeds, smallWait+small/seeds, starved+left
	}
	t.Logf("gangs wait %.1f minutes, or %.1f where nothing is reserved, and small jobs %.1f", gangWait, unreserved, smallWait)
	if starved > 0 || gangWait > 75 || unreserved < 10*gangWait || smallWait > 10 {
		t.Errorf("the waits are too long, and %d gangs never start", starved)
	}
}

func TestVerifyChecksQueuesAndReservations(t *testing.T) {
	member := func(name, queue string, created int) podBuilder {
		return pod(name, 0).asks(gpu, 2).label(gang.QueueLabel, queue).created(created)
	}
	queue := func(name string, q gang.Queue) fixture {
		q.Name = name
		return raw{&q}
	}
	snapshot := snapshotOf(
		node("n", 8).has(gpu, 16), queue("lab", gang.Queue{Cap: gpus(6)}), queue("closed", gang.Queue{Closed: true}),
		queue("a", gang.Queue{Parent: "lab"}), queue("b", gang.Queue{Parent: "lab", Guarantee: gpus(4), LendLimit: gpus(2), BorrowLimit: gpus(0)}),
		member("running", "a", 0).on("n"), member("a1", "a", 1), member("a2", "a", 2), member("b1", "b", 1), member("b2", "b", 2), member("b3", "b", 3),
		member("shut", "closed", 0), member("lost", "missing", 0),
		member("brief", "a", 3).edit(func(p *v1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(60)) }),
	)
	ref := func(name string) flowsched.PodRef { return flowsched.PodRef{Name: name} }
	for _, c := range []struct{ placed, evicted, reservedFor, want string }{
		{placed: "a1 b1"},
		{placed: "a1 a2", want: "OverQuota"}, // b does not lend 2 of the 6
		{placed: "a1 a2", evicted: "running"},
		{placed: "b1 b2 b3", evicted: "running", want: "OverQuota"},
		{placed: "shut lost", want: "Queue Queue"},
		{placed: "a2", reservedFor: "a1", want: "Reserved"},
		{placed: "a1", reservedFor: "a2"},
		{placed: "brief", reservedFor: "a1"},
		{reservedFor: "running", want: "UnknownPod"},
	} {
		plan := &flowsched.Plan{}
		for name := range strings.FieldsSeq(c.placed) {
			plan.Placements = append(plan.Placements, flowsched.Placement{PodRef: ref(name), Node: "n"})
		}
		if c.evicted != "" {
			plan.Evictions = []flowsched.Eviction{{PodRef: ref(c.evicted)}}
		}
		if c.reservedFor != "" {
			plan.Reservations = []flowsched.ReservedRoom{{For: ref(c.reservedFor), Nodes: []string{"n"}, BackfillSeconds: 60}}
		}
		var rules []string
		if e, failed := errors.AsType[*flowsched.VerifyError](flowsched.Verify(snapshot, plan)); failed {
			for _, v := range e.Violations {
				rules = append(rules, v.Rule)
			}
		}
		want(t, fmt.Sprint(c), c.want, strings.Join(rules, " "))
	}
}

func TestAFirstMemberThatItsGangStartsWithoutHasItsOwnTurn(t *testing.T) {
	queued := func(p podBuilder) podBuilder { return p.label(gang.QueueLabel, "q") }
	for name, members := range map[string]fixtures{
		"alone":     {group("g", 2, 0), queued(pod("large-0", 3).gang("g")), replicas(2, "small", 1, in("g"), queued, later)},
		"in a part": {partitioned(2, 1, 1), queued(inParts(1)(pod("large-0", 3))), replicas(2, "small", 1, inParts(1), queued, later)},
	} {
		// The gang must evict for its quota, and that makes room for all of it.
		limit := raw{&gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Cap: v1.ResourceList{v1.ResourceCPU: resource.MustParse("5")}}}
		cluster := fixtures{node("a", 6), limit, queued(pod("low", 4).priority(-1).on("a")), members}
		want(t, name, counts{"large": 1, "small": 2}, byApp(planInAnyOrder(t, flowsched.Config{Preempt: true}, cluster)))
	}
}
