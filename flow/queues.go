package flow

// ring is a first-in, first-out queue that holds each node at most once.
type ring struct {
	nodes      []int32
	queued     []bool
	head, size int
}

func (q *ring) reset(n int) {
	q.nodes, q.queued, q.head, q.size = resize(q.nodes, n), resize(q.queued, n), 0, 0
	clear(q.queued)
}

func (q *ring) push(u int32) {
	if q.queued[u] {
		return
	}
	i := q.head + q.size
	if i >= len(q.nodes) {
		i -= len(q.nodes)
	}
	q.nodes[i], q.queued[u] = u, true
	q.size++
}

func (q *ring) pushFront(u int32) {
	if q.queued[u] {
		return
	}
	if q.head == 0 {
		q.head = len(q.nodes)
	}
	q.head--
	q.nodes[q.head], q.queued[u] = u, true
	q.size++
}

func (q *ring) front() int32 { return q.nodes[q.head] }

func (q *ring) pop() {
	q.queued[q.nodes[q.head]] = false
	q.size--
	q.head++
	if q.head == len(q.nodes) {
		q.head = 0
	}
}

// buckets is Dial's priority queue: a doubly linked list of nodes for each rank.
type buckets struct {
	first []int32
	links []struct{ next, prev int32 }
}

func (b *buckets) insert(u, rank int32) {
	next := b.first[rank]
	b.first[rank], b.links[u].next = u, next
	if next != none {
		b.links[next].prev = u
	}
}

func (b *buckets) remove(u, rank int32) {
	l := b.links[u]
	if b.first[rank] == u {
		b.first[rank] = l.next
		return
	}
	b.links[l.prev].next = l.next
	if l.next != none {
		b.links[l.next].prev = l.prev
	}
}

// take moves as many nodes of the rank as fit into space, and returns them.
func (b *buckets) take(rank int32, space []int32) []int32 {
	u, k := b.first[rank], 0
	for ; u != none && k < len(space); k++ {
		space[k], u = u, b.links[u].next
	}
	b.first[rank] = u
	return space[:k]
}

// heap is a binary min-heap. A node whose key falls is pushed again.
type heap []keyed

type keyed struct {
	key int64
	id  int32
}

func (h *heap) push(x keyed) {
	s := append(*h, x)
	i := len(s) - 1
	for ; i > 0 && s[(i-1)/2].key > x.key; i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i], *h = x, s
}

func (h *heap) pop() keyed {
	s := *h
	n := len(s) - 1
	top, x := s[0], s[n]
	i := 0
	for c := 1; c < n; c = 2*i + 1 {
		if s[c+1].key < s[c].key {
			c++
		}
		if x.key <= s[c].key {
			break
		}
		s[i], i = s[c], c
	}
	s[i], *h = x, s[:n]
	return top
}
