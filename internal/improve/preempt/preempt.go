// Package preempt seats pods and gangs by evicting running pods that they outrank.
package preempt

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/ledger"
	"github.com/flowsched/flowsched/internal/place/joint"
	"github.com/flowsched/flowsched/internal/place/pack"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// Evictor makes the evictions of one ledger, whose problem must list the running pods.
type Evictor struct {
	*ledger.Ledger
	ctx    context.Context
	picker *pack.Picker
	placer *joint.Placer
	mix    *pack.Mix

	// Entitled reports whether a class may evict on the grounds of its queue's share.
	Entitled func(*problem.Class) bool

	onlyShare bool // for now, priority is no ground
	waived    bool // the budgets are, for a pod that fits no other way
	pending   map[gang.Key]*problem.Gang
	struck    []*problem.Gang  // those of them that have lost running members, if only on trial
	spanning  []*problem.Class // whose grants may rest on the pods of any node
	remote    []*problem.Class // whose grants those may bear on at all

	// What is remembered from one search to the next.
	holdings   []holding     // by node, made on first use
	cursor     ledger.Cursor // of the holdings
	writeOffs  []writeOff    // in the order in which they were made
	loans      int           // of the account, as of those
	blocked    map[blockKey]*blocked
	pillars    []pillars     // by counter; nil until one is found
	propped    labels.Bitset // the nodes with pillars where a class has found no option
	ceilings   map[rights]*ceilings
	priorities []int32 // of the running pods, ascending; made on first use
	floors     map[string]*floors
	guesses    map[guessKey]*guesses

	// The work so far.
	listings int  // of leads
	looked   int  // at nodes
	inVain   int  // of those, for gangs that did not start
	cleared  int  // pods evicted on trial, for all gangs together
	hasty    bool // see maxInVain

	// Scratch.
	listed  []domain
	leaving []ledger.Occupant
}

// New returns an evictor.
func New(ctx context.Context, l *ledger.Ledger, mix *pack.Mix, picker *pack.Picker, placer *joint.Placer) *Evictor {
	e := &Evictor{
		Ledger: l, ctx: ctx, picker: picker, placer: placer, mix: mix, Entitled: func(c *problem.Class) bool { return c.Entitled },
		pending: map[gang.Key]*problem.Gang{}, holdings: make([]holding, len(l.Nodes)), floors: map[string]*floors{}, guesses: map[guessKey]*guesses{},
		blocked: map[blockKey]*blocked{}, ceilings: map[rights]*ceilings{},
	}
	for _, g := range l.Gangs {
		e.pending[g.Key] = g
	}
	for _, c := range l.Classes {
		if c.Has(func(t *rule.Traits) bool { return t.Spanning }) {
			e.spanning = append(e.spanning, c)
		}
		if isRemote(c) {
			e.remote = append(e.remote, c)
		}
	}
	return e
}

// occupants returns running pods, the most important first.
func (e *Evictor) occupants(pods []*cluster.Pod) []ledger.Occupant {
	all := make([]ledger.Occupant, len(pods))
	for i, pod := range pods {
		all[i] = e.Resident(pod)
	}
	slices.SortFunc(all, byImportance)
	return all
}

func byImportance(a, b ledger.Occupant) int { return queue.Compare(a.Pod, b.Pod) }

func harmOf(victims []ledger.Occupant) (harm queue.Harm) {
	for _, victim := range victims {
		harm = harm.With(victim.Pod)
	}
	return harm
}

// option is a node, and who must leave for a pod to fit there.
type option struct {
	node    int32
	victims []ledger.Occupant
	harm    queue.Harm
}

func (a option) compare(b option) int {
	return cmp.Or(a.harm.Compare(b.harm), cmp.Compare(a.node, b.node))
}

// Fill seats up to n pods of the class within a set of nodes, or anywhere if that is
// nil, evicting only for those that fit no other way. It returns how many.
func (e *Evictor) Fill(c *problem.Class, n int32, within labels.Bitset) int32 {
	var seated int32
	if e.Entitled(c) { // what was lent is taken back before its own queue loses anything
		e.onlyShare = true
		seated = e.fill(c, n, within)
		e.onlyShare = false
	}
	seated += e.fill(c, n-seated, within)
	if seated < n && e.Running.Waivable {
		e.waived = true
		seated += e.fill(c, n-seated, within)
		e.waived = false
	}
	return seated
}

func (e *Evictor) grounds(c *problem.Class) queue.Grounds {
	return queue.Grounds{Priority: !e.onlyShare, Share: e.Entitled(c)}
}

func (e *Evictor) fill(c *problem.Class, n int32, within labels.Bitset) int32 {
	s, left := &search{Evictor: e, class: c, within: within}, n-e.picker.Fill(c, n, within)
	// Once the options run out, the evictions made meanwhile may have opened new ones.
	for before := int32(0); left > 0 && left != before && c.Preempts && e.ctx.Err() == nil && e.Account.HasVictims(c.First, e.grounds(c)); {
		before = left
		left -= s.run(left)
		if left == before && e.propped != nil && !s.thorough {
			before, s.thorough = 0, true
		}
	}
	return n - left
}
