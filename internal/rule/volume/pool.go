package volume

import (
	"cmp"
	"math/bits"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
	"github.com/flowsched/flowsched/labels"
)

// pool is the free volumes of one class. Those that the same nodes can reach lie
// together, smallest first, so the best of them is the first set bit of a span.
type pool struct {
	id      int
	offers  []offer
	volumes []*v1.PersistentVolume // by offer
	spans   [][]span               // by node; nil for an empty pool
	shelves []*shelf               // by offer
	sizes   []int64                // distinct and ascending
	choices map[string]*choice

	kinds    map[string]labels.Bitset // the offers that suit a claim, but for its size and selector
	labelled *labels.Index            // made on first use
}

// span is the positions from lo to hi-1 of a pool.
type span struct{ lo, hi int }

// shelf is the end of a span, and the nodes that reach it.
type shelf struct {
	hi    int
	nodes []int
}

// choice is the part of a pool that satisfies a claim.
type choice struct {
	id    int // of its supply
	pool  *pool
	fits  labels.Bitset // by offer
	nodes *nodeSet      // that reach one of them, or for which the class provisions
}

func compareOffers(a, b *offer) int {
	return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.name, b.name))
}

func (r *Rules) pool(class string) *pool {
	if p := r.pools[class]; p != nil {
		return p
	}
	p := &pool{id: len(r.pools), choices: map[string]*choice{}, kinds: map[string]labels.Bitset{}}
	r.pools[class] = p
	for _, pv := range r.store.available.Members(class) {
		if r.Ctx.Err() != nil { // then nothing is made of these rules
			p.offers = nil
			break
		}
		p.offers = append(p.offers, r.offer(pv))
	}
	if len(p.offers) == 0 {
		return p
	}
	slices.SortFunc(p.offers, func(a, b offer) int { return cmp.Or(cmp.Compare(a.nodes.id, b.nodes.id), compareOffers(&a, &b)) })
	p.spans = make([][]span, len(r.Nodes))
	lo := 0
	for i, o := range p.offers {
		p.volumes, p.sizes = append(p.volumes, r.volume(o.name)), append(p.sizes, o.size)
		if i+1 < len(p.offers) && p.offers[i+1].nodes == o.nodes {
			continue
		}
		s := &shelf{i + 1, slices.Collect(o.nodes.All())}
		for _, node := range s.nodes {
			p.spans[node] = append(p.spans[node], span{lo, s.hi})
		}
		for ; lo < s.hi; lo++ {
			p.shelves = append(p.shelves, s)
		}
	}
	slices.Sort(p.sizes)
	p.sizes = slices.Compact(p.sizes)
	return p
}

// choice returns the free volumes that satisfy a claim. Like claims share one.
func (r *Rules) choice(m claim.Mount) (*choice, error) {
	spec, p := &m.Claim.Spec, r.pool(m.Class.Name)
	selector, valid := match.Convert(spec.Selector)
	if !valid && spec.Selector != nil {
		_, err := metav1.LabelSelectorAsSelector(spec.Selector)
		return nil, err
	}
	kind := model.AppendText(nil, volumeMode(spec.VolumeMode), text(spec.VolumeAttributesClassName))
	for _, mode := range spec.AccessModes {
		kind = model.AppendText(kind, string(mode))
	}
	size := requestedSize(m.Claim)
	tooSmall, _ := slices.BinarySearch(p.sizes, size)
	key := string(model.AppendInt(model.AppendText(nil, string(kind), selector.String()), tooSmall))
	if c := p.choices[key]; c != nil {
		return c, nil
	}
	c := &choice{id: r.supplies, pool: p, fits: p.ofKind(string(kind), m.Claim).Clone(), nodes: r.provisionable(m.Class)}
	if len(selector) > 0 {
		c.fits.And(p.index().Select(selector))
	}
	for i := range c.fits.All() {
		if p.offers[i].size < size {
			c.fits.Remove(i)
		}
	}
	if p.spans != nil {
		c.nodes = r.intern(c.reach())
	}
	p.choices[key] = c
	r.supplies++
	return c, nil
}

func (p *pool) ofKind(kind string, c *v1.PersistentVolumeClaim) labels.Bitset {
	offers, known := p.kinds[kind]
	if known {
		return offers
	}
	offers = labels.NewBitset(len(p.offers))
	for i, pv := range p.volumes {
		lacks := func(mode v1.PersistentVolumeAccessMode) bool { return !slices.Contains(pv.Spec.AccessModes, mode) }
		if ofKind(pv, c) && !slices.ContainsFunc(c.Spec.AccessModes, lacks) {
			offers.Add(i)
		}
	}
	p.kinds[kind] = offers
	return offers
}

func (p *pool) index() *labels.Index {
	if p.labelled == nil {
		sets := make([]map[string]string, len(p.volumes))
		for i, pv := range p.volumes {
			sets[i] = pv.Labels
		}
		p.labelled = labels.NewIndex(sets)
	}
	return p.labelled
}

// reach returns the choice's nodes so far, and those that reach one of its volumes.
func (c *choice) reach() labels.Bitset {
	nodes, p := c.nodes.Clone(), c.pool
	for i := c.next(0, len(p.offers), nil); i >= 0; i = c.next(p.shelves[i].hi, len(p.offers), nil) {
		for _, node := range p.shelves[i].nodes {
			nodes.Add(node)
		}
	}
	return nodes
}

// best returns the position of the smallest volume that the node reaches and that
// is neither taken nor picked, or -1.
func (c *choice) best(node int, taken labels.Bitset, picked []pick) int {
	best, p := -1, c.pool
	if p.spans == nil {
		return best
	}
	for _, s := range p.spans[node] {
		i := c.next(s.lo, s.hi, taken)
		for i >= 0 && isPicked(picked, &p.offers[i]) {
			i = c.next(i+1, s.hi, taken)
		}
		if i >= 0 && (best < 0 || compareOffers(&p.offers[i], &p.offers[best]) < 0) {
			best = i
		}
	}
	return best
}

// next returns the first position from lo to hi-1 that fits and is not taken, or -1.
func (c *choice) next(lo, hi int, taken labels.Bitset) int {
	for ; lo < hi; lo = lo&^63 + 64 {
		word := c.fits[lo>>6]
		if taken != nil {
			word &^= taken[lo>>6]
		}
		word >>= lo & 63
		if word != 0 {
			if i := lo + bits.TrailingZeros64(word); i < hi {
				return i
			}
			break
		}
	}
	return -1
}
