package profile

// State is zero only if the tracker holds no memory.
func (t *Tracker) State() int {
	n := cap(t.table.entries) + cap(t.table.free)
	for _, allocated := range []bool{t.nodes != nil, t.pods != nil, t.hosts != nil, t.table.ids != nil} {
		if allocated {
			n++
		}
	}
	return n
}
