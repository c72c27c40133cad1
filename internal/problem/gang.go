package problem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/parallel"
	"github.com/flowsched/flowsched/internal/queue"
)

// Gang is a gang with members to place.
type Gang struct {
	*gang.Gang
	Classes []*Class
	Members []int32 // in member order
	// Turn is the rank of the first pod that it comes before in the queue.
	Turn int32
	// Ties are the topologies of which it must or would share a domain: required
	// ones first, and wider before narrower.
	Ties []Tie
	// Split reports that the running members of the gang, or of one of its parts, are in
	// several domains of a required key.
	Split bool
	// Resides reports that some member is bound, if only until it has terminated.
	Resides bool
	// Reserve is what must be free across the cluster before it starts.
	Reserve []Ask

	Parts []*Part // each after its parent
	// QuorumNeed is how many more parts each quorum needs.
	QuorumNeed []int32
}

type member struct {
	gang *Gang
	task string
	part *Part
}

// resolution is what a gang with pending pods needs, or why that cannot be said.
type resolution struct {
	ranks []int32 // of those pods
	gang  *gang.Gang
	err   error
}

// resolveGangs starts to resolve the gangs of the pending pods, on the other cores.
func (c *compiler) resolveGangs() {
	if c.NoGangs {
		return
	}
	var gangs []resolution
	pods, index, at := c.Queue.Pods, map[gang.Key]int{}, -1
	for rank, pod := range pods {
		if pod.Gang == nil {
			continue
		}
		if rank == 0 || pod.Gang != pods[rank-1].Gang {
			var known bool
			at, known = index[*pod.Gang]
			if !known {
				at, index[*pod.Gang], gangs = len(gangs), len(gangs), append(gangs, resolution{})
			}
		}
		gangs[at].ranks = append(gangs[at].ranks, int32(rank))
	}
	if len(gangs) == 0 {
		return
	}
	const gangsPerCore = 8
	c.resolving = parallel.Produce(c.ctx, len(gangs), gangsPerCore, func() func(from, to int) []resolution {
		return func(from, to int) []resolution {
			for i := from; i < to; i++ {
				gangs[i].gang, gangs[i].err = c.state.Gang(*pods[gangs[i].ranks[0]].Gang)
			}
			return gangs[from:to]
		}
	})
}

// findGangs takes those in, and holds the members of the ones that cannot start whatever room there is.
func (c *compiler) findGangs() {
	if c.resolving == nil {
		return
	}
	c.members = make([]member, len(c.Pods))
	lookup := c.state.GangLookup()
	_ = c.resolving.Consume(func(gangs []resolution) error { // only the context can make it fail
		for _, r := range gangs {
			c.warnOfUnknownClass(*c.Pods[r.ranks[0]].Gang, lookup)
			switch err := r.err; {
			case errors.Is(err, gang.ErrWaiting):
				c.holdAll(r.ranks, &model.Hold{Reason: model.WaitingForGang, Message: err.Error()})
			case errors.Is(err, errors.ErrUnsupported):
				c.holdAll(r.ranks, &model.Hold{Reason: model.Unsupported, Message: err.Error()})
			case err != nil:
				c.holdAll(r.ranks, &model.Hold{Reason: model.Invalid, Message: err.Error()})
			case r.gang != nil:
				c.addGang(r.gang, r.ranks)
			}
		}
		return nil
	})
	slices.SortFunc(c.Gangs, func(a, b *Gang) int { return cmp.Or(cmp.Compare(a.Turn, b.Turn), queue.CompareGangs(a.Gang, b.Gang)) })
}

// warnOfUnknownClass does not hold the gang, since Volcano and KAI would not.
func (c *compiler) warnOfUnknownClass(key gang.Key, lookup gang.Lookup) {
	group := lookup.GroupOf(key)
	if group == nil || group.Priority != nil || group.PriorityClassName == "" || strings.HasPrefix(group.PriorityClassName, "system-") {
		return
	}
	if lookup.PriorityClass(group.PriorityClassName) == nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%v: PriorityClass %q is not found, so its members keep their own priorities", key, group.PriorityClassName))
	}
}

