// Package explain says why a class fits no node, in kube-scheduler's words and as data.
package explain

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// Explanation is why the pods of one class are pending.
type Explanation struct {
	Message    string
	Rejections []Rejection
	Nearest    string // the node that lacks the least, if any lacks resources
	Missing    v1.ResourceList
	Blocker    *cluster.Pod

	lacking []int // by resource: how many nodes
}

// Rejection counts the nodes that one rule turned down.
type Rejection struct {
	Cause, Detail string
	Nodes         int
}

// missingLabel is the detail of a rule that failed for want of its topology key.
const missingLabel = "missing required label"

// Class explains a class against the ledger as it is now, over a set of nodes or, if
// that is nil, over all.
func Class(l *ledger.Ledger, c *problem.Class, within labels.Bitset) *Explanation {
	e := &Explanation{Rejections: make([]Rejection, 0, len(c.Nodes.Base.Untolerated)+len(c.Asks)+2), lacking: make([]int, len(l.Resources))}
	nodes := labels.FullBitset(len(l.Nodes))
	if within != nil {
		nodes.And(within)
	}
	total := nodes.Count()
	e.byNodeRules(c.Nodes, nodes)
	e.byPods(l, c, nodes)
	message, separator := strconv.AppendInt(append(make([]byte, 0, 1024), "0/"...), int64(total), 10), ": "
	message = append(message, " nodes are available"...)
	for _, r := range e.Rejections {
		message = append(strconv.AppendInt(append(message, separator...), int64(r.Nodes), 10), ' ')
		for _, part := range r.phrase() {
			message = append(message, part...)
		}
		separator = ", "
	}
	e.Message = string(append(append(message, '.'), awaited(l, c)+e.taintedDomain(l, c)...))
	return e
}

func (e *Explanation) reject(cause, detail string, nodes int) {
	for i := range e.Rejections {
		if r := &e.Rejections[i]; r.Cause == cause && r.Detail == detail {
			r.Nodes += nodes
			return
		}
	}
	if nodes > 0 {
		e.Rejections = append(e.Rejections, Rejection{cause, detail, nodes})
	}
}

// byNodeRules counts the nodes that fail a node rule, and takes them out of the set.
func (e *Explanation) byNodeRules(set *problem.NodeSet, nodes labels.Bitset) {
	left := nodes.Count()
	apply := func(cause, detail string, narrow func(labels.Bitset), by labels.Bitset) {
		narrow(by)
		before := left
		left = nodes.Count()
		e.reject(cause, detail, before-left)
	}
	apply(model.CauseUnschedulable, "", nodes.AndNot, set.Base.Cordoned)
	for _, t := range set.Base.Untolerated {
		apply(model.CauseTaint, "{"+t.Taint.Key+": "+t.Taint.Value+"}", nodes.AndNot, t.Nodes)
	}
	apply(model.CauseNodeAffinity, "", nodes.And, set.Base.Selected)
	apply(model.CauseNodeFeatures, "", nodes.AndNot, set.Base.Lacking)
	for _, m := range set.Masks {
		apply(m.Cause, m.Detail, nodes.And, m.Nodes)
	}
}

// byPods counts the nodes where other pods are in the way.
func (e *Explanation) byPods(l *ledger.Ledger, c *problem.Class, nodes labels.Bitset) {
	ports := 0
	for ports < len(c.Rules) && c.Rules[ports].Cause == model.CauseHostPort {
		ports++
	}
	byRule := func(rules []problem.Rule, node int32) bool {
		r := l.Broken(rules, node)
		switch {
		case r == nil:
			return false
		case r.Domain[node] < 0:
			e.reject(r.Cause, missingLabel, 1)
		default:
			if e.reject(r.Cause, "", 1); e.Blocker == nil && r.Kind == problem.Apart {
				e.Blocker = blocker(l, r, node)
			}
		}
		return true
	}
	if ports > 0 {
		open := labels.NewBitset(len(l.Nodes))
		for node := range nodes.All() {
			if !byRule(c.Rules[:ports], int32(node)) {
				open.Add(node)
			}
		}
		nodes = open
	}
	e.byResources(l, c, nodes)
	for i := range nodes.All() {
		if objection := l.VolumeObjection(c, int32(i)); objection != "" {
			e.reject(model.CauseVolume, objection, 1)
		} else if !byRule(c.Rules[ports:], int32(i)) && l.Crowds(c, int32(i)) {
			e.reject(model.CauseNominatedPod, "", 1)
		}
	}
}

