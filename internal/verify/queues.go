package verify

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/gang"
)

// queue is a queue with what its own pods request. The top queue stands for the cluster.
type queue struct {
	*gang.Queue
	parent   *queue // nil unless it is below the top
	children []*queue
	// staying and placed are what its bound pods that are not evicted, and its placed ones, request.
	staying, placed amounts
}

// queues is all of a snapshot's.
type queues struct {
	top      *queue
	byKey    map[gang.QueueKey]*queue
	sources  map[gang.Source]bool
	capacity amounts
}

// firmPrefix marks what pods that KAI cannot preempt request of a resource.
const firmPrefix = "non-preemptible "

func newQueue(q *gang.Queue) *queue { return &queue{Queue: q, staying: amounts{}, placed: amounts{}} }

func newQueues(err *error, objects []*gang.Queue, nodes []*node) *queues {
	all := &queues{top: newQueue(&gang.Queue{}), byKey: map[gang.QueueKey]*queue{}, sources: map[gang.Source]bool{}, capacity: amounts{}}
	for _, q := range objects {
		if q == nil || all.byKey[q.Key()] != nil {
			*err = cmp.Or(*err, errors.New("snapshot has a nil or repeated Queue"))
			continue
		}
		all.byKey[q.Key()] = newQueue(q)
		all.sources[q.Source] = all.sources[q.Source] || q.Kind != "ResourceFlavor"
	}
	for _, n := range nodes {
		all.capacity.add(n.allocatable)
	}
	all.find(gang.Volcano, "", "default", all.sources[gang.Volcano])
	for _, key := range slices.SortedFunc(maps.Keys(all.byKey), gang.QueueKey.Compare) {
		if q := all.byKey[key]; key.Kind != "LocalQueue" && key.Kind != "ResourceFlavor" && (key.Kind != "ElasticQuota" || all.elasticQuota(key.Namespace) == q) {
			all.link(q)
		}
	}
	return all
}

func (a amounts) add(more amounts) {
	for name, amount := range more {
		a[name] = plus(a[name], amount)
	}
}

