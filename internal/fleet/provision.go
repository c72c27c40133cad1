package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
)

// maxPurchases bounds how often more nodes are bought for pods that a sketch had seated and the
// engine has not. One or two suffice unless the rules contradict each other.
const maxPurchases = 6

// purchase is a world with new nodes, and the plan for the waiting pods there.
type purchase struct {
	*world
	*engine.Plan
	nodes []*Node
}

// provisioning is the search for the best purchase for some pods.
type provisioning struct {
	*world
	pods []*cluster.Pod
	best *purchase
}

// Provision chooses the nodes to add so that the pending pods run.
func Provision(ctx context.Context, e *engine.Engine, options Options) (*Plan, error) {
	w, err := begin(ctx, e, options)
	if err != nil {
		return nil, err
	}
	p := &provisioning{world: w, pods: w.waiting()}
	first, err := p.search()
	var refused []engine.Pending
	if err == nil && w.Rations() {
		larger := w.fork()
		larger.add(p.best.nodes)
		p.pods, refused, err = larger.admitted()
		if err == nil && len(refused) > 0 {
			first, err = p.search()
		}
	}
	if err != nil {
		return nil, err
	}
	best := p.best
	if len(best.Placements) > 0 {
		best.steps = []Step{{Added: best.nodes, Placements: best.Placements, Saving: 0 - cost(best.nodes)}}
	}
	plan, err := best.answer(first.explain(best.world, slices.Concat(best.Pending, refused)))
	if first != nil {
		plan.LowerBound = min(first.bound(best.Placements), cost(best.nodes))
	}
	return plan, err
}

// search finds the best purchase, and returns the survey of all the pods if it needed one.
//
// The engine packs the real nodes best. A sketch knows better which pods are worth putting there.
// So where the real nodes matter, it starts once from each.
func (p *provisioning) search() (*survey, error) {
	p.best = nil
	planFirst := p.roomMatters()
	if planFirst {
		if err := p.improve(nil, nil); err != nil || len(p.best.nodes)+len(p.best.helpable()) == 0 {
			return nil, err
		}
	}
	s := p.survey(p.pods)
	if s != nil { // or else the context has ended
		s.Cover(s.pods)
		if err := p.improve(s.purchase()); err != nil {
			return nil, err
		}
	}
	if p.best == nil || !planFirst && len(p.best.nodes) > 0 && len(p.best.helpable()) > 0 {
		// A new node can add a domain to a spread, and so do more harm than good.
		nothing, err := p.try(nil, nil)
		if err != nil {
			return nil, err
		}
		p.consider(nothing)
	}
	return s, nil
}

// roomMatters reports whether the real nodes have half of each resource that the pods request.
func (p *provisioning) roomMatters() bool {
	lacking := map[v1.ResourceName]float64{}
	for _, pod := range p.pods {
		for i := 0; pod.Shape != nil && i < len(pod.Shape.Takes); i++ {
			lacking[pod.Shape.Takes[i].Name] += float64(pod.Shape.Takes[i].Amount) / 2
		}
	}
	for name, amount := range lacking {
		free := p.State().Free(name)
		for node := range int32(len(p.State().Table().Nodes)) {
			amount -= float64(max(free.On(node), 0))
		}
		if amount > 0 {
			return false
		}
	}
	return true
}

// purchase returns the nodes that a board has bought, and where it has seated the pods.
func (s *survey) purchase() ([]*Node, wishes) {
	names, to := s.newNames(), make(wishes, len(s.pods))
	nodes := names.buy(s.Purchases())
	for _, rank := range s.pods {
		if bin := s.Bin(rank); bin >= 0 {
			to[s.Pods[rank].Key] = names.of(bin)
		}
	}
	return nodes, to
}

