package problem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// gangPull is the weight of a gang's wish for one domain. It outweighs the members'
// other preferences.
const gangPull = 16 * missedCost

type member struct {
	gang *Gang
	task string
}

// findGangs resolves the gangs of the pending pods, and holds the members of those
// that cannot start whatever room there is.
func (c *compiler) findGangs() {
	if c.NoGangs {
		return
	}
	var gangs [][]int32 // the ranks of each one's pending pods
	index, at := map[gang.Key]int{}, -1
	for rank := range c.Pods {
		key := c.Pods[rank].Gang
		if key == nil {
			continue
		}
		if at < 0 || *key != *c.Pods[gangs[at][0]].Gang {
			var known bool
			if at, known = index[*key]; !known {
				at, index[*key], gangs = len(gangs), len(gangs), append(gangs, nil)
			}
		}
		gangs[at] = append(gangs[at], int32(rank))
	}
	if len(gangs) > 0 {
		c.members = make([]member, len(c.Pods))
	}
	for _, ranks := range gangs {
		if c.ctx.Err() != nil {
			return
		}
		resolved, err := c.state.Gang(*c.Pods[ranks[0]].Gang)
		switch {
		case errors.Is(err, gang.ErrWaiting):
			c.holdAll(ranks, &Hold{model.WaitingForGang, err.Error()})
		case err != nil:
			c.holdAll(ranks, &Hold{model.Invalid, err.Error()})
		case resolved != nil:
			c.addGang(resolved, ranks)
		}
	}
	slices.SortFunc(c.Gangs, func(a, b *Gang) int { return cmp.Or(cmp.Compare(a.Turn, b.Turn), compareGangs(a, b)) })
}

// compareGangs is gang order, but that a gang left half bound is completed first.
func compareGangs(a, b *Gang) int {
	if a.Priority == b.Priority && a.halfBound() != b.halfBound() {
		if a.halfBound() {
			return -1
		}
		return 1
	}
	return gang.Compare(a.Gang, b.Gang)
}

func (g *Gang) halfBound() bool { return g.Counted > 0 && g.Need > 0 }

func (c *compiler) holdAll(ranks []int32, hold *Hold) {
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
	if len(g.Members) < g.Need || slices.ContainsFunc(slices.Collect(maps.Values(short)), func(n int) bool { return n > 0 }) {
		message := fmt.Sprintf("%v: too few members can be placed to reach its minimum of %d", g.Key, g.Minimum)
		if held != nil {
			message += fmt.Sprintf("; %v is held: %s", held.Key, held.Hold.Message)
		}
		c.holdAll(ranks, &Hold{model.WaitingForGang, message})
		for _, rank := range ranks {
			c.members[rank] = member{}
		}
		return
	}
	g.Turn = int32(sort.Search(len(c.Pods), func(rank int) bool {
		pod := c.Pods[rank]
		return pod.Priority < g.Priority || pod.Priority == g.Priority && (g.halfBound() || !pod.Object.CreationTimestamp.Time.Before(g.Created))
	}))
	c.Gangs = append(c.Gangs, g)
}

// tieGangs writes each gang's topology as rules and costs, which bind the members
// beyond its minimum too, and as ties, by which a domain is chosen for all at once.
func (c *compiler) tieGangs() {
	for i, g := range c.Gangs {
		for _, key := range g.Required {
			id := c.memberCounter(i, key, true)
			for _, class := range g.Classes {
				c.require(class, Rule{Kind: Near, Counter: id, Cause: model.CauseGangTopology, Founding: []int32{id}})
			}
		}
		for _, key := range g.Preferred {
			id := c.memberCounter(i, key, false)
			for _, class := range g.Classes {
				c.prefer(class, Soft{Counter: id, Weight: gangPull, Attracts: true})
			}
		}
		g.Ties = c.Ties(g.Classes)
		c.reserve(g)
	}
}

// memberCounter counts a gang's members. If its running ones are already in several
// domains of a required key, the fullest is the gang's.
func (c *compiler) memberCounter(index int, key string, required bool) int32 {
	g, t := c.Gangs[index], c.topology(key)
	byDomain := map[int32][]*cluster.Pod{}
	for pod := range c.state.Members(g.Key) {
		if pod.Phase == cluster.Bound {
			if node := c.NodeOf(pod); node >= 0 && t.Domain[node] >= 0 {
				byDomain[t.Domain[node]] = append(byDomain[t.Domain[node]], pod)
			}
		}
	}
	g.Split = g.Split || required && len(byDomain) > 1
	var bound []*cluster.Pod
	for _, domain := range slices.Sorted(maps.Keys(byDomain)) {
		if !required {
			bound = append(bound, byDomain[domain]...)
		} else if len(byDomain[domain]) > len(bound) {
			bound = byDomain[domain]
		}
	}
	id, _ := c.counter("gang"+strconv.Itoa(index), t, scope{}, slices.Values(bound))
	for _, class := range g.Classes {
		c.join(class, id)
	}
	return id
}

// Ties finds where some of the classes must, or would like to, be near others of them.
func (p *Problem) Ties(classes []*Class) (ties []Tie) {
	among := make(map[*Class]bool, len(classes))
	for _, class := range classes {
		among[class] = true
	}
	add := func(class *Class, counter int32, required bool) {
		t := p.Counters[counter].Topology
		i := slices.IndexFunc(ties, func(tie Tie) bool { return tie.Topology == t && tie.Required == required })
		if i >= 0 && len(ties[i].Classes) == len(classes) {
			return
		}
		for _, other := range p.Counters[counter].Adders {
			if !among[other] {
				continue
			}
			if i < 0 {
				i, ties = len(ties), append(ties, Tie{t, required, counter, map[*Class]bool{}})
			}
			ties[i].Classes[class], ties[i].Classes[other] = true, true
		}
	}
	for _, class := range classes {
		for _, r := range class.Rules {
			if r.Kind == Near {
				add(class, r.Counter, true)
			}
		}
		for s := range class.softs() {
			if s.Attracts {
				add(class, s.Counter, false)
			}
		}
	}
	slices.SortStableFunc(ties, func(a, b Tie) int {
		if a.Required != b.Required {
			if a.Required {
				return -1
			}
			return 1
		}
		return cmp.Compare(a.Domains, b.Domains)
	})
	return ties
}

// reserve works out what the gang's minResources ask beyond what its members hold.
func (c *compiler) reserve(g *Gang) {
	if len(g.MinResources) == 0 || g.Need == 0 {
		return
	}
	for _, want := range affinity.Allocatable(&v1.Node{Status: v1.NodeStatus{Allocatable: g.MinResources}}) {
		for pod := range c.state.Members(g.Key) {
			if pod.Phase == cluster.Bound {
				want.Amount = max(0, want.Amount-pod.Shape.Amount(want.Name))
			}
		}
		if want.Amount > 0 {
			g.Reserve = append(g.Reserve, Ask{slices.Index(c.Resources, want.Name), want.Amount})
		}
	}
}
