package queue

import (
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue/share"
)

// This file turns what queues state into amounts by column. There is a column for each resource
// that a queue's pod requests and, where KAI has queues, another for what firm pods request of it.

const (
	unstated  = share.Unstated
	unlimited = math.MaxInt64
	// maxRequest and maxSum keep sums from overflowing. A larger request, of 256 TiB, is not placed
	// in a queue, and a larger limit is none.
	maxRequest = 1 << 48
	maxSum     = 1 << 60
)

// request is what one pod takes, by column. Pods that take the same share it.
type request struct {
	takes   []affinity.Request
	amounts []int64
	kind    int // equal for those that take the same resources
}

type requestKey struct {
	shape   *cluster.Shape
	firm    bool
	charges string
}

func (m *member) keyOf(shape *cluster.Shape) requestKey {
	return requestKey{shape, m.firm, m.chargesKey}
}

// measure numbers the resources of the requests, and fills those in.
func (q *Queues) measure() {
	column := map[v1.ResourceName]int{}
	for _, req := range q.requests {
		for _, r := range req.takes {
			column[r.Name] = 0
		}
	}
	delete(column, cluster.Bandwidth)
	q.resources = slices.Sorted(maps.Keys(column))
	for r, name := range q.resources {
		column[name] = r
	}
	q.width = len(q.resources)
	if q.sources[gang.KAI] {
		q.width *= 2
	}
	byKind := map[string][]*request{}
	for key, req := range q.requests {
		kind := make([]byte, len(q.resources))
		req.amounts = make([]int64, q.width)
		for _, take := range req.takes {
			if r, counted := column[take.Name]; counted && take.Amount > 0 {
				req.amounts[r], kind[r] = min(req.amounts[r]+min(take.Amount, maxRequest), maxRequest), 1
			}
		}
		if key.firm {
			copy(req.amounts[len(q.resources):], req.amounts)
		}
		byKind[string(kind)] = append(byKind[string(kind)], req)
	}
	for i, kind := range slices.Sorted(maps.Keys(byKind)) {
		for _, req := range byKind[kind] {
			req.kind = i
		}
	}
}

// isDevice reports whether a resource is an extended one, such as a GPU.
func isDevice(name v1.ResourceName) bool { return strings.Contains(string(name), "/") }

// stated returns a list's amounts by resource.
func (q *Queues) stated(list v1.ResourceList) []int64 {
	amounts := slices.Repeat([]int64{unstated}, len(q.resources))
	if len(list) == 0 {
		return amounts
	}
	for _, offer := range affinity.Allocatable(&v1.Node{Status: v1.NodeStatus{Allocatable: list}}) {
		r, counted := slices.BinarySearch(q.resources, offer.Name)
		if _, listed := list[offer.Name]; listed && counted {
			amounts[r] = min(offer.Amount, maxSum)
		}
	}
	return amounts
}

func addCapped(a, b int64) int64 { return min(a+b, maxSum) }

// setLimits works out each queue's guarantee, what it keeps of that, and its limit.
func (q *Queues) setLimits(capacity []int64) {
	for _, n := range slices.Backward(q.nodes) {
		own, caps, borrow, lend := q.stated(n.Guarantee), q.stated(n.Cap), q.stated(n.BorrowLimit), q.stated(n.LendLimit)
		if n.key == volcanoKey("root") { // whose own Volcano overwrites
			own, lend = q.stated(nil), q.stated(nil)
		}
		n.guarantee, n.kept, n.limit = own, make([]int64, q.width), slices.Repeat([]int64{unlimited}, q.width)
		for r, name := range q.resources {
			if own[r] == unstated || n.pools() {
				n.guarantee[r] = n.withChildren(own[r], r)
			}
			guarantee := max(n.guarantee[r], 0)
			limit := func(amount int64, applies bool) {
				if applies && amount < maxSum {
					n.limit[r] = min(n.limit[r], amount)
				}
			}
			limit(caps[r], caps[r] != unstated)
			limit(guarantee+borrow[r], borrow[r] != unstated)
			pool := n.pools() && n.isTop()
			limit(guarantee, pool && (n.guarantee[r] != unstated || n.Source != gang.Kueue && isDevice(name)))
			if lend[r] != unstated && !pool {
				n.kept[r] = min(max(guarantee-lend[r], 0), maxSum/int64(len(q.nodes)))
			}
			if n.Source == gang.KAI && n.guarantee[r] != unstated {
				n.limit[len(q.resources)+r] = guarantee
			}
		}
	}
	// Outside a pool, what a queue keeps is kept out of the cluster's capacity.
	for _, n := range q.nodes {
		for r := range q.resources {
			if n.kept[r] > 0 && !n.pools() {
				q.nodes[0].limit[r] = capacity[r]
			}
		}
	}
}

// withChildren adds the children's guarantees of a resource to an amount. Any may be unstated.
func (n *node) withChildren(amount int64, r int) int64 {
	for _, child := range n.children {
		if child.guarantee[r] != unstated {
			amount = addCapped(max(amount, 0), child.guarantee[r])
		}
	}
	return amount
}

func (n *node) weight(name v1.ResourceName) float64 {
	if weight, stated := n.Weights[name]; stated && isSound(n) {
		return weight
	}
	if n.Weight != nil && isSound(n) {
		return *n.Weight
	}
	return 1
}

// isSound reports whether a queue's numbers can be relied on.
func isSound(n *node) bool { return n.hold == nil || n.hold.Reason != model.Invalid }
