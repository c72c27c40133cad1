package device

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
)

// usage is what is taken of an inventory.
type usage struct {
	*inventory
	holders   []holders // by device
	consumed  []int64   // by capacity of a shareable device
	shared    []int16   // by device: the parts of it that those are. A search leaves it alone.
	drawn     []int64   // by counter
	overdrawn []int32   // by pool: how many of its counters are
}

// holders counts the allocations of a device. Only a pod that is yet to be evicted, or a fault of
// someone else's, makes several hold it whole.
type holders struct{ whole, shares int32 }

func newUsage(x *inventory) *usage {
	return &usage{x, make([]holders, len(x.devices)), make([]int64, x.amounts), make([]int16, len(x.devices)), make([]int64, len(x.counters)), make([]int32, x.pools)}
}

func (u *usage) clone() *usage {
	return &usage{u.inventory, slices.Clone(u.holders), slices.Clone(u.consumed), slices.Clone(u.shared), slices.Clone(u.drawn), slices.Clone(u.overdrawn)}
}

// charge takes the devices of a claim's allocation, if it has one, or gives them back.
func (u *usage) charge(claim *resourcev1.ResourceClaim, sign int32) {
	if claim.Status.Allocation == nil {
		return
	}
	for i := range claim.Status.Allocation.Devices.Results {
		u.chargeResult(&claim.Status.Allocation.Devices.Results[i], sign)
	}
}

func (u *usage) chargeResult(r *resourcev1.DeviceRequestAllocationResult, sign int32) {
	first, known := u.byID[id{r.Driver, r.Pool, r.Device}]
	if !known || isTrue(r.AdminAccess) {
		return
	}
	for d := range u.twins(first) {
		var portion []int64
		if e := &u.devices[d]; e.shareable && r.ShareID != nil {
			p := u.profiles[e.profile]
			portion = make([]int64, len(p.names))
			for i, name := range p.names {
				portion[i] = p.measures[i].amount(r.ConsumedCapacity[name])
			}
		}
		u.hold(d, portion, sign)
	}
}

// hold takes a portion of a device, or all of it if that is nil, or gives it back. The device
// draws on its counters while anyone holds it.
func (u *usage) hold(d int32, portion []int64, sign int32) {
	before := u.holders[d]
	u.mark(d, portion, sign)
	if e := &u.devices[d]; portion != nil {
		u.shared[d] = int16(partsOf(u.profiles[e.profile].fraction(u.consumedOf(e))))
	}
	if before == (holders{}) || u.holders[d] == (holders{}) {
		u.draw(d, sign)
	}
}

func (u *usage) mark(d int32, portion []int64, sign int32) {
	if portion == nil {
		u.holders[d].whole += sign
		return
	}
	u.holders[d].shares += sign
	consumed := u.consumed[u.devices[d].amounts:]
	for i, amount := range portion {
		consumed[i] += int64(sign) * amount
	}
}

func (u *usage) draw(d, sign int32) {
	for _, w := range u.devices[d].draws {
		c := &u.counters[w.counter]
		was := u.drawn[w.counter] > c.limit
		u.drawn[w.counter] += int64(sign) * w.amount
		if was != (u.drawn[w.counter] > c.limit) {
			u.overdrawn[c.pool] += sign
		}
	}
}

// consumedOf returns what is taken of each capacity of a shareable device.
func (u *usage) consumedOf(e *device) []int64 {
	return u.consumed[e.amounts:][:len(u.profiles[e.profile].measures)]
}

// hasRoom reports whether a device's capacities and counters allow one more grant.
func (u *usage) hasRoom(d int32, m *match) bool {
	if int64(u.shared[d])+m.least > wholeDevice {
		return false
	}
	e := &u.devices[d]
	if e.shareable {
		consumed, measures := u.consumed[e.amounts:], u.profiles[e.profile].measures
		for i, amount := range m.portions[e.profile] {
			if consumed[i]+amount > measures[i].limit {
				return false
			}
		}
	}
	return e.pool < 0 || u.mayDraw(d)
}

// mayDraw reports whether a device that has counters needs nothing more of them, or can have what it needs.
func (u *usage) mayDraw(d int32) bool {
	e := &u.devices[d]
	if u.holders[d].shares > 0 {
		return true
	}
	for _, w := range e.draws {
		if u.drawn[w.counter]+w.amount > u.counters[w.counter].limit {
			return false
		}
	}
	return u.overdrawn[e.pool] == 0
}