// shortage is an ask that some nodes cannot meet.
type shortage struct {
	problem.Ask
	perUnit float64
}

// share returns how much of the ask is missing where so much is free.
func (s *shortage) share(free int64) float64 { return float64(max(s.Amount, free)-free) * s.perUnit }

// nearestOf returns the node that lacks the smallest share of a request, or -1.
func nearestOf(l *ledger.Ledger, nodes labels.Bitset, shortages []shortage) int32 {
	nearest, least := int32(-1), math.Inf(1)
	for block, word := range nodes {
		if word == 0 {
			continue
		}
		bound, spans := 0.0, l.Spans(block)
		for i := range shortages {
			bound += shortages[i].share(spans[shortages[i].Resource].Most)
		}
		for ; word != 0 && bound < least; word &= word - 1 {
			node := int32(block*64 + bits.TrailingZeros64(word))
			gap, room := 0.0, l.Room(node)
			for i := range shortages {
				gap += shortages[i].share(room[shortages[i].Resource])
			}
			if gap < least {
				nearest, least = node, gap
			}
		}
	}
	return nearest
}

// byResources counts the nodes that lack each resource, takes them out of the set, and
// notes the nearest of them.
func (e *Explanation) byResources(l *ledger.Ledger, c *problem.Class, nodes labels.Bitset) {
	shortages := make([]shortage, 0, len(c.Asks))
	short, lacking := labels.NewBitset(len(l.Nodes)), labels.NewBitset(len(l.Nodes))
	for _, ask := range c.Asks {
		l.Lacking(ask, nodes, lacking)
		if e.lacking[ask.Resource] = lacking.Count(); e.lacking[ask.Resource] > 0 {
			e.reject(model.CauseResource, string(l.Resources[ask.Resource]), e.lacking[ask.Resource])
			short.Or(lacking)
			shortages = append(shortages, shortage{ask, 1 / float64(ask.Amount)})
		}
	}
	nodes.AndNot(short)
	nearest := nearestOf(l, short, shortages)
	if nearest < 0 {
		return
	}
	e.Nearest, e.Missing = l.Nodes[nearest].Name, v1.ResourceList{}
	for _, s := range shortages {
		if missing := s.Amount - l.Room(nearest)[s.Resource]; missing > 0 {
			e.Missing[l.Resources[s.Resource]] = *quantity(l.Resources[s.Resource], missing)
		}
	}
}

func quantity(name v1.ResourceName, amount int64) *resource.Quantity {
	switch {
	case name == v1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	case name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix):
		return resource.NewQuantity(amount, resource.BinarySI)
	}
	return resource.NewQuantity(amount, resource.DecimalSI)
}

// blocker returns the first, in queue order, of the pods that break an Apart rule on a node.
func blocker(l *ledger.Ledger, r *problem.Rule, node int32) (first *cluster.Pod) {
	consider := func(pod *cluster.Pod, on int32) {
		if r.Domain[on] == r.Domain[node] && (first == nil || cluster.Compare(pod, first) < 0) && !l.Evicted(pod) {
			first = pod
		}
	}
	counter := l.Counters[r.Counter]
	for _, pod := range counter.Bound {
		consider(pod, l.NodeOf(pod))
	}
	for _, c := range counter.Adders {
		for _, rank := range c.Pods[:l.Placed(c)] {
			consider(l.Pods[rank].Pod, l.Seat(rank).Node)
		}
	}
	return first
}

