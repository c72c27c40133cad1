package queue

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
)

// Result converts to the public QueueResult.
type Result struct {
	Name, Parent            string
	Use, Share, Demand, Cap v1.ResourceList
	Dominant                v1.ResourceName
	Message                 string
}

// Results describes every queue in the tree, each before its children.
func (a *Account) Results() []Result {
	results := make([]Result, 0, len(a.nodes)-1)
	for _, n := range a.nodes[1:] {
		result := Result{Name: n.name, Use: v1.ResourceList{}, Share: v1.ResourceList{}, Demand: v1.ResourceList{}}
		if !n.isTop() {
			result.Parent = n.parent.name
		}
		if n.hold != nil {
			result.Message = n.hold.Message
		}
		for r, name := range a.resources {
			if n.demand[r] == 0 {
				continue
			}
			result.Use[name], result.Share[name], result.Demand[name] = *model.Quantity(name, a.row(a.use, n)[r]), *model.Quantity(name, n.share[r]), *model.Quantity(name, n.demand[r])
			if n.limit[r] != unlimited {
				if result.Cap == nil {
					result.Cap = v1.ResourceList{}
				}
				result.Cap[name] = *model.Quantity(name, n.limit[r])
			}
		}
		if r := a.dominant(n); r >= 0 {
			result.Dominant = a.resources[r]
		}
		results = append(results, result)
	}
	return results
}

// dominant returns the resource that says the most about a queue: one of which its share is short
// of its demand, a device, and the one of which it wants the largest part of the cluster.
func (q *Queues) dominant(n *node) int {
	best := -1
	part := func(r int) float64 { return float64(n.demand[r]) / float64(max(q.capacity[r], 1)) }
	short := func(r int) bool { return n.share[r] < n.demand[r] && (n.scarce[r] || n.share[r] == n.limit[r]) }
	for r, name := range q.resources {
		if n.demand[r] > 0 && (best < 0 || cmp.Or(
			model.TrueFirst(short(r), short(best)), model.TrueFirst(isDevice(name), isDevice(q.resources[best])), cmp.Compare(part(best), part(r)),
		) < 0) {
			best = r
		}
	}
	return best
}

// Reservations returns those of quota that [Account.Wait] has made.
func (a *Account) Reservations() (all []model.Reservation) {
	for _, w := range a.waiting {
		r := model.Reservation{For: w.pod.Ref(), Queue: w.queue.name}
		if w.pod.Gang != nil {
			r.Gang = w.pod.Gang.Name
		}
		all = append(all, r)
	}
	return all
}

// Note returns what to add to the explanation of a pod that found no room: that it would be
// borrowing, if so. Pods with the same ticket and shape have the same note.
func (a *Account) Note(pod *cluster.Pod) string {
	m, req := a.of(pod)
	if m.leaf == nil || !a.fits[pod.Shape] || a.withinShare(m.leaf, req.amounts) {
		return ""
	}
	use, best := a.row(a.use, m.leaf), -1
	for r, share := range m.leaf.share {
		if m.leaf.scarce[r] && req.amounts[r] > 0 && use[r]+req.amounts[r] > share && (best < 0 || isDevice(a.resources[r])) {
			best = r
		}
	}
	if best < 0 {
		return ""
	}
	name := a.resources[best]
	return fmt.Sprintf(" It would be borrowing: %s uses %s, and has a share of %s.", m.leaf.name, model.Quantity(name, use[best]), model.Amount(name, m.leaf.share[best]))
}
