package queue

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

// Account is what the queues use as a plan in the making changes that. It is not safe for
// concurrent use.
type Account struct {
	*Queues
	// Use is what counts towards shares, and load towards limits. Both are by queue and column.
	// Load also has the pods that are terminating, and what the queues below keep and do not use.
	use, load []int64
	grown     []bool                   // likewise: a placed pod is among the load
	above     []*node                  // the leaves that have been above their shares, some more than once
	running   map[*node][]*cluster.Pod // see Payers
	turfs     map[*node][]int          // by leaf: the nodes of its running pods
	commons   labels.Bitset            // the nodes with a running pod in no queue
	loans     int

	waiting []waiter // the units that have been refused, and that later ones must not pass
	stopped map[*node]*cluster.Pod
	claimed map[*node]bool // the rest of the leaf's share is
	keptFor map[*node]*cluster.Pod
}

type waiter struct {
	pod     *cluster.Pod
	queue   *node // whose limit it waits for, or else its own
	amounts []int64
}

func (q *Queues) newAccount() *Account {
	size := len(q.nodes) * q.width
	a := &Account{Queues: q, use: make([]int64, size), load: make([]int64, size)}
	for _, n := range slices.Backward(q.nodes[1:]) {
		for c, load := range a.row(a.load, n) {
			a.row(a.load, n.parent)[c] += n.charge(c, load)
		}
	}
	return a
}

// NewAccount returns what the bound pods use, or nil if there are no queues.
func (q *Queues) NewAccount() *Account {
	if q == nil {
		return nil
	}
	return q.start.Fork()
}

// Fork returns a copy of the amounts.
func (a *Account) Fork() *Account {
	return &Account{Queues: a.Queues, use: slices.Clone(a.use), load: slices.Clone(a.load), above: slices.Clone(a.above)}
}

func (a *Account) row(amounts []int64, n *node) []int64 { return amounts[n.id*a.width:][:a.width] }

// charge returns what a queue's load in a column comes to for its parent. A pool answers only to
// its own quota.
func (n *node) charge(c int, load int64) int64 {
	if n.isTop() && n.pools() {
		return 0
	}
	return max(load, n.kept[c])
}

func (a *Account) add(m *member, amounts []int64, sign int64, terminating bool) {
	a.addLoad(m.counted, amounts, sign)
	if !terminating {
		a.addUse(m.leaf, amounts, sign)
	}
}

func (a *Account) addUse(leaf *node, amounts []int64, sign int64) {
	for n := leaf; n != nil; n = n.parent {
		use := a.row(a.use, n)
		for c, amount := range amounts {
			use[c] += sign * amount
		}
	}
}

func (a *Account) addLoad(leaf *node, amounts []int64, sign int64) {
	for c, amount := range amounts {
		for n, change := leaf, sign*amount; n != nil && change != 0; n = n.parent {
			load := &a.row(a.load, n)[c]
			*load, change = *load+change, n.charge(c, *load+change)-n.charge(c, *load)
		}
	}
}

// excess is by how much a limit would be exceeded. The zero value is none.
type excess struct {
	node   *node
	column int
	amount int64
}

// excess returns the first limit that more pods of a leaf would exceed, taking devices first.
func (a *Account) excess(leaf *node, amounts []int64) (first excess) {
	for c, amount := range amounts {
		for n, change := leaf, amount; n != nil && change > 0; n = n.parent {
			load := a.row(a.load, n)[c]
			if load+change > n.limit[c] {
				if first.amount == 0 || isDevice(a.resourceOf(c)) && !isDevice(a.resourceOf(first.column)) {
					first = excess{n, c, load + change - n.limit[c]}
				}
				break
			}
			change = n.charge(c, load+change) - n.charge(c, load)
		}
	}
	return first
}

func (q *Queues) resourceOf(column int) v1.ResourceName { return q.resources[column%len(q.resources)] }

func (a *Account) withinShare(leaf *node, amounts []int64) bool {
	use := a.row(a.use, leaf)
	for r, share := range leaf.share {
		if amounts[r] > 0 && use[r]+amounts[r] > share+share>>slackBits {
			return false
		}
	}
	return true
}

// withinOwnLimits matters beside the share only for the columns of firm pods, which have none.
func (a *Account) withinOwnLimits(leaf *node, amounts []int64) bool {
	use := a.row(a.use, leaf)
	for c, amount := range amounts {
		if amount > 0 && use[c]+amount > leaf.limit[c] {
			return false
		}
	}
	return true
}

// sum returns the leaf of some pods, which is nil if they are in no queue, and what they take.
func (a *Account) sum(pods []*cluster.Pod) (leaf *node, amounts []int64) {
	m, req := a.of(pods[0])
	if m.leaf == nil {
		return nil, nil
	}
	if len(pods) == 1 {
		return m.leaf, req.amounts
	}
	amounts = make([]int64, a.width)
	for _, pod := range pods {
		_, req := a.of(pod)
		addAll(amounts, req.amounts)
	}
	return m.leaf, amounts
}

