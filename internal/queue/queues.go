package queue

import (
	"maps"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue/share"
	"github.com/flowsched/flowsched/labels"
)

// Options are what the caller says of a plan.
type Options struct {
	Preempt bool
	Now     time.Time // zero if it is not known
	// Idle are pods that an earlier try at this plan found no room for. They take up no part of a
	// share or a limit.
	Idle map[*cluster.Pod]bool
}

// Queues is the queues of a cluster as one plan finds them: who is in which, what they use and
// want, and their shares. It is immutable, and does not read the state again.
type Queues struct {
	*tree
	Options
	resources []v1.ResourceName
	width     int // the number of columns
	capacity  []int64
	members   map[*cluster.Ticket]*member
	requests  map[requestKey]*request
	fits      map[*cluster.Shape]bool // some node, were that empty

	// These accounts have what the bound pods use: none of them, those that will not end, and all.
	empty, lasting, start *Account
	terminating           bool  // some bound pod is
	lowest, lowestOutside int32 // priority of a bound pod, and of one that is in no queue
}

// survey is the work of making Queues.
type survey struct {
	*Queues
	state   *cluster.State
	plain   *Order        // as if there were no queues
	holds   []*model.Hold // by rank in that
	units   []*unit       // in that order
	wanted  []map[int][]int64
	charged map[sharers]bool
	whole   map[gang.Key]bool
}

func newSurvey(state *cluster.State, plain *Order, options Options) *survey {
	var objects []*gang.Queue
	for _, obj := range state.Objects.In(model.ListOf(&gang.Queue{})) {
		objects = append(objects, obj.(*gang.Queue))
	}
	s := &survey{
		Queues: &Queues{tree: newTree(objects), Options: options, members: map[*cluster.Ticket]*member{}, requests: map[requestKey]*request{}},
		state:  state, plain: plain, charged: map[sharers]bool{}, whole: map[gang.Key]bool{}, holds: make([]*model.Hold, len(plain.Pods)),
	}
	s.enrol()
	s.measure()
	free := s.measureNodes()
	s.setLimits(s.capacity)
	s.countRunning(free)
	s.holdPods()
	s.formUnits()
	s.countWaiting()
	s.divide(free)
	return s
}

// enrol finds the queue of each ticket, and notes the shapes that are in any.
func (s *survey) enrol() {
	lookup := s.state.GangLookup()
	enrol := func(ticket *cluster.Ticket, shape *cluster.Shape, pending *cluster.Pod) {
		m := s.members[ticket]
		if m == nil {
			m = s.memberOf(s.state, lookup, ticket)
			s.members[ticket] = m
			if m.counted != nil && len(ticket.Sample.Spec.ResourceClaims) > 0 {
				s.charge(m, ticket, pending)
			}
		}
		if key := m.keyOf(shape); m.counted != nil && shape != nil && s.requests[key] == nil {
			s.requests[key] = &request{takes: append(slices.Clip(shape.Takes), m.charges...)}
		}
	}
	for lot := range s.state.Lots() {
		enrol(lot.Ticket, lot.Shape, nil)
	}
	for _, pod := range s.plain.Pods {
		enrol(pod.Ticket, pod.Shape, pod)
	}
}

// of returns a pod's place in the tree and, if it counts towards a queue, what it takes.
func (q *Queues) of(pod *cluster.Pod) (*member, *request) {
	m := q.members[pod.Ticket]
	if m.counted == nil {
		return m, nil
	}
	return m, q.requests[m.keyOf(pod.Shape)]
}

func (q *Queues) leafOf(pod *cluster.Pod) *node { return q.members[pod.Ticket].leaf }

