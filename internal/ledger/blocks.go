package ledger

import (
	"math"

	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/labels"
)

// A pod that fits nowhere is tested against every node in every plan. To make that cheap,
// nodes are taken in blocks, one for each word of a bitset, and most blocks are decided by
// the least and the most that is free in them.
const blockNodes = 64

// Span is the least and the most that the nodes of a block have free of a resource.
type Span struct{ Least, Most int64 }

func (l *Ledger) block(b int) []int64 {
	return l.free[b*blockNodes*l.width : min(len(l.free), (b+1)*blockNodes*l.width)]
}

// Spans returns the spans of a block, by resource.
func (l *Ledger) Spans(b int) []Span {
	if l.spans == nil {
		l.spans = make([]Span, len(l.spanned)*l.width)
	}
	spans := l.spans[b*l.width:][:l.width]
	if !l.spanned[b] {
		block := l.block(b)
		for r := range spans {
			span := Span{math.MaxInt64, math.MinInt64}
			for i := r; i < len(block); i += l.width {
				span = Span{min(span.Least, block[i]), max(span.Most, block[i])}
			}
			spans[r] = span
		}
		l.spanned[b] = true
	}
	return spans
}

// Lacking sets into to those of the nodes that do not have an ask free.
func (l *Ledger) Lacking(ask problem.Ask, nodes, into labels.Bitset) {
	for b, word := range nodes {
		if into[b] = word; word == 0 {
			continue
		}
		if span := l.Spans(b)[ask.Resource]; span.Least >= ask.Amount {
			into[b] = 0
		} else if span.Most >= ask.Amount {
			var bits uint64
			block := l.block(b)
			for i := len(block) - l.width + ask.Resource; i >= 0; i -= l.width {
				bits = bits<<1 | uint64(block[i]-ask.Amount)>>63
			}
			into[b] &= bits
		}
	}
}
