package volume

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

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
	choices map[string]*choice
}

// span is the positions from lo to hi-1 of a pool.
type span struct{ lo, hi int }

// choice is the part of a pool that satisfies a claim.
type choice struct {
	id    int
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
	p := &pool{id: len(r.pools), choices: map[string]*choice{}}
	r.pools[class] = p
	for _, pv := range r.store.available.Members(class) {
		p.offers = append(p.offers, r.offer(pv))
	}
	if len(p.offers) == 0 {
		return p
	}
	slices.SortFunc(p.offers, func(a, b offer) int { return cmp.Or(cmp.Compare(a.nodes.id, b.nodes.id), compareOffers(&a, &b)) })
	p.spans = make([][]span, len(r.Nodes))
	lo := 0
	for i, o := range p.offers {
		p.volumes = append(p.volumes, r.volume(o.name))
		if i+1 == len(p.offers) || p.offers[i+1].nodes != o.nodes {
			for node := range o.nodes.All() {
				p.spans[node] = append(p.spans[node], span{lo, i + 1})
			}
			lo = i + 1
		}
	}
	return p
}

// choice returns the free volumes that satisfy a claim. Like claims share one.
func (r *Rules) choice(m claim.Mount) (*choice, error) {
	spec, p := &m.Claim.Spec, r.pool(m.Class.Name)
	selector := k8slabels.Everything()
	if spec.Selector != nil {
		var err error
		selector, err = metav1.LabelSelectorAsSelector(spec.Selector)
		if err != nil {
			return nil, err
		}
	}
	key := model.AppendText(nil, strconv.FormatInt(requestedSize(m.Claim), 10), volumeMode(spec.VolumeMode), text(spec.VolumeAttributesClassName), selector.String())
	for _, mode := range spec.AccessModes {
		key = model.AppendText(key, string(mode))
	}
	if c := p.choices[string(key)]; c != nil {
		return c, nil
	}
	c := &choice{id: r.choices, pool: p, fits: labels.NewBitset(len(p.offers)), nodes: r.provisionable(m.Class)}
	for i, pv := range p.volumes {
		lacks := func(mode v1.PersistentVolumeAccessMode) bool { return !slices.Contains(pv.Spec.AccessModes, mode) }
		if suits(pv, m.Claim) && selector.Matches(k8slabels.Set(pv.Labels)) && !slices.ContainsFunc(spec.AccessModes, lacks) {
			c.fits.Add(i)
		}
	}
	if p.spans != nil {
		c.nodes = r.intern(r.where(func(node int) bool { return c.nodes.Has(node) || c.best(node, nil, nil) >= 0 }))
	}
	p.choices[string(key)] = c
	r.choices++
	return c, nil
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
