package volume

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// state records how one attempt at a plan differs from the store.
type state struct {
	rules   *Rules
	pages   []*[pagesPerLeaf]page // made on first use
	blank   page
	holders map[*soloClaim]int
	settled []settlement    // by unbound claim
	taken   []labels.Bitset // by pool
	drawn   [][]int64       // by capacities and report, made on first use

	supplies  []supply
	givenBack int
	memo      memo

	volumesOf map[*v1.Pod][]volumeID // of the pods that have been evicted or nominated, mostly on trial
}

// pagesPerLeaf keeps the state of a small batch in a large cluster small.
const pagesPerLeaf = 32

// page holds the differences on one node.
type page struct {
	before    *attachments // made on first use
	withDisks []*Need
	evicted   []*v1.Pod
	reserved  []*v1.Pod
	mounts    map[volumeID]int
	attached  counts
}

// counts are numbers of volumes by driver. A node has few drivers.
type counts []driverCount

type driverCount struct {
	driver  string
	volumes int
}

func (c counts) of(driver string) int {
	for _, count := range c {
		if count.driver == driver {
			return count.volumes
		}
	}
	return 0
}

func (c *counts) add(driver string, volumes int) {
	if i := slices.IndexFunc(*c, func(count driverCount) bool { return count.driver == driver }); i >= 0 {
		(*c)[i].volumes += volumes
	} else {
		*c = append(*c, driverCount{driver, volumes})
	}
}

// grant is what a pod does about its unbound claims, and then about its draws.
type grant struct {
	need  *Need
	picks []pick
}

func (g *grant) Need() rule.Need { return g.need }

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

// NewState starts an attempt in which nothing is placed yet. It serves the needs made so far.
func (r *Rules) NewState() rule.State {
	s := &state{
		rules: r, pages: make([]*[pagesPerLeaf]page, len(r.Nodes)/pagesPerLeaf+1), holders: map[*soloClaim]int{}, drawn: make([][]int64, len(r.capacities)),
		settled: make([]settlement, len(r.unbound)), taken: make([]labels.Bitset, len(r.pools)), supplies: make([]supply, r.supplies),
		memo: memo{byNeed: make([]findings, len(r.needs))},
	}
	for _, c := range r.unbound {
		s.settled[c.id] = c.initial
	}
	return s
}

// Check returns why the need cannot be met on a node of its masks, or "".
func (s *state) Check(need rule.Need, node int32) string {
	n := need.(*Need)
	known := s.findings(n)
	if known == nil {
		return s.check(n, node)
	}
	if known.passed.Has(int(node)) {
		return ""
	}
	reason := s.check(n, node)
	if reason != "" {
		known.open.Remove(int(node))
	} else if len(n.draws) == 0 { // which pods on other nodes may leave no room for
		known.passed.Add(int(node))
	}
	return reason
}

func (s *state) check(n *Need, node int32) (reason string) {
	if len(n.disks) > 0 && s.diskInUse(n, node) {
		return reasonDisk
	}
	for _, c := range n.solo {
		if c.holders+s.holders[c] > 0 {
			return reasonInUse
		}
	}
	for i := range n.demands {
		if s.exceeds(&n.demands[i], node) {
			return reasonLimit
		}
	}
	if len(n.unbound)+len(n.draws) > 0 {
		var room [smallPod]pick
		_, reason = s.match(room[:0], n, node)
	}
	return reason
}

func (s *state) Choose(need rule.Need, node int32) rule.Grant {
	n := need.(*Need)
	if len(n.unbound)+len(n.draws) == 0 {
		return &n.plain
	}
	picks, reason := s.match(nil, n, node)
	if reason != "" {
		panic("volume: Choose without a passing Check: " + reason)
	}
	return &grant{n, picks}
}

// Adopt chooses as ever, since kube-scheduler's rules leave no choice.
func (s *state) Adopt(need rule.Need, node int32, _ *v1.Pod, _ *model.Bindings) rule.Grant {
	if s.Check(need, node) != "" {
		return nil
	}
	return s.Choose(need, node)
}

func (s *state) Confirms(g rule.Grant, node int32) bool {
	var room [smallPod]pick
	picks, _ := s.match(room[:0], g.(*grant).need, node)
	return slices.Equal(picks, g.(*grant).picks) && s.Check(g.Need(), node) == ""
}

func (s *state) Apply(g rule.Grant, node int32, sign int) {
	n, picks := g.(*grant).need, g.(*grant).picks
	s.change(n, node, sign)
	s.memo.note(node)
	for i, p := range picks {
		if p.from != nil {
			s.drawnFrom(p.from)[p.report] += int64(sign) * p.size
		}
		if p.from != nil && sign < 0 && (p.from.overlap || p.from.reports[p.report].nodes > 1) {
			s.memo.forget()
		}
		if i < len(n.unbound) {
			s.settle(n.unbound[i], p, node, sign)
		}
	}
}

// Reside leaves an evicted pod's claims bound, and detaches the volumes that no other pod there mounts.
func (s *state) Reside(pod *v1.Pod, node int32, sign int) {
	if s.rules.frozen && node >= 0 {
		p := s.page(node)
		p.evicted = edit(p.evicted, pod, -sign)
		s.reside(pod, node, sign)
	}
}

