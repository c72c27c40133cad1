package pack

import "slices"

// nodesPerPartner is how many nodes are quicker to scan than a pod's node is to list. See BenchmarkAwkward/pairs_drawn_to_a_host.
const nodesPerPartner = 16

// partners lists the nodes that have a pod which attracts the class, so that a scan need not go on to find them.
type partners struct {
	spots  []spot // ascending
	missed int64  // what the attractions cost on any other node
	many   bool   // so none is listed
}

// spot is a node, and orders nodes by their groups.
type spot int64

func spotOf(group, node int32) spot { return spot(group)<<32 | spot(node) }

func (s spot) node() int32 { return int32(s) }

func (p *Picker) findPartners() {
	found := partners{spots: p.partners.spots[:0]}
	for _, s := range p.class.LocalSoft {
		if !s.Attracts || !p.style.scans() || !p.style.Serves(p.class) {
			continue
		}
		tally := p.ledger.Tally(s.Counter)
		if int(tally.Sum)*nodesPerPartner > len(p.ledger.Nodes) {
			p.partners = partners{spots: found.spots[:0], many: true}
			return
		}
		found.missed += 2 * s.Weight
		for _, domain := range tally.Occupied() {
			node := s.Members(domain)[0]
			found.spots = append(found.spots, spotOf(p.groups.Of[node], node))
		}
	}
	slices.Sort(found.spots)
	found.spots = slices.Compact(found.spots)
	p.partners = found
}

func (p *partners) in(group int32) []spot {
	if len(p.spots) == 0 {
		return nil
	}
	from, _ := slices.BinarySearch(p.spots, spotOf(group, 0))
	to, _ := slices.BinarySearch(p.spots, spotOf(group+1, 0))
	return p.spots[from:to]
}