// measureNodes notes the capacity, and returns what is free on the nodes that take pods.
func (s *survey) measureNodes() (free []int64) {
	table, closed := s.state.Table(), func(taint v1.Taint) bool {
		return taint.Key == v1.TaintNodeNotReady || taint.Key == v1.TaintNodeUnreachable
	}
	open := table.Remember("open to queues", func() labels.Bitset {
		nodes := labels.NewBitset(len(table.Nodes))
		for n, node := range table.Nodes {
			if !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, closed) {
				nodes.Add(n)
			}
		}
		return nodes
	})
	s.capacity, free = make([]int64, len(s.resources)), make([]int64, len(s.resources))
	for r, name := range s.resources {
		stock, spare, known := s.state.Stock(name, open)
		if !known { // so only limits make it scarce
			s.capacity[r], free[r] = maxSum, maxSum
			continue
		}
		s.capacity[r], free[r] = stock, spare
		left, supplied := s.state.Free(name), s.state.Supplied(name)
		for n, amount := range table.Capacity(name) {
			s.capacity[r] = addCapped(s.capacity[r], amount)
			if open.Has(n) && (amount > 0 || !supplied) {
				free[r] = max(addCapped(free[r], left.On(int32(n))), -maxSum)
			}
		}
	}
	return free
}

// countRunning opens the accounts, and adds to room what the pods of the leaves take.
func (s *survey) countRunning(room []int64) {
	s.empty, s.wanted, s.lowestOutside = s.newAccount(), make([]map[int][]int64, len(s.nodes)), math.MaxInt32
	s.lasting, s.start, s.lowest = s.empty.Fork(), s.empty.Fork(), s.state.LowestPriority()
	for _, n := range s.nodes {
		n.lowest = math.MaxInt32
	}
	lookup, amounts := s.state.GangLookup(), make([]int64, s.width)
	for lot, pods := range s.state.Lots() {
		m, priority := s.members[lot.Ticket], lot.Priority
		if lot.InGang {
			priority = gang.Priority(lot.Sample, lookup)
		}
		if m.leaf == nil {
			s.lowestOutside = min(s.lowestOutside, priority)
		} else {
			m.leaf.lowest = min(m.leaf.lowest, priority)
		}
		s.terminating = s.terminating || lot.Terminating
		if m.counted == nil {
			continue
		}
		req := s.requests[m.keyOf(lot.Shape)]
		for c, amount := range req.amounts {
			amounts[c] = min(amount, maxSum/int64(pods)) * int64(pods)
		}
		s.start.add(m, amounts, 1, lot.Terminating)
		if !lot.Ends && !lot.Terminating {
			s.lasting.add(m, amounts, 1, false)
		}
		if m.leaf != nil {
			addAll(room, amounts)
		}
		if m.leaf != nil && !lot.Terminating {
			s.want(m.leaf, req.kind, amounts)
		}
	}
	// A pod for which the caller keeps a node is about to run, mostly once its victims have gone.
	for _, pod := range s.plain.Pods {
		if !pod.Held || !pod.Nominated {
			continue
		}
		if m, req := s.of(pod); m.leaf != nil {
			s.start.add(m, req.amounts, 1, false)
			s.want(m.leaf, req.kind, req.amounts)
		}
	}
}

// addAll adds the first of some amounts to a total.
func addAll(total, amounts []int64) {
	for r := range total {
		total[r] = addCapped(total[r], amounts[r])
	}
}

func (s *survey) want(leaf *node, kind int, amounts []int64) {
	if s.wanted[leaf.id] == nil {
		s.wanted[leaf.id] = map[int][]int64{}
	}
	if s.wanted[leaf.id][kind] == nil {
		s.wanted[leaf.id][kind] = make([]int64, len(s.resources))
	}
	addAll(s.wanted[leaf.id][kind], amounts)
}

// holdPods finds the pending pods that their queues will not take.
func (s *survey) holdPods() {
	type key struct {
		*member
		*cluster.Shape
	}
	known := map[key]*model.Hold{}
	for rank, pod := range s.plain.Pods {
		m := s.members[pod.Ticket]
		if m.leaf == nil || m.hold != nil || pod.Shape == nil {
			s.holds[rank] = m.hold
			continue
		}
		hold, seen := known[key{m, pod.Shape}]
		if !seen {
			hold = s.refusesShape(m, pod.Shape)
			known[key{m, pod.Shape}] = hold
		}
		s.holds[rank] = hold
	}
}

