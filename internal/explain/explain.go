// Package explain says why a class fits no node, in kube-scheduler's words and as data.
package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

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

	scarcest problem.Ask // that the most nodes cannot meet
	lacking  int         // how many those are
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
	s := takeCensus(l, c, within)
	return s.explain(func(ask int) int64 { return l.Room(s.nearest)[c.Asks[ask].Resource] })
}

// explain writes the census out, given the nearest node's room for each ask.
func (s *census) explain(room func(ask int) int64) *Explanation {
	e := &Explanation{Rejections: s.rejections(), Blocker: s.blocker}
	for i, ask := range s.class.Asks {
		// On a tie, a device says more than the CPU that goes with it.
		if cmp.Or(s.lacking[i]-e.lacking, max(ask.Resource, problem.PodSlots)-max(e.scarcest.Resource, problem.PodSlots)) > 0 {
			e.scarcest, e.lacking = ask, s.lacking[i]
		}
		if s.nearest < 0 || room(i) >= ask.Amount {
			continue
		}
		if e.Missing == nil {
			e.Nearest, e.Missing = s.l.Nodes[s.nearest].Name, v1.ResourceList{}
		}
		e.Missing[s.l.Resources[ask.Resource]] = *model.Quantity(s.l.Resources[ask.Resource], ask.Amount-room(i))
	}
	message, separator := strconv.AppendInt(append(make([]byte, 0, 1024), "0/"...), int64(s.total), 10), ": "
	message = append(message, " nodes are available"...)
	for _, r := range e.Rejections {
		message = append(strconv.AppendInt(append(message, separator...), int64(r.Nodes), 10), ' ')
		message, separator = r.appendPhrase(message), ", "
	}
	message = append(append(message, '.'), awaited(s.l, s.class)...)
	if slices.ContainsFunc(e.Rejections, func(r Rejection) bool { return r.Objection == model.Objection{Cause: model.CauseTopologySpread} }) {
		if s.tainted == nil {
			s.tainted = new(taintedDomain(s.l, s.class))
		}
		message = append(message, *s.tainted...)
	}
	e.Message = string(message)
	return e
}

// blocker returns the first, in queue order, of the pods that break an Apart rule on a node.
func blocker(l *room.Index, r *problem.Rule, node int32) (first *cluster.Pod) {
	consider := func(pod *cluster.Pod) {
		if (first == nil || queue.Compare(pod, first) < 0) && !l.Evicted(pod) {
			first = pod
		}
	}
	for _, pod := range l.Counted(r.Net, r.Domain[node]) {
		consider(pod)
	}
	for i := 0; i < len(r.Members(r.Domain[node])) && l.Size() > 0; i++ {
		for _, rank := range l.On(r.Members(r.Domain[node])[i]) {
			if r.Counts(l.Pods[rank].Class.Adds) {
				consider(l.Pods[rank].Pod)
			}
		}
	}
	return first
}

// Awaits returns a required affinity of the class that no pod meets on any node, or nil.
func Awaits(l *room.Index, c *problem.Class) *problem.Rule {
	for i := range c.Rules {
		if r := &c.Rules[i]; r.Kind == problem.Near && l.Tally(r.Counter).Sum == 0 && !l.Founds(r) {
			return r
		}
	}
	return nil
}

// awaited adds a sentence about that.
func awaited(l *room.Index, c *problem.Class) string {
	r := Awaits(l, c)
	if r == nil {
		return ""
	}
	adders := l.Counters[r.Counter].Adders
	if j := slices.IndexFunc(adders, func(adder *problem.Class) bool { return adder != c && l.Left(adder) > 0 }); j >= 0 {
		return fmt.Sprintf(" No running pod matches its required pod affinity; %v does, but is pending too.", l.Pods[l.Next(adders[j])].Key)
	}
	return " No running pod matches its required pod affinity."
}

// taintedDomain adds a sentence when a spread is held back by a domain that the class cannot
// enter, as it does not tolerate the taints of any node there.
func taintedDomain(l *room.Index, c *problem.Class) string {
	for _, r := range c.Rules {
		if r.Kind != problem.Even || r.FromZero || c.Nodes.Base.Tolerated.Count() == len(l.Nodes) {
			continue
		}
		counter, tally, emptiest := l.Counters[r.Counter], l.Tally(r.Counter), int32(math.MaxInt32)
		for node := range c.Nodes.Base.Tolerated.All() {
			if domain := counter.DomainOf(int32(node)); domain >= 0 {
				emptiest = min(emptiest, tally.Get(domain))
			}
			if emptiest == tally.Min {
				break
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
	model.CauseReserved:             "node(s) were reserved for ",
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
	case r.Objection == otherTaints:
		return append(b, "node(s) had other untolerated taints"...)
	case r.Detail == missingLabel:
		return append(b, phrases[r.Cause]+" ("+missingLabel+")"...)
	}
	return append(append(b, phrases[r.Cause]...), r.Detail...)
}
