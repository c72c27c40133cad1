package flowsched

import (
	"slices"
	"sync"

	"github.com/flowsched/flowsched/internal/engine"
)

// maxCopied is the longest list of pending pods that each plan has a copy of. To copy a longer
// one would cost more than the rest of a small plan.
const maxCopied = 128

// pendingList converts the pending pods of one plan after another, at the cost of what has changed.
type pendingList struct {
	mu        sync.Mutex
	last      []engine.Pending
	converted []Pending // once handed out, only ever appended to or replaced
}

func (l *pendingList) convert(list []engine.Pending) []Pending {
	if len(list) == 0 {
		return []Pending{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	last, from := l.last[:min(len(l.last), len(list))], 0
	switch {
	case len(last) == 0 || l.rearranged():
		last, l.converted = nil, make([]Pending, 0, len(list))
	case len(last) == len(l.last) && &last[0] == &list[0]:
		from = len(last)
	case len(l.last) <= maxCopied: // so it has not been handed out
		l.converted = l.converted[:len(last)]
	default:
		l.converted = slices.Clone(l.converted[:len(last)])
	}
	l.converted = slices.Grow(l.converted, len(list)-len(last))[:len(list)]
	first := map[*engine.Why]int{}
	for i := from; i < len(list); i++ {
		if i < len(last) && last[i] == list[i] {
			continue
		}
		if j, seen := first[list[i].Why]; seen {
			l.converted[i] = l.converted[j]
			l.converted[i].PodRef = PodRef(*list[i].Ref)
		} else {
			l.converted[i], first[list[i].Why] = publicPending(list[i]), i
		}
	}
	l.last = list
	if len(list) <= maxCopied {
		return slices.Clone(l.converted)
	}
	return slices.Clip(l.converted)
}

// rearranged reports whether a caller has sorted or filtered a shared list in place. Either shows
// at its end, or at many places.
func (l *pendingList) rearranged() bool {
	const samples = 64
	for i := len(l.last) - 1; i >= 0 && len(l.last) > maxCopied; i -= len(l.last) / samples {
		if l.converted[i].PodRef != PodRef(*l.last[i].Ref) {
			return true
		}
	}
	return false
}