// Place counts a pending pod as placed.
func (a *Account) Place(pod *cluster.Pod) {
	m, req := a.of(pod)
	if m.leaf == nil {
		return
	}
	was := a.isAbove(m.leaf)
	a.add(m, req.amounts, 1, false)
	if a.isAbove(m.leaf) {
		a.loans++
		if !was {
			a.above = append(a.above, m.leaf)
		}
	}
	if a.grown == nil {
		a.grown = make([]bool, len(a.load))
	}
	for n := m.leaf; n != nil; n = n.parent {
		for c, amount := range req.amounts {
			a.grown[n.id*a.width+c] = a.grown[n.id*a.width+c] || amount > 0
		}
	}
}

// Reside counts a bound pod again, or with -1 as evicted.
func (a *Account) Reside(pod *cluster.Pod, sign int) {
	if m, req := a.of(pod); m.counted != nil {
		a.add(m, req.amounts, int64(sign), pod.Terminating)
	}
}

// Tolerates reports whether the placed pods are within the limits that a bound pod counts towards.
func (a *Account) Tolerates(pod *cluster.Pod) bool {
	if a == nil || a.grown == nil {
		return true
	}
	m, req := a.of(pod)
	for n := m.counted; n != nil; n = n.parent {
		for c, load := range a.row(a.load, n) {
			if req.amounts[c] > 0 && load > n.limit[c] && a.grown[n.id*a.width+c] {
				return false
			}
		}
	}
	return true
}

// Allows reports whether the limits have room for some pending pods of one queue.
func (a *Account) Allows(pods []*cluster.Pod) bool {
	leaf, amounts := a.sum(pods)
	return leaf == nil || !a.Stops(pods[0]) && a.excess(leaf, amounts).amount == 0
}

// Stops reports whether a pod must wait behind another of its queue, whatever room there is.
func (a *Account) Stops(pod *cluster.Pod) bool { return a.stopped[a.leafOf(pod)] != nil }

// InOrder reports whether the pods of a pod's queue must be served strictly one after another.
func (a *Account) InOrder(pod *cluster.Pod) bool {
	leaf := a.leafOf(pod)
	return leaf != nil && leaf.Strict
}

// Entitled returns how many of some pending pods of one queue, in order, are within its share. If
// their standing does not say so too, none is while an earlier pod waits for that share.
func (a *Account) Entitled(pods []*cluster.Pod, standing bool) int {
	leaf, amounts := a.leafOf(pods[0]), make([]int64, a.width)
	if leaf == nil || a.claimed[leaf] && !standing {
		return 0
	}
	for i, pod := range pods {
		_, req := a.of(pod)
		addAll(amounts, req.amounts)
		if !a.withinShare(leaf, amounts) {
			return i
		}
	}
	return len(pods)
}

// Wait notes that a unit has had its turn and was not placed, which may keep later ones back until
// [Account.Rewind]. It says why if a limit is to blame, and otherwise returns "".
func (a *Account) Wait(order *Order, pods []*cluster.Pod, entitled bool) (why string) {
	leaf, amounts := a.sum(pods)
	if leaf == nil {
		return ""
	}
	if a.stopped == nil {
		a.stopped, a.claimed, a.keptFor = map[*node]*cluster.Pod{}, map[*node]bool{}, map[*node]*cluster.Pod{}
	}
	var keeps keeping
	for _, pod := range pods {
		keeps.share, keeps.limit = keeps.share || order.keepers[pod].share, keeps.limit || order.keepers[pod].limit
	}
	a.claimed[leaf] = a.claimed[leaf] || keeps.share || entitled
	if first := a.stopped[leaf]; first != nil {
		return fmt.Sprintf("%s keeps strictly to its order, and %v waits for its quota.", leaf.name, first.Key)
	}
	over := a.excess(leaf, amounts)
	if over.amount > 0 {
		why = a.describe(leaf, amounts, over)
	}
	if over.amount > 0 && leaf.Strict {
		a.stopped[leaf] = pods[0]
	}
	if keeps.limit {
		a.addLoad(leaf, amounts, 1)
		a.waiting = append(a.waiting, waiter{pods[0], cmp.Or(over.node, leaf), amounts})
		for n := leaf; n != nil; n = n.parent {
			a.keptFor[n] = cmp.Or(a.keptFor[n], pods[0])
		}
	}
	return why
}

// Rewind takes back what [Account.Wait] has noted.
func (a *Account) Rewind() {
	for _, w := range a.waiting {
		a.addLoad(a.leafOf(w.pod), w.amounts, -1)
	}
	a.waiting, a.stopped, a.claimed, a.keptFor = nil, nil, nil, nil
}

// describe names the limit that some amounts exceed.
func (a *Account) describe(leaf *node, amounts []int64, over excess) string {
	n, c, name := over.node, over.column, a.resourceOf(over.column)
	subject, limit := n.name+" has", "its limit of "+model.Amount(name, n.limit[c])
	if n != leaf {
		subject = leaf.name + " is within " + n.name + ", which has"
	}
	if c >= len(a.resources) {
		limit += " for pods that cannot be preempted"
	}
	load := a.row(a.load, n)[c]
	message := fmt.Sprintf("%s %s left of %s, and %s would be needed", subject, model.Quantity(name, max(n.limit[c]-load, 0)), limit, model.Quantity(name, amounts[c]))
	switch {
	case a.keptFor[n] != nil:
		message += fmt.Sprintf("; what is freed is reserved for %v", a.keptFor[n].Key)
	case a.empty.row(a.empty.load, n)[c] > 0:
		message += "; what other queues do not lend counts as used"
	}
	return message + "."
}