// improve tries some nodes, and goes on buying more for the pods that are left while that helps.
func (p *provisioning) improve(nodes []*Node, to wishes) error {
	var last *purchase
	for range maxPurchases {
		tried, err := p.try(nodes, to)
		if err != nil {
			return err
		}
		p.consider(tried)
		if len(tried.helpable()) == 0 || last != nil && tried.compare(last) >= 0 {
			break
		}
		last, tried.steps = tried, []Step{{Added: tried.nodes}}
		s := tried.survey(tried.helpable())
		if s == nil {
			break
		}
		s.Cover(s.pods)
		nodes, to = s.purchase()
		if len(to) == 0 {
			break
		}
		nodes = slices.Concat(tried.nodes, nodes)
		maps.Copy(to, wishesOf(tried.Placements))
	}
	return nil
}

// try adds nodes to the cluster, and places all the pods afresh: a new node may lower the minimum
// of a spread. It does so again without the nodes that stay empty.
func (p *provisioning) try(nodes []*Node, to wishes) (*purchase, error) {
	for {
		w, batch := p.fork(), engine.Batch{Pods: p.pods}
		w.add(nodes)
		var followed []model.Placement
		if len(to) > 0 {
			followed = w.follow(batch, to).settled(w.ctx)
		}
		plan, err := w.bind(batch, followed)
		if err != nil {
			return nil, err
		}
		used := make(map[string]bool, len(nodes))
		for _, placement := range plan.Placements {
			used[placement.Node] = true
		}
		needed := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return !used[n.Name] })
		if len(needed) == len(nodes) {
			return &purchase{w, plan, nodes}, nil
		}
		nodes, to = needed, wishesOf(plan.Placements)
	}
}

func (p *provisioning) consider(tried *purchase) {
	if p.best == nil || tried.compare(p.best) < 0 {
		p.best = tried
	}
}

// compare puts first the purchase that leaves fewer pods of the highest priorities, and then the cheaper.
func (p *purchase) compare(other *purchase) int {
	priorities := func(p *purchase) (all []int32) {
		for _, pod := range p.Pending {
			all = append(all, p.State().Pod(pod.Key()).Priority)
		}
		return all
	}
	return cmp.Or(slices.Compare(priorities(p), priorities(other)), cmp.Compare(cost(p.nodes), cost(other.nodes)))
}

func lacksRoom(pod engine.Pending) bool {
	return pod.Reason == model.NoRoom || pod.Reason == model.CannotFit || pod.Reason == model.GangDoesNotFit
}

// helpable returns the pods that are pending for want of room.
func (p *purchase) helpable() (pods []*cluster.Pod) {
	for _, pod := range p.Pending {
		if lacksRoom(pod) {
			pods = append(pods, p.State().Pod(pod.Key()))
		}
	}
	return pods
}

func cost(nodes []*Node) (sum float64) {
	for _, node := range nodes {
		sum += node.Template.Price
	}
	return sum
}

// admitted returns the waiting pods that a plan admits, and the others. Those that no node would
// take have not been asked about, and are left out too.
func (w *world) admitted() (pods []*cluster.Pod, refused []engine.Pending, _ error) {
	if !w.Rations() {
		return w.waiting(), nil, nil
	}
	plan, err := w.Plan(w.ctx)
	if plan == nil {
		return nil, nil, err
	}
	out := map[model.Key]bool{}
	for _, pod := range plan.Pending {
		if pod.Reason != model.NoRoom && pod.Reason != model.GangDoesNotFit {
			out[pod.Key()], refused = true, append(refused, pod)
		}
	}
	return slices.DeleteFunc(w.waiting(), func(pod *cluster.Pod) bool { return out[pod.Key] }), refused, nil
}

// bound returns a price below which no new nodes make room for some of the surveyed pods.
func (s *survey) bound(placed []model.Placement) float64 {
	counts := make([]int, len(s.Classes))
	var seated wishes
	if len(placed) < len(s.pods) {
		seated = wishesOf(placed)
	}
	for _, rank := range s.pods {
		if pod := &s.Pods[rank]; seated == nil || seated[pod.Key] != "" {
			counts[pod.Class.ID]++
		}
	}
	return s.Bound(counts)
}
