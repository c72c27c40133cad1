package reserve

import (
	"cmp"
	"math"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/problem"
)

// This file guesses which nodes will have room first.

const unknown = math.MaxInt64

// secondsLeft returns how long a running pod may still run, or unknown.
func (f *finder) secondsLeft(pod *cluster.Pod) int64 {
	if f.now.IsZero() {
		return unknown
	}
	deadline, started := pod.Object.Spec.ActiveDeadlineSeconds, pod.Object.Status.StartTime
	if deadline == nil {
		return unknown
	}
	left := min(*deadline, math.MaxInt32)
	if started != nil { // or else it is about to
		left -= f.now.Unix() - started.Unix()
	}
	return max(left, 0)
}

// ending calls visit for each pod on a node that will end, and has not left it on the ledger. A
// gang cannot wait for its own members to end.
func (f *finder) ending(node int32, visit func(*cluster.Pod)) {
	if !f.state.MayHostEnding(f.Hosts[node], math.MinInt64) {
		return
	}
	for _, pod := range f.state.Residents(f.Hosts[node]) {
		if pod.Ends && !pod.InGangOf(f.owner) && !f.Evicted(pod) {
			visit(pod)
		}
	}
}

func (f *finder) holders(node int32) (holders []ledger.Occupant) {
	f.ending(node, func(pod *cluster.Pod) { holders = append(holders, f.Resident(pod)) })
	return holders
}

// frees returns what a running pod's end adds to a resource, which a rule with state may be keeping count of.
func (f *finder) frees(pod *cluster.Pod, resource int) int64 {
	if len(f.Counts) > 0 {
		return f.Resident(pod).Request[resource]
	}
	return pod.Shape.Amount(f.Resources[resource])
}

// prospect is a node that will have room for a class.
type prospect struct {
	node  int32
	slots int64
	// wait grows with how long it takes for enough of the pods to end that state no deadline, and
	// seconds is when the last of the others will have.
	wait    float64
	seconds int64
	turn    float64 // among the prospects of all the roles
}

func (p prospect) compare(other prospect) int {
	return cmp.Or(cmp.Compare(p.wait, other.wait), cmp.Compare(p.seconds, other.seconds), cmp.Compare(p.node, other.node))
}

// candidates returns the nodes that will have room for some role of a goal, those that should have
// it first first. It returns none if they are plainly too few.
func (f *finder) candidates(goal joint.Goal) []prospect {
	var all []prospect
	var slots int64
	for _, role := range goal.Roles {
		from, fit := len(all), int64(0)
		for node := range role.Class.Nodes.Allowed.All() {
			if p := f.prospect(role.Class, int32(node), f.Room(int32(node))); p.slots > 0 {
				all, fit = append(all, p), fit+p.slots
			}
		}
		own := all[from:]
		slices.SortFunc(own, prospect.compare)
		for i := range own {
			own[i].turn = float64(i) / float64(max(role.First, 1))
		}
		slots += min(fit, int64(f.Left(role.Class)))
	}
	if slots < int64(goal.Total) {
		return nil
	}
	if len(goal.Roles) == 1 {
		return all
	}
	slices.SortStableFunc(all, func(a, b prospect) int { return cmp.Compare(a.turn, b.turn) })
	listed := make([]bool, len(f.Nodes))
	return slices.DeleteFunc(all, func(p prospect) bool {
		repeated := listed[p.node]
		listed[p.node] = true
		return repeated
	})
}

// prospect takes the pods without a deadline to be of one size, and as likely to end at any moment.
// Until m of n have ended then takes a time in proportion to about ln((2n+1) / (2(n-m)+1)).
func (f *finder) prospect(c *problem.Class, node int32, free []int64) prospect {
	p := prospect{node: node, slots: math.MaxInt32, wait: 1}
	if slices.Min(free) == cluster.MinFree { // what its pods would free is unknown
		return prospect{}
	}
	outlook := f.outlook(node)
	for _, ask := range c.Asks {
		e := &outlook[ask.Resource]
		pods, timed, untimed, seconds := e.pods, e.timed, e.untimed, e.seconds
		lacking := ask.Amount - free[ask.Resource]
		p.slots = min(p.slots, (free[ask.Resource]+timed+untimed)/ask.Amount)
		if p.slots <= 0 {
			return prospect{}
		}
		if lacking > 0 {
			p.seconds = max(p.seconds, seconds)
		}
		if lacking > timed {
			must := math.Ceil(pods * float64(lacking-timed) / float64(untimed))
			p.wait = max(p.wait, (2*pods+1)/(2*(pods-must)+1))
		}
	}
	return p
}

// secondsUntilFree returns how long the deadlines of running pods may keep a goal from the nodes on
// which the ledger has placed it. A node that waits for a pod without a deadline counts for
// nothing, as that may end at any moment.
func (f *finder) secondsUntilFree(nodes []int32, goal joint.Goal) (seconds int64) {
	if f.now.IsZero() {
		return 0
	}
	for _, node := range nodes {
		holders := slices.DeleteFunc(slices.Clone(f.state.Residents(f.Hosts[node])), func(pod *cluster.Pod) bool { return !f.Evicted(pod) })
		slices.SortFunc(holders, func(a, b *cluster.Pod) int { return cmp.Compare(f.secondsLeft(b), f.secondsLeft(a)) })
		free := slices.Clone(f.Room(node))
		lacks := func(role joint.Role) bool {
			return slices.ContainsFunc(role.Class.Asks, func(ask problem.Ask) bool { return free[ask.Resource] < 0 })
		}
		// The last to end is put back first, until one is in the way.
		for _, pod := range holders {
			for r, amount := range f.Resident(pod).Request {
				free[r] -= amount
			}
			if !slices.ContainsFunc(goal.Roles, lacks) {
				continue
			}
			if left := f.secondsLeft(pod); left != unknown {
				seconds = max(seconds, left)
			}
			break
		}
	}
	return seconds
}