func plus(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

// find returns a queue, which it first makes if that needs no object.
func (all *queues) find(source gang.Source, kind, name string, implied bool) *queue {
	q := &gang.Queue{Source: source}
	q.Kind, q.Name = kind, name
	if all.byKey[q.Key()] == nil && implied {
		all.byKey[q.Key()] = newQueue(q)
		all.link(all.byKey[q.Key()])
	}
	return all.byKey[q.Key()]
}

func (all *queues) link(q *queue) {
	if q.parent != nil {
		return
	}
	switch {
	case q.elastic() && q.Name != "":
		q.parent = all.find(q.Source, "", "", true)
	case q.Source == gang.Kueue && q.Parent != "":
		q.parent = all.find(q.Source, "Cohort", q.Parent, true)
	case q.Source == gang.Volcano && (q.Parent == "" || q.Parent == "root"):
		q.parent = all.top
		if root := all.find(q.Source, "", "root", false); root != nil && root != q {
			q.parent = root
		}
	case q.Parent != "":
		q.parent = all.find(q.Source, "", q.Parent, false)
	default:
		q.parent = all.top
	}
	if q.parent != nil {
		q.parent.children = append(q.parent.children, q)
	}
}

// elasticQuota returns the oldest of a namespace, or nil.
func (all *queues) elasticQuota(namespace string) (oldest *queue) {
	if !all.sources[gang.Coscheduling] && !all.sources[gang.OldCoscheduling] {
		return nil
	}
	for key, q := range all.byKey {
		if key.Kind == "ElasticQuota" && key.Name != "" && key.Namespace == namespace &&
			(oldest == nil || cmp.Or(q.CreationTimestamp.Compare(oldest.CreationTimestamp.Time), key.Compare(oldest.Key())) < 0) {
			oldest = q
		}
	}
	return oldest
}

func (q *queue) elastic() bool { return q.Key().Kind == "ElasticQuota" }

// pooled reports whether quotas add up in the queue's tree, and limit what that may use.
func (q *queue) pooled() bool { return q.elastic() || q.Source == gang.Kueue }

// path returns the queue and those above it, or nil if it does not lead to the top.
func (all *queues) path(q *queue) (path []*queue) {
	for ; q != nil && len(path) <= len(all.byKey); q = q.parent {
		path = append(path, q)
		if q == all.top {
			return path
		}
	}
	return nil
}

func (q *queue) isVolcanoRoot() bool { return q.Source == gang.Volcano && q.Name == "root" }

func (q *queue) guarantee(name v1.ResourceName) (amount int64, stated bool) {
	if !q.isVolcanoRoot() {
		amount, stated = amountsOf(q.Guarantee)[name]
	}
	if stated && !q.pooled() {
		return amount, true
	}
	for _, child := range q.children {
		more, has := child.guarantee(name)
		amount, stated = plus(amount, more), stated || has
	}
	return amount, stated
}

// kept returns how much of a resource the queue does not lend.
func (all *queues) kept(q *queue, name v1.ResourceName) int64 {
	lend, limited := amountsOf(q.LendLimit)[name]
	if !limited || q.isVolcanoRoot() {
		return 0
	}
	guarantee, _ := q.guarantee(name)
	return max(guarantee-lend, 0)
}

// load returns what counts towards a queue's limit, with more for one queue at or below it. With
// the plan, that has the placed pods.
func (all *queues) load(q *queue, name v1.ResourceName, withPlan bool, at *queue, more int64) int64 {
	load := q.staying[name]
	if withPlan {
		load = plus(load, q.placed[name])
	}
	if q == at {
		load = plus(load, more)
	}
	for _, child := range q.children {
		if q != all.top || !child.pooled() {
			load = plus(load, max(all.load(child, name, withPlan, at, more), all.kept(child, name)))
		}
	}
	return load
}

// limit returns the most of a resource that may count towards a queue.
func (all *queues) limit(q *queue, name v1.ResourceName) int64 {
	limit := int64(math.MaxInt64)
	if plain, firm := strings.CutPrefix(string(name), firmPrefix); firm {
		if guarantee, stated := q.guarantee(v1.ResourceName(plain)); stated && q != all.top {
			return guarantee
		}
		return limit
	}
	if q == all.top {
		for _, other := range all.byKey {
			if !other.pooled() && all.path(other) != nil && all.kept(other, name) > 0 {
				return all.capacity[name]
			}
		}
		return limit
	}
	guarantee, stated := q.guarantee(name)
	if most, capped := amountsOf(q.Cap)[name]; capped {
		limit = most
	}
	if borrow, limited := amountsOf(q.BorrowLimit)[name]; limited {
		limit = min(limit, plus(guarantee, borrow))
	}
	if q.pooled() && q.parent == all.top && (stated || q.elastic() && strings.Contains(string(name), "/")) {
		limit = min(limit, guarantee)
	}
	return limit
}

// takes returns what a pod counts for in its queue.
func (c *cluster) takes(p *pod) amounts {
	takes := amounts{v1.ResourcePods: 1}
	takes.add(p.holds)
	takes.add(c.hardware.claimedBy(p))
	if p.queue.Source == gang.KAI && len(p.queue.children) == 0 && !gang.Preemptible(p.Pod, c.lookup) {
		for name, amount := range maps.Clone(takes) {
			takes[firmPrefix+name] = amount
		}
	}
	return takes
}

// checkQueues reports the queues that the plan takes past a limit, or further past it.
func (o *Outcome) checkQueues() {
	type demand struct {
		*queue
		name v1.ResourceName
	}
	var demands []demand
	last := map[demand]*pod{}
	for _, p := range where(o.pods, func(p *pod) bool { return p.queue != nil }) {
		if p.bound() && !p.evicted {
			p.queue.staying.add(o.takes(p))
		}
		if !p.placed {
			continue
		}
		p.queue.placed.add(o.takes(p))
		for _, name := range slices.Sorted(maps.Keys(o.takes(p))) {
			for _, q := range o.queues.path(p.queue) {
				if last[demand{q, name}] == nil {
					demands = append(demands, demand{q, name})
				}
				last[demand{q, name}] = p
			}
		}
	}
	for _, d := range demands {
		load, limit := o.queues.load(d.queue, d.name, true, nil, 0), o.queues.limit(d.queue, d.name)
		if load > limit && load > o.queues.load(d.queue, d.name, false, nil, 0) {
			o.report(last[d], last[d].node.Name, object(OverQuota, "%s would count %d of %s, past its limit of %d", o.queues.name(d.queue), load, d.name, limit))
		}
	}
}

func (all *queues) name(q *queue) string {
	switch {
	case q == all.top:
		return "the cluster, with what queues do not lend,"
	case q.Name == "":
		return "the pool of ElasticQuotas"
	}
	return q.Key().String()
}

// queueAdmits reports whether a pod's queue owes it a place after the plan.
func (o *Outcome) queueAdmits(p *pod) bool {
	if p.queue == nil || p.refusal != nil {
		return p.refusal == nil
	}
	if len(p.Spec.ResourceClaims) > 0 { // what it counts for is known only once it has its devices
		return false
	}
	waits := func(other *pod) bool { return other != p && other.queue == p.queue && other.unbound() && !other.placed }
	if p.queue.Strict && slices.ContainsFunc(o.pods, waits) {
		return false
	}
	for name, amount := range o.takes(p) {
		for _, q := range o.queues.path(p.queue) {
			load, limit := o.queues.load(q, name, true, p.queue, amount), o.queues.limit(q, name)
			reserved := func(r reservation) bool { return r.Queue != "" && slices.Contains(o.queues.path(r.pod.queue), q) }
			if load > o.queues.load(q, name, true, nil, 0) && (load > limit || limit < math.MaxInt64 && slices.ContainsFunc(o.reservations, reserved)) {
				return false
			}
		}
	}
	return true
}
