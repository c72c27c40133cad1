package ledger

import "slices"

// count has a pod come to a node, or leave it, in some counters. They are in ascending order.
func (l *Ledger) count(counters []int32, node int32, sign int8) {
	const manyCounters, largeShare = 64, 4
	if len(counters) > manyCounters && len(counters)*largeShare > len(l.Counters) {
		if few := l.fewOn(node); few != nil {
			for _, id := range few {
				if _, counts := slices.BinarySearch(counters, id); counts {
					l.add(id, node, l.Counters[id].Domain[node], sign)
				}
			}
			return
		}
	}
	for _, id := range counters {
		if domain := l.Counters[id].DomainOf(node); domain >= 0 {
			l.add(id, node, domain, sign)
		}
	}
}

// fewOn returns the counters that count anything on a node, or nil unless those are a small share of all.
// They are where each workload spreads among all the pods of its own nodes.
func (l *Ledger) fewOn(node int32) []int32 {
	const smallShare = 16
	if l.covering == nil {
		l.covering = map[int32][]int32{}
	}
	few, known := l.covering[node]
	if known {
		return few
	}
	few = []int32{}
	for id, counter := range l.Counters {
		if counter.DomainOf(node) >= 0 {
			few = append(few, int32(id))
		}
		if len(few)*smallShare > len(l.Counters) {
			few = nil
			break
		}
	}
	l.covering[node] = few
	return few
}

func (l *Ledger) add(counter, node, domain int32, sign int8) {
	if !l.owned[counter] {
		l.tallies[counter], l.owned[counter] = l.tallies[counter].Clone(), true
	}
	l.tallies[counter].Add(domain, int32(sign))
	if l.occupied != nil {
		l.noteOccupied(counter, node, domain)
	}
}
