package volume

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/internal/rule"
)

// headroom is how many volumes a node that is not crowded can take from a plan for
// certain. It covers a typical pod, and leaves few nodes crowded under typical limits.
const headroom = 2

// attachments is what one node has attached before the plan.
type attachments struct {
	mounts  map[volumeID]int  // by bound pods
	objects map[volumeID]bool // has a VolumeAttachment but no pod, and counts all the same
	count   counts
}

func (s *state) attachments(node int32) *attachments {
	r, p := s.rules, s.page(node)
	if p.before != nil {
		return p.before
	}
	a := &attachments{map[volumeID]int{}, map[volumeID]bool{}, nil}
	note := func(v volumeID) {
		if a.mounts[v] == 0 && !a.objects[v] {
			a.count.add(v.driver, 1)
		}
	}
	h := r.host(int(node))
	for _, resident := range h.residents {
		for _, v := range r.podVolumes(resident) {
			note(v)
			a.mounts[v]++
		}
	}
	for _, object := range h.attachments {
		if pv := r.volume(*object.Spec.Source.PersistentVolumeName); pv != nil && pv.Spec.CSI != nil {
			v := volumeID{driver: object.Spec.Attacher, handle: pv.Spec.CSI.VolumeHandle}
			note(v)
			a.objects[v] = a.mounts[v] == 0
		}
	}
	p.before = a
	return a
}

// exceeds reports whether the demand takes the node past its driver's limit. A pod
// that brings no new volume passes even on a node that is past it already.
func (s *state) exceeds(d *demand, node int32) bool {
	planned := s.peek(node).attached.of(d.driver)
	// Two bounds spare most nodes the look-up of their limits, and of their claims.
	most := planned + d.private + len(d.shared)
	if most <= headroom && !s.rules.crowded.Has(int(node)) {
		return false
	}
	h := s.rules.host(int(node))
	i := slices.IndexFunc(h.limits, func(l limit) bool { return l.driver == d.driver })
	if i < 0 || int64(h.mentions+most) <= h.limits[i].count {
		return false
	}
	a, fresh := s.attachments(node), d.private
	for _, v := range d.shared {
		if a.mounts[v]+s.page(node).mounts[v] == 0 {
			fresh++
		}
	}
	return fresh > 0 && int64(a.count.of(d.driver)+planned+fresh) > h.limits[i].count
}

// mount records one more or one fewer use of a volume on a node.
func (s *state) mount(node int32, v volumeID, delta int) {
	a, p := s.attachments(node), s.page(node)
	before := a.mounts[v] + p.mounts[v]
	if p.mounts == nil {
		p.mounts = map[volumeID]int{}
	}
	p.mounts[v] += delta
	if !a.objects[v] && (before == 0 || before+delta == 0) {
		p.attached.add(v.driver, delta)
	}
}

// Leans reports whether nominees take the node past a limit, so that the need passes only because
// some placed pod has attached a volume that they share.
func (s *state) Leans(need rule.Need, node int32) bool {
	p := s.peek(node)
	if len(p.reserved) == 0 {
		return false
	}
	byPlan := func(v volumeID) bool {
		reserves := func(pod *v1.Pod) bool { return slices.Contains(s.rules.podVolumes(pod), v) }
		return s.attachments(node).mounts[v] == 0 && !slices.ContainsFunc(p.reserved, reserves)
	}
	return slices.ContainsFunc(need.(*Need).demands, func(d demand) bool {
		past := func(l limit) bool {
			return l.driver == d.driver && int64(s.attachments(node).count.of(d.driver)+p.attached.of(d.driver)) > l.count
		}
		return slices.ContainsFunc(d.shared, byPlan) && slices.ContainsFunc(s.rules.host(int(node)).limits, past)
	})
}
