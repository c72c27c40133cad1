package volume

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/labels"
)

// Book records how one attempt at a plan differs from the store. It is not safe
// for concurrent use.
type Book struct {
	rules   *Rules
	pages   map[int32]*page
	holders map[*soloClaim]int
	settled []settlement    // by unbound claim
	taken   []labels.Bitset // by pool
	history map[placement][][]pick
	drawn   map[drawing]int64

	supplies  []supply // by choice
	givenBack int
}

// page holds the differences on one node.
type page struct {
	withDisks []*Need
	evicted   []*v1.Pod
	reserved  []*v1.Pod
	mounts    map[volumeID]int
	attached  map[string]int // by driver
}

type placement struct {
	need *Need
	node int32
}

// pick is what a pod does about one unbound claim.
type pick struct {
	before   settlement
	volume   *offer // nil: provision
	position int    // of volume in the claim's pool, or -1 if it was set aside already
	drawing         // if its volume is to be provisioned from a reported capacity
	size     int64
}

// drawing names one report of a class's capacity.
type drawing struct {
	from   *capacities
	report int32
}

// smallPod is the number of unbound claims that Check handles without allocating.
const smallPod = 8

// NewBook starts an attempt in which nothing is placed yet. It serves the needs made so far.
func (r *Rules) NewBook() *Book {
	b := &Book{
		rules: r, pages: map[int32]*page{}, holders: map[*soloClaim]int{}, history: map[placement][][]pick{}, drawn: map[drawing]int64{},
		settled: make([]settlement, len(r.unbound)), taken: make([]labels.Bitset, len(r.pools)), supplies: make([]supply, r.choices),
	}
	for _, c := range r.unbound {
		b.settled[c.id] = c.initial
	}
	return b
}

// Check returns why the need cannot be met on a node of its masks, or "".
func (b *Book) Check(n *Need, node int32) (reason string) {
	if len(n.disks) > 0 && b.diskInUse(n, node) {
		return reasonDisk
	}
	for _, c := range n.solo {
		if c.holders+b.holders[c] > 0 {
			return reasonInUse
		}
	}
	for i := range n.demands {
		if b.exceeds(&n.demands[i], node) {
			return reasonLimit
		}
	}
	if len(n.unbound)+len(n.draws) > 0 {
		var room [smallPod]pick
		_, reason = b.match(room[:0], n, node)
	}
	return reason
}

// Add places a pod that has passed Check, and returns its bindings.
func (b *Book) Add(n *Need, node int32) []Binding {
	b.change(n, node, 1)
	if len(n.unbound)+len(n.draws) == 0 {
		return nil
	}
	picks, reason := b.match(nil, n, node)
	if reason != "" {
		panic("volume: Add without a passing Check: " + reason)
	}
	b.history[placement{n, node}] = append(b.history[placement{n, node}], picks)
	b.charge(picks, 1)
	var bindings []Binding
	for i, c := range n.unbound {
		if binding := b.settle(c, picks[i], node); !slices.Contains(n.unbound[:i], c) {
			bindings = append(bindings, binding)
		}
	}
	return bindings
}

// Remove undoes the latest Add of the need on the node.
func (b *Book) Remove(n *Need, node int32) {
	b.change(n, node, -1)
	if len(n.unbound)+len(n.draws) == 0 {
		return
	}
	history := b.history[placement{n, node}]
	b.history[placement{n, node}] = history[:len(history)-1]
	b.charge(history[len(history)-1], -1)
	for i, p := range history[len(history)-1][:len(n.unbound)] {
		c := n.unbound[i]
		b.settled[c.id] = p.before
		if p.position >= 0 {
			b.taken[c.choice.pool.id][p.position>>6] &^= 1 << (p.position & 63)
			b.givenBack++
		}
	}
}

// Evict takes a bound pod off its node. Its claims stay bound, and the volumes that
// no other pod there mounts are detached.
func (b *Book) Evict(pod *v1.Pod, node int32) { b.move(pod, node, -1) }

// Restore undoes Evict.
func (b *Book) Restore(pod *v1.Pod, node int32) { b.move(pod, node, 1) }

// Reserve counts a nominated pod as being on its node, whatever the state of its
// claims. A delta of -1 undoes one of 1.
func (b *Book) Reserve(pod *v1.Pod, node int32, delta int) {
	if b.rules.frozen && Uses(pod) {
		p := b.page(node)
		p.reserved = edit(p.reserved, pod, delta)
		b.reside(pod, node, delta)
	}
}

func (b *Book) move(pod *v1.Pod, node int32, delta int) {
	if b.rules.frozen && Uses(pod) {
		p := b.page(node)
		p.evicted = edit(p.evicted, pod, -delta)
		b.reside(pod, node, delta)
	}
}

