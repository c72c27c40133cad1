package route

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
)

// maxShapes is the number of classes in a layer beyond which similar requests share a
// bundle. With a node for each of 10,000 distinct requests, BenchmarkSchedule/unique takes seconds.
const maxShapes = 512

// bundle is the demands that share a node of the network.
type bundle struct {
	class   *problem.Class // the first, which stands for them all
	members []member
	pods    int32
	units   int64 // to route
	biggest int64 // pod, in units

	links   []link
	domains []domain // none unless a rule leads
	waits   []wait   // of the selecting flow
	// open is set if it lacks links to some groups, and is to be routed optimally all the same.
	open bool
}

type member struct {
	Demand
	index int   // among the demands
	size  int64 // of a pod, in units
}

// link is an arc towards a group.
type link struct {
	problem.Offer
	penalty int64 // for preferences about pods
	pods    int32
	domain  int // index into the bundle's domains, or -1
	arc     flow.Arc
}

// gather puts plain classes together if they have the same nodes and request.
func (n *network) gather(members []member) {
	type key struct {
		nodes   *problem.NodeSet
		request string
	}
	shared := map[key]*bundle{}
	var request []byte
	for _, m := range members {
		var b *bundle
		if m.Class.Plain() {
			request = request[:0]
			for _, amount := range m.Class.Request {
				if len(members) > maxShapes && !n.exact {
					amount = int64(bits.Len64(uint64(amount)))
				}
				request = binary.AppendVarint(request, amount)
			}
			b = shared[key{m.Class.Nodes, string(request)}]
		}
		if b == nil {
			b = &bundle{class: m.Class}
			n.bundles = append(n.bundles, b)
			if m.Class.Plain() {
				shared[key{m.Class.Nodes, string(request)}] = b
			}
		}
		b.members, b.pods = append(b.members, m), b.pods+m.Pods
		b.units, b.biggest = b.units+int64(m.Pods)*m.size, max(b.biggest, m.size)
	}
}

// waiting is a pod to route.
type waiting struct {
	bundle int32
	member *member
}

// queue returns the pods of all the bundles in queue order.
func (n *network) queue() []model.Keyed[waiting] {
	pods := make([]model.Keyed[waiting], 0, n.pods)
	for i, b := range n.bundles {
		for j := range b.members {
			m := &b.members[j]
			for _, rank := range m.Class.Pods[n.Ledger.Placed(m.Class):][:m.Pods] {
				pods = append(pods, model.Keyed[waiting]{Key: uint64(rank), Item: waiting{int32(i), m}})
			}
		}
	}
	return model.SortByKey(pods)
}

// accept keeps, of each bundle, the earliest pods that the selecting flow has room for.
func (n *network) accept(solution flow.Solution) {
	room := make([]int64, len(n.bundles))
	for i, b := range n.bundles {
		for _, l := range b.links {
			room[i] += solution.Flow(l.arc)
		}
		b.units = 0
		for j := range b.members {
			b.members[j].Pods = 0
		}
	}
	for _, next := range n.waiting {
		pod := next.Item
		if b := n.bundles[pod.bundle]; b.units+pod.member.size <= room[pod.bundle] {
			b.units += pod.member.size
			pod.member.Pods++
		}
	}
}

// deal turns each bundle's flow into quotas of whole pods: the largest pods first,
// each to the group that has the most flow left.
func (n *network) deal(solution flow.Solution, routes []Route) {
	type share struct {
		problem.Offer
		units int64
	}
	var shares []share
	for _, b := range n.bundles {
		shares = shares[:0]
		for _, l := range b.links { // those of one group are adjacent
			if units := solution.Flow(l.arc); units > 0 && len(shares) > 0 && shares[len(shares)-1].Group == l.Group {
				shares[len(shares)-1].units += units
			} else if units > 0 {
				shares = append(shares, share{l.Offer, units})
			}
		}
		slices.SortFunc(b.members, func(a, b member) int { return cmp.Or(cmp.Compare(b.size, a.size), a.index-b.index) })
		for _, m := range b.members {
			route := &routes[m.index]
			route.Accepted = m.Pods
			if len(shares) == 1 && m.Pods > 0 {
				route.Areas = []pack.Area{{Offer: shares[0].Offer, Quota: m.Pods}}
				continue
			}
			slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(b.units, a.units) })
			quotas, left := make([]int32, min(len(shares), int(m.Pods))), m.Pods
			for i := range quotas {
				quotas[i] = int32(min(int64(left), max(shares[i].units, 0)/m.size))
				shares[i].units, left = shares[i].units-int64(quotas[i])*m.size, left-quotas[i]
			}
			for ; left > 0; left-- { // what rounding left over
				most := 0
				for i := range quotas {
					if shares[i].units > shares[most].units {
						most = i
					}
				}
				shares[most].units -= m.size
				quotas[most]++
			}
			for i, quota := range quotas {
				if quota > 0 {
					route.Areas = append(route.Areas, pack.Area{Offer: shares[i].Offer, Quota: quota})
				}
			}
		}
	}
}
