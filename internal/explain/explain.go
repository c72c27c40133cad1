// Package explain says why a class fits no node, in kube-scheduler's words and as data.
package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/place/room"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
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
	model.Objection
	Nodes int
}

// missingLabel is the detail of a rule that failed for want of its topology key.
const missingLabel = "missing required label"

// Class explains a class against the ledger as it is now, over a set of nodes or, if
// that is nil, over all.
func Class(l *room.Index, c *problem.Class, within labels.Bitset) *Explanation {
	e := &Explanation{Rejections: make([]Rejection, 0, len(c.Nodes.Base.Masks)+len(c.Asks)), lacking: make([]int, len(l.Resources))}
	nodes := labels.FullBitset(len(l.Nodes))
	if within != nil {
		nodes.And(within)
	}
	total := nodes.Count()
	left := total
	for _, m := range slices.Concat(c.Nodes.Base.Masks, c.Nodes.Masks) {
		nodes.And(m.Nodes)
		before := left
		left = nodes.Count()
		e.reject(m.Cause, m.Detail, before-left)
	}
	e.byPods(l, c, nodes)
	message, separator := strconv.AppendInt(append(make([]byte, 0, 1024), "0/"...), int64(total), 10), ": "
	message = append(message, " nodes are available"...)
	for _, r := range e.Rejections {
		message = append(strconv.AppendInt(append(message, separator...), int64(r.Nodes), 10), ' ')
		message, separator = r.appendPhrase(message), ", "
	}
	e.Message = string(append(append(message, '.'), awaited(l, c)+e.taintedDomain(l, c)...))
	return e
}

func (e *Explanation) reject(cause model.Cause, detail string, nodes int) {
	for i := range e.Rejections {
		if r := &e.Rejections[i]; r.Cause == cause && r.Detail == detail {
			r.Nodes += nodes
			return
		}
	}
	if nodes > 0 {
		e.Rejections = append(e.Rejections, Rejection{model.Objection{Cause: cause, Detail: detail}, nodes})
	}
}

// byPods counts the nodes where other pods are in the way.
func (e *Explanation) byPods(l *room.Index, c *problem.Class, nodes labels.Bitset) {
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
			e.reject(r.Cause, "", 1)
			if e.Blocker == nil && r.Kind == problem.Apart {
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
		if objection := l.Objection(c, int32(i)); objection.Cause != "" {
			e.reject(objection.Cause, objection.Detail, 1)
		} else if !byRule(c.Rules[ports:], int32(i)) && l.Crowds(c, int32(i)) {
			e.reject(model.CauseNominatedPod, "", 1)
		}
	}
}

// nearestOf returns the node that lacks the smallest share of the asks, or -1.
func nearestOf(l *room.Index, nodes labels.Bitset, asks []problem.Ask) int32 {
	nearest, least := int32(-1), math.Inf(1)
	var query room.Query
	query.Ask(l.Sieve(), nil)
	bounds := slices.Clone(asks)
	for node := range query.Among(nodes, 0) {
		gap, free := 0.0, l.Room(node)
		for _, ask := range asks {
			gap += float64(max(ask.Amount-free[ask.Resource], 0)) / float64(ask.Amount)
		}
		if gap < least {
			// A nearer node lacks less than that of each ask.
			nearest, least = node, gap
			for i, ask := range asks {
				bounds[i].Amount = int64(max(float64(ask.Amount)*(1-gap), problem.MinFree)) + 1
			}
			query.Ask(l.Sieve(), bounds)
		}
	}
	return nearest
}

// byResources counts the nodes that lack each resource, takes them out of the set, and
// notes the nearest of them.
func (e *Explanation) byResources(l *room.Index, c *problem.Class, nodes labels.Bitset) {
	shortages := make([]problem.Ask, 0, len(c.Asks))
	short, lacking := labels.NewBitset(len(l.Nodes)), labels.NewBitset(len(l.Nodes))
	for _, ask := range c.Asks {
		l.Lacking(ask, nodes, lacking)
		e.lacking[ask.Resource] = lacking.Count()
		if e.lacking[ask.Resource] > 0 {
			e.reject(model.CauseResource, string(l.Resources[ask.Resource]), e.lacking[ask.Resource])
			short.Or(lacking)
			shortages = append(shortages, ask)
		}
	}
	nodes.AndNot(short)
	l.Scanned()
	nearest := nearestOf(l, short, shortages)
	if nearest < 0 {
		return
	}
	e.Nearest, e.Missing = l.Nodes[nearest].Name, v1.ResourceList{}
	for _, s := range shortages {
		if missing := s.Amount - l.Room(nearest)[s.Resource]; missing > 0 {
			e.Missing[l.Resources[s.Resource]] = *Quantity(l.Resources[s.Resource], missing)
		}
	}
}

