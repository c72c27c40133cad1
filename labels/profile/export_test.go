package profile

// State is zero only if the tracker holds no memory.
func (t *Tracker) State() int {
	n := cap(t.nodeLabels.entries) + cap(t.nodeLabels.free) + cap(t.podLabels.entries) + cap(t.podLabels.free)
	for _, allocated := range []bool{t.nodes != nil, t.pods != nil, t.hosts != nil, t.nodeLabels.ids != nil, t.podLabels.ids != nil} {
		if allocated {
			n++
		}
	}
	return n
}