// Nominate counts a pod's volumes whatever the state of its claims.
func (s *state) Nominate(pod *v1.Pod, node int32, sign int) {
	if s.rules.frozen {
		p := s.page(node)
		p.reserved = edit(p.reserved, pod, sign)
		s.reside(pod, node, sign)
	}
}

func (s *state) reside(pod *v1.Pod, node int32, delta int) {
	r := s.rules
	s.memo.note(node)
	volumes, known := s.volumesOf[pod]
	if !known {
		if s.volumesOf == nil {
			s.volumesOf = map[*v1.Pod][]volumeID{}
		}
		volumes = r.podVolumes(pod)
		s.volumesOf[pod] = volumes
	}
	for _, v := range volumes {
		s.mount(node, v, delta)
	}
	var held []*soloClaim
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			if c := r.solo[model.NewKey(pod.Namespace, source.ClaimName)]; c != nil && !slices.Contains(held, c) {
				held = append(held, c)
				s.holders[c] += delta
			}
		}
	}
}

func (s *state) change(n *Need, node int32, delta int) {
	if len(n.disks) > 0 {
		p := s.page(node)
		p.withDisks = edit(p.withDisks, n, delta)
	}
	for _, c := range n.solo {
		s.holders[c] += delta
	}
	for _, d := range n.demands {
		s.page(node).attached.add(d.driver, delta*d.private)
		for _, v := range d.shared {
			s.mount(node, v, delta)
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

func (s *state) page(node int32) *page {
	leaf := &s.pages[node/pagesPerLeaf]
	if *leaf == nil {
		*leaf = new([pagesPerLeaf]page)
	}
	return &(*leaf)[node%pagesPerLeaf]
}

// peek is page for reading, and makes none.
func (s *state) peek(node int32) *page {
	if leaf := s.pages[node/pagesPerLeaf]; leaf != nil {
		return &leaf[node%pagesPerLeaf]
	}
	return &s.blank
}

func (s *state) drawnFrom(c *capacities) []int64 {
	if s.drawn[c.id] == nil {
		s.drawn[c.id] = make([]int64, len(c.reports))
	}
	return s.drawn[c.id]
}

func (s *state) diskInUse(n *Need, node int32) bool {
	p := s.peek(node)
	for _, pod := range s.rules.host(int(node)).withDisks {
		if anyConflict(n.disks, disksOf(pod)) && !slices.Contains(p.evicted, pod) {
			return true
		}
	}
	return slices.ContainsFunc(p.withDisks, func(other *Need) bool { return anyConflict(n.disks, other.disks) }) ||
		slices.ContainsFunc(p.reserved, func(pod *v1.Pod) bool { return anyConflict(n.disks, disksOf(pod)) })
}

// match appends a pick for each unbound claim, and then for each draw. Smaller claims choose first, each
// the smallest volume that will do, and those left over are provisioned.
func (s *state) match(picks []pick, n *Need, node int32) (_ []pick, reason string) {
	for _, c := range n.unbound {
		p := pick{before: s.settled[c.id], position: -1}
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
			p.position = c.choice.best(int(node), s.taken[c.choice.pool.id], picks)
			if p.position >= 0 {
				p.volume = &c.choice.pool.offers[p.position]
			} else if (len(picks) == 0 || n.alike) && !c.zones.Has(int(node)) {
				s.runOut(n, node)
			}
		}
		if p.volume == nil && !c.zones.Has(int(node)) {
			return nil, reasonNoVolume
		}
		if p.volume == nil && !c.roomy.Has(int(node)) {
			return nil, reasonNoSpace
		}
		fresh := p.volume == nil && p.before.node == anyNode && (c.alike || !slices.Contains(n.unbound[:len(picks)], c))
		if fresh && !s.findRoom(&p, c.draw, node, picks) {
			return nil, reasonNoSpace
		}
		picks = append(picks, p)
	}
	for _, d := range n.draws {
		p := pick{position: -1}
		if !s.findRoom(&p, d, node, picks) {
			return nil, reasonNoSpace
		}
		picks = append(picks, p)
	}
	return picks, ""
}

// findRoom fills in the capacity that a pick draws on, beside the pod's earlier picks, and
// reports whether there is enough.
func (s *state) findRoom(p *pick, d draw, node int32, earlier []pick) bool {
	if d.from == nil {
		return true
	}
	p.from, p.size = d.from, d.size
	p.report = d.source(node, func(report int32) int64 {
		taken := s.drawnFrom(d.from)[report]
		for _, other := range earlier {
			if other.drawing == (drawing{d.from, report}) {
				taken += other.size
			}
		}
		return taken
	})
	return p.report >= 0
}

func isPicked(picks []pick, volume *offer) bool {
	return slices.ContainsFunc(picks, func(p pick) bool { return p.volume == volume })
}

// settle records a pick, or undoes it.
func (s *state) settle(c *unbound, p pick, node int32, sign int) {
	switch now := &s.settled[c.id]; {
	case c.alike:
	case sign < 0:
		*now = p.before
	case p.volume == nil:
		now.node = node
	case now.volume == nil:
		now.volume = p.volume
	}
	if p.position < 0 {
		return
	}
	pool := c.choice.pool
	if s.taken[pool.id] == nil {
		s.taken[pool.id] = labels.NewBitset(len(pool.offers))
	}
	s.taken[pool.id][p.position/64] ^= 1 << (p.position % 64)
	if sign < 0 {
		s.givenBack++
	}
}