// awaited adds a sentence when required affinity matches no pod at all.
func awaited(l *ledger.Ledger, c *problem.Class) string {
	for i := range c.Rules {
		r := &c.Rules[i]
		if r.Kind != problem.Near || l.Tally(r.Counter).Sum > 0 || l.Founds(r) {
			continue
		}
		adders := l.Counters[r.Counter].Adders
		if j := slices.IndexFunc(adders, func(adder *problem.Class) bool { return adder != c && l.Left(adder) > 0 }); j >= 0 {
			return fmt.Sprintf(" No running pod matches its required pod affinity; %v does, but is pending too.", l.Pods[l.Next(adders[j])].Key)
		}
		return " No running pod matches its required pod affinity."
	}
	return ""
}

// taintedDomain adds a sentence when a spread is held back by a domain that the class cannot
// enter, as it does not tolerate the taints of any node there.
func (e *Explanation) taintedDomain(l *ledger.Ledger, c *problem.Class) string {
	skewed := func(r Rejection) bool { return r.Cause == model.CauseTopologySpread && r.Detail == "" }
	if len(c.Nodes.Base.Untolerated) == 0 || !slices.ContainsFunc(e.Rejections, skewed) {
		return ""
	}
	tolerated := labels.FullBitset(len(l.Nodes))
	for _, t := range c.Nodes.Base.Untolerated {
		tolerated.AndNot(t.Nodes)
	}
	for _, r := range c.Rules {
		if r.Kind != problem.Even || r.FromZero {
			continue
		}
		counter, tally, emptiest := l.Counters[r.Counter], l.Tally(r.Counter), int32(math.MaxInt32)
		for node := range tolerated.All() {
			if domain := counter.DomainOf(int32(node)); domain >= 0 {
				emptiest = min(emptiest, tally.Get(domain))
			}
		}
		if emptiest > tally.Min {
			return fmt.Sprintf(" The emptiest domain of %s has only nodes whose taints it does not tolerate; nodeTaintsPolicy: Honor would leave those out.", r.Key)
		}
	}
	return ""
}

// phrase returns, in pieces, the words that follow the count of nodes.
func (r Rejection) phrase() [5]string {
	switch {
	case r.Cause == model.CauseTaint:
		return [5]string{"node(s) had untolerated taint ", r.Detail}
	case r.Cause == model.CauseFilterHook || r.Cause == model.CauseVolume:
		return [5]string{r.Detail}
	case r.Cause == model.CauseResource && r.Detail == string(v1.ResourcePods):
		return [5]string{"Too many pods"}
	case r.Cause == model.CauseResource:
		return [5]string{"Insufficient ", r.Detail}
	case r.Detail != "":
		return [5]string{"node(s) ", verb(r.Cause), " (", r.Detail, ")"}
	}
	return [5]string{"node(s) ", verb(r.Cause)}
}

func verb(cause string) string {
	switch cause {
	case model.CauseUnschedulable:
		return "were unschedulable"
	case model.CauseNodeAffinity:
		return "didn't match Pod's node affinity/selector"
	case model.CauseNodeFeatures:
		return "didn't match Pod's required features"
	case model.CauseHostPort:
		return "didn't have free ports for the requested pod ports"
	case model.CauseTopologySpread:
		return "didn't match pod topology spread constraints"
	case model.CausePodAffinity:
		return "didn't match pod affinity rules"
	case model.CausePodAntiAffinity:
		return "didn't match pod anti-affinity rules"
	case model.CauseExistingAntiAffinity:
		return "didn't satisfy existing pods anti-affinity rules"
	case model.CauseGangTopology:
		return "were outside the gang's topology domain"
	}
	return "had their room reserved for nominated pods"
}

// scarcest returns the ask that the most nodes could not meet, if any could not.
func (e *Explanation) scarcest(c *problem.Class) (problem.Ask, bool) {
	ask := slices.MaxFunc(c.Asks, func(a, b problem.Ask) int {
		// On a tie, a device says more than the CPU that goes with it.
		return cmp.Or(cmp.Compare(e.lacking[a.Resource], e.lacking[b.Resource]), cmp.Compare(max(a.Resource, problem.PodSlots), max(b.Resource, problem.PodSlots)))
	})
	return ask, e.lacking[ask.Resource] > 0
}
