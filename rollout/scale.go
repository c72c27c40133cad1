package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Resize takes a set from one size to another, which may be the same.
type Resize struct {
	Name     string
	From, To int32
}

// Scaling is how a change of replicas is divided among the sets, with the working.
type Scaling struct {
	// Proportional is false if at most one set is active or the new one is
	// saturated. Only the Resize of each share is then filled in.
	Proportional bool
	// Target is what the sizes must add up to, and Change is how far off they are.
	Target int32
	Change int64
	// Shares has every set that is to be stamped, in the order in which they are served.
	Shares []Share
}

// Share is one set's part in a Scaling: To = From + Granted + Leftover.
type Share struct {
	Resize
	// Base is the ceiling under which the set was last sized, or 0 if unknown.
	Base int32
	// Ideal is From * Target / Base, rounded half up and at most Target.
	Ideal int32
	// Granted is Ideal - From, or as much of that as the change had left.
	Granted int64
	// Leftover is what the set takes, or gives up, to make the total exact.
	Leftover int64
}

// String shows the arithmetic, a line for each set.
func (s Scaling) String() string {
	var lines []string
	if s.Proportional {
		lines = append(lines, fmt.Sprintf("%+d to reach %d", s.Change, s.Target))
	}
	for _, share := range s.Shares {
		line := fmt.Sprintf("%s: %d -> %d", share.Name, share.From, share.To)
		switch {
		case s.Proportional && share.Base > 0:
			line += fmt.Sprintf(" (%d*%d/%d is about %d; granted %+d, leftover %+d)",
				share.From, s.Target, share.Base, share.Ideal, share.Granted, share.Leftover)
		case s.Proportional:
			line += fmt.Sprintf(" (earlier total unknown; granted %+d, leftover %+d)", share.Granted, share.Leftover)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// Scale sizes the existing sets for the deployment's replicas without advancing the
// rollout. A sole active set gets them all. If the new set is saturated, the old
// ones get none. Otherwise a rolling update keeps the sets in proportion, and their
// sizes add up to the ceiling exactly.
func (d *Deployment) Scale(sets []*Set) (Scaling, error) {
	v, err := d.view(sets)
	if err != nil {
		return Scaling{}, err
	}
	return v.scale(), nil
}

// Saturated reports whether a set has all the deployment's replicas, was sized for
// that many, and has them all available.
func (d *Deployment) Saturated(set *Set) bool {
	replicas := valueOr(d.Replicas, 1)
	desired, ok := d.Kind.Stamped(set, DesiredReplicas)
	return ok && desired == replicas && set.Size == replicas && set.Status.Available == replicas
}

// ScalingEvent reports whether replicas changed after an active set was last sized.
// Recreate cannot divide replicas among several active sets, so it then reports false.
func (d *Deployment) ScalingEvent(sets []*Set) bool {
	active := Active(sets)
	if d.Strategy == Recreate && len(active) > 1 {
		return false
	}
	return slices.ContainsFunc(active, func(s *Set) bool {
		desired, ok := d.Kind.Stamped(s, DesiredReplicas)
		return ok && desired != valueOr(d.Replicas, 1)
	})
}

func (v *view) scale() Scaling {
	all := v.all()
	active := Active(all)
	if len(active) == 0 && len(all) > 0 {
		active = all[len(all)-1:] // the new set, or else the newest old one
	}
	var s Scaling
	switch {
	case len(active) == 0:
	case len(active) == 1:
		s.Shares = []Share{{Resize: Resize{active[0].Name, active[0].Size, v.Limits.Replicas}}}
	case v.Saturated(v.newSet):
		for _, resize := range emptied(v.old) {
			s.Shares = append(s.Shares, Share{Resize: resize})
		}
	case v.Strategy != Recreate:
		s = v.proportion(active)
	}
	return s
}

func (v *view) proportion(active []*Set) Scaling {
	s := Scaling{Proportional: true}
	if v.Limits.Replicas > 0 {
		s.Target = v.Limits.Ceiling()
	}
	s.Change = int64(s.Target) - sum(active, size)
	slices.SortFunc(active, func(a, b *Set) int {
		if s.Change > 0 {
			return cmp.Or(cmp.Compare(b.Size, a.Size), byAge(b, a))
		}
		return cmp.Or(cmp.Compare(b.Size, a.Size), byAge(a, b))
	})

	left := s.Change
	for _, set := range active {
		share := v.idealShare(set, s.Target)
		switch want := int64(share.Ideal) - int64(share.From); {
		case left == 0:
		case s.Change > 0:
			share.Granted = min(want, left)
		default:
			share.Granted = max(want, left)
		}
		left -= share.Granted
		s.Shares = append(s.Shares, share)
	}
	for i := range s.Shares {
		share := &s.Shares[i]
		granted := int64(share.From) + share.Granted
		share.Leftover = max(left, -granted)
		left -= share.Leftover
		share.To = int32(granted + share.Leftover)
	}
	return s
}

func (v *view) idealShare(set *Set, target int32) Share {
	stamped, _ := v.Kind.Stamped(set, MaxReplicas)
	share := Share{Resize: Resize{Name: set.Name, From: set.Size}, Base: cmp.Or(stamped, max(0, v.Status.Replicas))}
	switch base := int64(share.Base); {
	case target == 0:
	case base == 0:
		share.Ideal = set.Size
	default:
		// Each factor is below 2^31, so the numerator is below 2^63. No set can end up
		// above the target, so capping there changes no result, and keeps sums small.
		share.Ideal = int32(min((2*int64(set.Size)*int64(target)+base)/(2*base), int64(target)))
	}
	return share
}

// emptied takes every active set to 0.
func emptied(sets []*Set) (resizes []Resize) {
	for _, set := range Active(sets) {
		resizes = append(resizes, Resize{set.Name, set.Size, 0})
	}
	return resizes
}
