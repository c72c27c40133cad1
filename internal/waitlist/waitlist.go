// Package waitlist keeps hopeless pods out of plans until something happens that could help
// them, and keeps their explanations up to date meanwhile.
//
// Which pods are parked follows from the objects alone: a list that has followed the events parks
// the same pods, and explains them in the same words, as one that starts afresh.
package waitlist

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/explain"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/queue"
)

// List sorts the pending pods of one state into the parked and the active. The zero value is ready to use.
type List struct {
	version cluster.Version
	might   queue.Might

	active map[*cluster.Pod]struct{} // nil until a pod is parked
	parked map[*cluster.Pod]*cohort
	byKey  map[cohortKey]*cohort
	byName cow.Multimap[model.Key, *cohort]
	shapes map[string]int // parked pods by the keys of their shapes, but for the held ones

	// These may still list cohorts that have been woken.
	standing, watchful []*cohort

	rooms   explain.Rooms
	touched []int32 // nodes where the rooms may not be the state's
	line    line
	heads   heads
}

// Follow catches up with the events, and wakes the pods that they may have helped. Those that
// might evict others are never parked.
func (l *List) Follow(state *cluster.State, might queue.Might) {
	news := state.Follow(&l.version)
	if news.Lost || might != l.might || len(l.parked) == 0 {
		*l = List{version: l.version, might: might}
		return
	}
	for _, change := range news.Pods {
		if change.Phase == cluster.Bound {
			l.wakeAmong(&l.watchful, func(c *cohort) bool { return c.feels(state, change.Pod) })
			l.wakeSharers(state, change.Pod)
			l.touched = append(l.touched, state.Table().NodeOf(change.Pod))
		}
	}
	if news.Objects {
		l.wakeAmong(&l.watchful, func(c *cohort) bool { return c.readsObjects })
	}
	for _, node := range l.touched {
		if node >= 0 && l.rooms.Measure(state, node) {
			l.followRooms()
		}
	}
	l.touched = l.touched[:0]
	l.followPending(state, news.Pods)
	if len(l.line.joined)+len(l.line.outdated) > 4*len(l.parked) { // nobody reads it
		l.pruneLine()
	}
}

func (l *List) followRooms() {
	l.wakeAmong(&l.standing, func(c *cohort) bool {
		holds := c.standing.Follow()
		if !c.outdated && c.standing.Outdated() {
			c.outdated, l.line.outdated = true, append(l.line.outdated, c)
		}
		return !holds
	})
}

func (l *List) followPending(state *cluster.State, changes []cluster.Change) {
	var left []*cohort // an update leaves its cohort only for a moment
	for _, change := range changes {
		switch c := l.parked[change.Pod]; {
		case change.Phase != cluster.Pending:
		case change.Sign > 0:
			l.arrive(state, change.Pod)
		case c != nil:
			l.leave(c, change.Pod)
			l.line.remove(change.Pod)
			left = append(left, c)
		default:
			delete(l.active, change.Pod)
		}
	}
	for _, c := range left {
		if len(c.pods) == 0 {
			l.wake(c)
		}
	}
}

// arrive parks a pod at once if it is like some that are.
func (l *List) arrive(state *cluster.State, pod *cluster.Pod) {
	var c *cohort
	switch hold := pod.Hold(); {
	case !l.mayPark(state, pod):
	case hold != nil:
		c = l.byKey[cohortKey{hold: *hold}]
	case pod.Rules == 0:
		c = cmp.Or(l.byKey[cohortKey{shape: pod.Shape.Key}], l.byKey[cohortKey{shape: pod.Shape.Key, labelling: pod.Labelling}])
	}
	if c == nil {
		l.active[pod] = struct{}{}
	} else {
		l.join(c, pod)
	}
}

// WakeAll makes every pod active.
func (l *List) WakeAll() { *l = List{version: l.version, might: l.might} }

// Active returns the pods that a plan has to look at, having woken those whose fate may hang on
// theirs. The caller may reorder the list.
func (l *List) Active(state *cluster.State) []*cluster.Pod {
	if l.active == nil {
		return state.Pending()
	}
	pods, seen := slices.Collect(maps.Keys(l.active)), map[likeness]bool{}
	for i := 0; i < len(pods) && len(l.watchful) > 0; i++ {
		pod := pods[i]
		if !counts(pod) {
			continue
		}
		pods = append(pods, l.wakeSharers(state, pod)...)
		if seen[likenessOf(pod)] {
			continue
		}
		seen[likenessOf(pod)] = true
		l.wakeAmong(&l.watchful, func(c *cohort) bool {
			felt := c.feels(state, pod)
			if felt {
				pods = slices.AppendSeq(pods, maps.Keys(c.pods))
			}
			return felt
		})
	}
	return pods
}

// Parked returns how many pods are.
func (l *List) Parked() int { return len(l.parked) }

// Shapes returns how many different specs those have, but for the held ones.
func (l *List) Shapes() int { return len(l.shapes) }

// Take has the explanations allow for a pod that the plan puts on a node.
func (l *List) Take(pod *cluster.Pod, node int32) {
	if len(l.standing) > 0 {
		l.rooms.Take(pod.Shape, node)
		l.touched = append(l.touched, node)
		l.followRooms()
	}
}

func (l *List) wakeAmong(cohorts *[]*cohort, wakes func(*cohort) bool) {
	*cohorts = slices.DeleteFunc(*cohorts, func(c *cohort) bool {
		if !c.woken && wakes(c) {
			l.wake(c)
		}
		return c.woken
	})
}

// wakeSharers wakes the cohorts that name an object that a pod does, and returns their pods.
func (l *List) wakeSharers(state *cluster.State, pod *cluster.Pod) (woken []*cluster.Pod) {
	if l.byName.Len() == 0 {
		return nil
	}
	names, _ := state.Shared(pod)
	for _, name := range names {
		for _, c := range slices.Clone(l.byName.Members(name)) {
			woken = slices.AppendSeq(woken, maps.Keys(c.pods))
			l.wake(c)
		}
	}
	return woken
}

func (l *List) wake(c *cohort) {
	for pod := range c.pods {
		l.leave(c, pod)
		l.active[pod] = struct{}{}
	}
	for _, key := range c.keys {
		delete(l.byKey, key)
	}
	for _, name := range c.names {
		l.byName.Remove(name, c)
	}
	c.woken, c.keys, c.names, l.line.thinned = true, nil, nil, true
}

func (l *List) join(c *cohort, pod *cluster.Pod) {
	delete(l.active, pod)
	c.pods[pod], l.parked[pod] = struct{}{}, c
	if c.standing != nil {
		l.shapes[pod.Shape.Key]++
		l.heads.add(pod)
	}
	l.line.add(pod, c)
}

func (l *List) leave(c *cohort, pod *cluster.Pod) {
	delete(c.pods, pod)
	delete(l.parked, pod)
	if c.standing == nil {
		return
	}
	l.heads.remove(pod)
	l.shapes[pod.Shape.Key]--
	if l.shapes[pod.Shape.Key] == 0 {
		delete(l.shapes, pod.Shape.Key)
	}
}