func (b *Book) reside(pod *v1.Pod, node int32, delta int) {
	r := b.rules
	for _, v := range r.store.podVolumes(pod) {
		b.mount(node, v, delta)
	}
	var held []*soloClaim
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			if c := r.solo[nameIn(pod.Namespace, source.ClaimName)]; c != nil && !slices.Contains(held, c) {
				held = append(held, c)
				b.holders[c] += delta
			}
		}
	}
}

func (b *Book) change(n *Need, node int32, delta int) {
	if len(n.disks) > 0 {
		p := b.page(node)
		p.withDisks = edit(p.withDisks, n, delta)
	}
	for _, c := range n.solo {
		b.holders[c] += delta
	}
	for _, d := range n.demands {
		b.page(node).attached[d.driver] += delta * d.private
		for _, v := range d.shared {
			b.mount(node, v, delta)
		}
	}
}

// edit adds value to list or, for a negative delta, takes one copy out.
func edit[T comparable](list []T, value T, delta int) []T {
	if delta > 0 {
		return append(list, value)
	}
	i := slices.Index(list, value)
	return slices.Delete(list, i, i+1)
}

func (b *Book) page(node int32) *page {
	if b.pages[node] == nil {
		b.pages[node] = &page{mounts: map[volumeID]int{}, attached: map[string]int{}}
	}
	return b.pages[node]
}

func (b *Book) diskInUse(n *Need, node int32) bool {
	p := b.pages[node]
	for _, r := range b.rules.host(int(node)).residents {
		if anyConflict(n.disks, r.disks) && (p == nil || !slices.Contains(p.evicted, r.pod)) {
			return true
		}
	}
	return p != nil && (slices.ContainsFunc(p.withDisks, func(other *Need) bool { return anyConflict(n.disks, other.disks) }) ||
		slices.ContainsFunc(p.reserved, func(pod *v1.Pod) bool { return anyConflict(n.disks, disksOf(pod)) }))
}

// match appends a pick for each unbound claim, and then for each draw. Smaller claims choose first, each
// the smallest volume that will do, and those left over are provisioned.
func (b *Book) match(picks []pick, n *Need, node int32) (_ []pick, reason string) {
	for _, c := range n.unbound {
		p := pick{before: b.settled[c.id], position: -1}
		switch own := p.before.volume; {
		case p.before.node != anyNode:
			if p.before.node != node {
				return nil, reasonNoVolume
			}
		case own != nil && !isPicked(picks, own):
			if own.nodes.Has(int(node)) {
				p.volume = own
			}
		default:
			if p.position = c.choice.best(int(node), b.taken[c.choice.pool.id], picks); p.position >= 0 {
				p.volume = &c.choice.pool.offers[p.position]
			} else if len(picks) == 0 && !c.zones.Has(int(node)) {
				b.runOut(c.choice, node)
			}
		}
		if p.volume == nil && !c.zones.Has(int(node)) {
			return nil, reasonNoVolume
		}
		if p.volume == nil && !c.roomy.Has(int(node)) {
			return nil, reasonNoSpace
		}
		fresh := p.volume == nil && p.before.node == anyNode && !slices.Contains(n.unbound[:len(picks)], c)
		if fresh && !b.findRoom(&p, c.draw, node, picks) {
			return nil, reasonNoSpace
		}
		picks = append(picks, p)
	}
	for _, d := range n.draws {
		p := pick{position: -1}
		if !b.findRoom(&p, d, node, picks) {
			return nil, reasonNoSpace
		}
		picks = append(picks, p)
	}
	return picks, ""
}

// findRoom fills in the capacity that a pick draws on, beside the pod's earlier picks, and
// reports whether there is enough.
func (b *Book) findRoom(p *pick, d draw, node int32, earlier []pick) bool {
	if d.from == nil {
		return true
	}
	p.from, p.size = d.from, d.size
	p.report = d.source(node, func(report int32) int64 {
		taken := b.drawn[drawing{d.from, report}]
		for _, other := range earlier {
			if other.drawing == (drawing{d.from, report}) {
				taken += other.size
			}
		}
		return taken
	})
	return p.report >= 0
}

func (b *Book) charge(picks []pick, sign int64) {
	for _, p := range picks {
		if p.from != nil {
			b.drawn[p.drawing] += sign * p.size
		}
	}
}

func isPicked(picks []pick, volume *offer) bool {
	return slices.ContainsFunc(picks, func(p pick) bool { return p.volume == volume })
}

func (b *Book) settle(c *unbound, p pick, node int32) Binding {
	s, binding := b.settled[c.id], Binding{Claim: c.name.name}
	if p.volume == nil {
		s.node = node
	} else if binding.Volume = p.volume.name; s.volume == nil {
		s.volume = p.volume
	}
	if p.position >= 0 {
		pool := c.choice.pool
		if b.taken[pool.id] == nil {
			b.taken[pool.id] = labels.NewBitset(len(pool.offers))
		}
		b.taken[pool.id].Add(p.position)
	}
	b.settled[c.id] = s
	return binding
}
