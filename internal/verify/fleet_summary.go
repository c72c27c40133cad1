package verify

import (
	"maps"
	"math"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched/internal/model"
)

// checkSummary compares what the answer says of its steps with what they have done.
func (r *fleetReplay) checkSummary(moves int) {
	if r.MaxMoves != nil && moves > *r.MaxMoves {
		r.fault(model.Ref{}, "", TooManyMoves, "the answer has %d moves, and may have %d", moves, *r.MaxMoves)
	}
	used := map[string]bool{}
	for _, node := range r.last {
		used[node] = true
	}
	for _, name := range slices.Sorted(maps.Keys(r.added)) {
		if r.removed[name] {
			delete(r.added, name)
			delete(r.removed, name)
		} else if !used[name] {
			r.fault(model.Ref{}, name, EmptyNode, "no pod is placed on the new node")
		}
	}
	added, last := map[string]Purchase{}, map[types.NamespacedName]string{}
	for _, bought := range r.Summary.Added {
		added[bought.Name] = bought
	}
	for _, p := range r.Summary.Placements {
		last[keyOf(p.Namespace, p.Name)] = p.Node
	}
	maps.DeleteFunc(r.last, func(key types.NamespacedName, _ string) bool { return r.pods[key] == nil })
	agrees := func(field string, same bool) {
		if !same {
			r.fault(model.Ref{}, "", WrongSummary, "the answer's %s are not those of its steps", field)
		}
	}
	agrees("nodes", len(r.Summary.Added) == len(added) && maps.Equal(added, r.added))
	agrees("removed nodes", slices.Equal(slices.Sorted(slices.Values(r.Summary.Removed)), slices.Sorted(maps.Keys(r.removed))))
	agrees("placements", len(r.Summary.Placements) == len(last) && maps.Equal(last, r.last))
	agrees("moves", r.Moves == moves)
}

// checkCosts adds up the prices of the nodes that there were, and of those that there are.
func (r *fleetReplay) checkCosts(original []*v1.Node) {
	for i, nodes := range [][]*v1.Node{original, r.view().Nodes} {
		sum, stated := 0.0, []float64{r.Before, r.After}[i]
		for _, n := range nodes {
			sum += r.price(n)
		}
		if !(math.Abs(sum-stated) <= 1e-9*(r.Before+r.After)) {
			r.fault(model.Ref{}, "", WrongSummary, "the nodes cost %v, and not %v", sum, stated)
		}
	}
}

func (r *fleetReplay) price(n *v1.Node) float64 {
	if price, err := strconv.ParseFloat(n.Annotations[priceAnnotation], 64); err == nil {
		return price
	}
	var prices []float64
	for _, t := range r.Catalog {
		differs := func(key string) bool { return t.Node == nil || t.Node.Labels[key] != n.Labels[key] }
		if !slices.ContainsFunc([]string{v1.LabelInstanceTypeStable, v1.LabelTopologyZone, "karpenter.sh/capacity-type"}, differs) {
			prices = append(prices, t.Price)
		}
	}
	if len(prices) == 0 || n.Labels[v1.LabelInstanceTypeStable] == "" {
		return 0
	}
	return slices.Min(prices)
}