func (s *survey) refusesShape(m *member, shape *cluster.Shape) *model.Hold {
	for _, r := range shape.Requests {
		if r.Amount > maxRequest {
			return holdFor(model.Unsupported, "%s cannot count a request for so much %s", m.leaf.name, r.Name)
		}
		if m.leaf.Source == gang.Kueue && !m.admitted && r.Amount > 0 {
			if hold := s.refusesResource(m.leaf, r.Name); hold != nil {
				return hold
			}
		}
	}
	return nil
}

// countWaiting adds to the demand the units that could ever start.
func (s *survey) countWaiting() {
	for _, u := range s.units {
		if u.leaf != nil && !u.hopeless {
			for _, rank := range u.ranks {
				_, req := s.of(s.plain.Pods[rank])
				s.want(u.leaf, req.kind, req.amounts)
			}
		}
	}
}

// divide sets the demand and the share of each queue.
func (s *survey) divide(room []int64) {
	width, nodes := len(s.resources), make([]share.Node, len(s.nodes))
	idle := make([][]int64, len(s.nodes)) // what a subtree keeps and does not want
	for _, n := range slices.Backward(s.nodes) {
		sn := &nodes[n.id]
		n.demand, idle[n.id] = make([]int64, width), make([]int64, width)
		for _, kind := range slices.Sorted(maps.Keys(s.wanted[n.id])) {
			sn.Demand = append(sn.Demand, share.Bundle{Kind: kind, Amounts: floats(s.wanted[n.id][kind])})
			addAll(n.demand, s.wanted[n.id][kind])
		}
		for _, child := range n.children {
			addAll(n.demand, child.demand)
			addAll(idle[n.id], idle[child.id])
			if len(s.wanted[child.id]) > 0 || len(nodes[child.id].Children) > 0 {
				sn.Children = append(sn.Children, &nodes[child.id])
			}
		}
		// Volcano's priority only says whose turn it is.
		sn.Guarantee, sn.Weight, sn.Ceiling, sn.Inclusive = floats(n.guarantee), make([]float64, width), make([]float64, width), n.Source == gang.Volcano
		if n.Source != gang.Volcano {
			sn.Priority = n.Priority
		}
		for r, name := range s.resources {
			most := n.limit[r]
			if n.parent == nil {
				most = min(most, room[r])
			}
			sn.Weight[r], sn.Ceiling[r], idle[n.id][r] = n.weight(name), float64(max(most-idle[n.id][r], 0)), max(idle[n.id][r], n.kept[r]-n.demand[r])
			if n.pools() && n.isTop() {
				idle[n.id][r] = 0
			}
			if isDevice(name) { // a guarantee of CPU brings no GPUs with it
				sn.Guarantee[r] = max(sn.Guarantee[r], 0)
			}
		}
	}
	share.Divide(&nodes[0], floats(s.capacity))
	for _, n := range s.nodes {
		n.share, n.scarce = make([]int64, width), make([]bool, width)
		copy(n.scarce, nodes[n.id].Scarce)
		for r, amount := range nodes[n.id].Share {
			n.share[r] = min(roundUp(amount), n.demand[r])
		}
		if len(n.children) == 0 && s.start.isAbove(n) {
			s.start.above = append(s.start.above, n)
		}
	}
}

func floats(amounts []int64) []float64 {
	converted := make([]float64, len(amounts))
	for i, amount := range amounts {
		converted[i] = float64(amount)
	}
	return converted
}

// Shares are worked out in floats. One that is within so small a part of a whole number is that
// number, and a comparison with a share allows as much.
const slackBits = 36

// roundUp makes a share whole. Three queues that split 8 GPUs may each take 3, and none is pushed
// below 3, so no tie needs breaking.
func roundUp(amount float64) int64 {
	if whole := math.Round(amount); math.Abs(amount-whole) <= max(amount, 1)/(1<<slackBits) {
		return int64(whole)
	}
	return int64(math.Ceil(amount))
}
