package pack

// candidate is a node at its exact cost, or a subtree at a bound on its costs.
type candidate struct {
	cost  int64
	node  int32 // breaks ties
	index int32 // a vertex, or zero for an exact cost; among areas, the area
}

func (a candidate) less(b candidate) bool {
	return a.cost < b.cost || a.cost == b.cost && a.node < b.node
}

// heap keeps its least candidate first.
type heap []candidate

func (h heap) init() {
	for i := len(h)/2 - 1; i >= 0; i-- {
		h.sink(i, h[i])
	}
}

func (h *heap) push(c candidate) {
	*h = append(*h, c)
	s, i := *h, len(*h)-1
	for ; i > 0 && c.less(s[(i-1)/2]); i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i] = c
}

func (h *heap) pop() {
	s, last := *h, len(*h)-1
	*h = s[:last]
	if last > 0 {
		s[:last].sink(0, s[last])
	}
}

// sink puts c at position i, or as far below as it belongs.
func (h heap) sink(i int, c candidate) {
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].less(h[child]) {
			child++
		}
		if !h[child].less(c) {
			break
		}
		h[i], i = h[child], child
	}
	h[i] = c
}