// Quantity writes an amount of a resource in its usual unit.
func Quantity(name v1.ResourceName, amount int64) *resource.Quantity {
	switch {
	case name == v1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	case name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix):
		return resource.NewQuantity(amount, resource.BinarySI)
	}
	return resource.NewQuantity(amount, resource.DecimalSI)
}

// blocker returns the first, in queue order, of the pods that break an Apart rule on a node.
func blocker(l *room.Index, r *problem.Rule, node int32) (first *cluster.Pod) {
	consider := func(pod *cluster.Pod, on int32) {
		if r.Domain[on] == r.Domain[node] && (first == nil || queue.Compare(pod, first) < 0) && !l.Evicted(pod) {
			first = pod
		}
	}
	counter := l.Counters[r.Counter]
	for _, pod := range counter.Bound {
		consider(pod, l.NodeOf(pod))
	}
	for _, c := range counter.Adders {
		for _, rank := range c.Pods[:l.Placed(c)] {
			consider(l.Pods[rank].Pod, l.Node(rank))
		}
	}
	return first
}

// awaited adds a sentence when required affinity matches no pod at all.
func awaited(l *room.Index, c *problem.Class) string {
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
func (e *Explanation) taintedDomain(l *room.Index, c *problem.Class) string {
	skewed := func(r Rejection) bool { return r.Cause == model.CauseTopologySpread && r.Detail == "" }
	if !slices.ContainsFunc(e.Rejections, skewed) {
		return ""
	}
	for _, r := range c.Rules {
		if r.Kind != problem.Even || r.FromZero {
			continue
		}
		counter, tally, emptiest := l.Counters[r.Counter], l.Tally(r.Counter), int32(math.MaxInt32)
		for node := range c.Nodes.Base.Tolerated.All() {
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

// phrases are the words that follow a count of nodes. A hook or a rule with state has none here,
// and its detail is all that is said.
var phrases = map[model.Cause]string{
	model.CauseUnschedulable:        "node(s) were unschedulable",
	model.CauseTaint:                "node(s) had untolerated taint ",
	model.CauseNodeAffinity:         "node(s) didn't match Pod's node affinity/selector",
	model.CauseNodeFeatures:         "node(s) didn't match Pod's required features",
	model.CauseHostPort:             "node(s) didn't have free ports for the requested pod ports",
	model.CauseResource:             "Insufficient ",
	model.CauseTopologySpread:       "node(s) didn't match pod topology spread constraints",
	model.CausePodAffinity:          "node(s) didn't match pod affinity rules",
	model.CausePodAntiAffinity:      "node(s) didn't match pod anti-affinity rules",
	model.CauseExistingAntiAffinity: "node(s) didn't satisfy existing pods anti-affinity rules",
	model.CauseGangTopology:         "node(s) were outside the gang's topology domain",
	model.CauseNominatedPod:         "node(s) had their room reserved for nominated pods",
}

func (r Rejection) appendPhrase(b []byte) []byte {
	switch {
	case r.Cause == model.CauseResource && r.Detail == string(v1.ResourcePods):
		return append(b, "Too many pods"...)
	case r.Detail == missingLabel:
		return append(b, phrases[r.Cause]+" ("+missingLabel+")"...)
	}
	return append(append(b, phrases[r.Cause]...), r.Detail...)
}

// scarcest returns the ask that the most nodes could not meet, if any could not.
func (e *Explanation) scarcest(c *problem.Class) (problem.Ask, bool) {
	ask := slices.MaxFunc(c.Asks, func(a, b problem.Ask) int {
		// On a tie, a device says more than the CPU that goes with it.
		return cmp.Or(cmp.Compare(e.lacking[a.Resource], e.lacking[b.Resource]), cmp.Compare(max(a.Resource, problem.PodSlots), max(b.Resource, problem.PodSlots)))
	})
	return ask, e.lacking[ask.Resource] > 0
}