func (c *compiler) holdAll(ranks []int32, hold *model.Hold) {
	for _, rank := range ranks {
		if c.Pods[rank].Hold == nil {
			c.Pods[rank].Hold = hold
		}
	}
}

func (c *compiler) addGang(resolved *gang.Gang, ranks []int32) {
	g, rankOf := &Gang{Gang: resolved}, make(map[*v1.Pod]int32, len(ranks))
	var held *Pod
	for _, rank := range ranks {
		if pod := &c.Pods[rank]; pod.Hold == nil {
			rankOf[pod.Object] = rank
		} else if held == nil {
			held = pod
		}
	}
	c.holdStuckParts(resolved, rankOf)
	short := maps.Clone(g.TaskNeed)
	for _, candidate := range g.Candidates {
		if rank, ok := rankOf[candidate.Pod]; ok {
			m := member{gang: g}
			if _, counts := short[candidate.Task]; counts {
				m.task = candidate.Task
				short[m.task]--
			}
			g.Members, c.members[rank] = append(g.Members, rank), m
		}
	}
	c.addParts(g, rankOf)
	if len(g.Members) < g.Need || !g.hasQuorums() || slices.ContainsFunc(slices.Collect(maps.Values(short)), func(n int) bool { return n > 0 }) {
		message := fmt.Sprintf("%v: too few members can be placed to reach its minimum of %d", g.Key, g.Minimum)
		if held != nil {
			message += fmt.Sprintf("; %v is held: %s", held.Key, held.Hold.Message)
		}
		c.holdAll(ranks, &model.Hold{Reason: model.WaitingForGang, Message: message})
		for _, rank := range ranks {
			c.members[rank] = member{}
		}
		return
	}
	g.Turn = c.Queue.Turn(resolved)
	c.Gangs = append(c.Gangs, g)
}

func (c *compiler) boundMembers(key gang.Key) (bound []*cluster.Pod) {
	for _, pod := range c.state.Members(key) {
		if pod.Phase == cluster.Bound {
			bound = append(bound, pod)
		}
	}
	return bound
}

// staying takes out of a list the pods that are on their way out.
func staying(pods []*cluster.Pod) []*cluster.Pod {
	return slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return pod.Terminating })
}

// reserve works out what the gang's minResources ask beyond what its members hold. It
// leaves out what the members that start it are sure to ask for themselves: that is free
// if they fit, and evictions may free it.
func (c *compiler) reserve(g *Gang, bound []*cluster.Pod) {
	if len(g.MinResources) == 0 || g.Need == 0 {
		return
	}
	for _, want := range affinity.Allocatable(&v1.Node{Status: v1.NodeStatus{Allocatable: g.MinResources}}) {
		for _, pod := range bound {
			want.Amount = max(0, want.Amount-pod.Shape.Amount(want.Name))
		}
		if ask := (Ask{slices.Index(c.Resources, want.Name), want.Amount}); ask.Amount > 0 && !g.surelyAsks(ask) {
			g.Reserve = append(g.Reserve, ask)
		}
	}
}

// surelyAsks reports whether any members that meet the gang's minimums ask for that much together.
func (g *Gang) surelyAsks(ask Ask) bool {
	classes := slices.SortedFunc(slices.Values(g.Classes), func(a, b *Class) int { return cmp.Compare(a.Request[ask.Resource], b.Request[ask.Resource]) })
	byTask, free := maps.Clone(g.TaskNeed), g.Need
	for _, need := range byTask {
		free -= need
	}
	for _, class := range classes {
		for range class.Pods {
			switch {
			case byTask[class.Task] > 0:
				byTask[class.Task]--
			case free > 0:
				free--
			default:
				continue
			}
			ask.Amount = max(0, ask.Amount-class.Request[ask.Resource])
		}
	}
	return ask.Amount == 0
}
