package device

import (
	"math"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/internal/model"
)

// measure is a limit in a unit that makes it a whole number, in which what is drawn on it is counted.
type measure struct {
	limit int64
	scale resource.Scale
}

// maxLimit leaves room to add up thousands of amounts of a limit's size.
const maxLimit = 1 << 50

// measureOf picks the finest unit in which the limit is at most maxLimit.
func measureOf(limit resource.Quantity) measure {
	const coarsest = 30
	m := measure{scale: resource.Nano}
	for size := math.Abs(limit.AsApproximateFloat64()) * 1e9; size > maxLimit && m.scale < coarsest; size /= 1000 {
		m.scale += 3
	}
	m.limit = maxLimit
	m.limit = m.amount(limit)
	return m
}

// amount converts a quantity, rounding up. It is at least zero, and at most just over the limit.
func (m measure) amount(q resource.Quantity) int64 {
	switch {
	case q.Sign() < 0:
		return 0
	case q.AsApproximateFloat64() > 2*maxLimit*math.Pow10(int(m.scale)):
		return m.limit + 1
	}
	return min(q.ScaledValue(m.scale), m.limit+1)
}

// profile is the capacities that some devices have in common.
type profile struct {
	capacity map[resourcev1.QualifiedName]resourcev1.DeviceCapacity
	names    []resourcev1.QualifiedName // sorted
	measures []measure                  // by name
}

// profiler numbers the distinct profiles.
type profiler struct {
	profiles []*profile
	numbers  map[string]int32
	names    []resourcev1.QualifiedName
	key      []byte
}

func (p *profiler) number(d *resourcev1.Device) int32 {
	p.names, p.key = p.names[:0], p.key[:0]
	for name := range d.Capacity {
		p.names = append(p.names, name)
	}
	slices.Sort(p.names)
	for _, name := range p.names {
		c := d.Capacity[name]
		p.key = model.AppendQuantity(model.AppendText(p.key, string(name)), c.Value)
		if c.RequestPolicy != nil {
			policy, _ := c.RequestPolicy.Marshal() // which has no field that can fail
			p.key = model.AppendText(append(p.key, 'p'), string(policy))
		}
	}
	if number, known := p.numbers[string(p.key)]; known {
		return number
	}
	made := &profile{capacity: d.Capacity, names: slices.Clone(p.names)}
	for _, name := range p.names {
		made.measures = append(made.measures, measureOf(d.Capacity[name].Value))
	}
	if p.numbers == nil {
		p.numbers = map[string]int32{}
	}
	p.numbers[string(p.key)], p.profiles = int32(len(p.profiles)), append(p.profiles, made)
	return int32(len(p.profiles) - 1)
}

// portion returns what one grant for a request takes of each capacity, or nil if the devices
// of the profile could never serve it.
func (p *profile) portion(asked *resourcev1.CapacityRequirements) []int64 {
	consumed, possible := consumption(p.capacity, asked)
	if !possible {
		return nil
	}
	amounts := make([]int64, len(p.names))
	for i, name := range p.names {
		amounts[i] = p.measures[i].amount(consumed[name])
	}
	return amounts
}

// fraction returns the mean share of the capacities that some amounts are, from 0 to 1.
func (p *profile) fraction(amounts []int64) (sum float64) {
	for i, m := range p.measures {
		sum += float64(min(amounts[i], m.limit)) / float64(max(m.limit, 1))
	}
	return sum / float64(max(len(p.measures), 1))
}

// consumption returns what a request takes of each capacity of a device, and whether the device allows that.
func consumption(capacity map[resourcev1.QualifiedName]resourcev1.DeviceCapacity, asked *resourcev1.CapacityRequirements) (map[resourcev1.QualifiedName]resource.Quantity, bool) {
	requests := valueOf(asked).Requests
	for name := range requests {
		if _, has := capacity[name]; !has {
			return nil, false
		}
	}
	consumed := make(map[resourcev1.QualifiedName]resource.Quantity, len(capacity))
	for name, c := range capacity {
		policy, amount, allowed := valueOf(c.RequestPolicy), c.Value, true
		if request, stated := requests[name]; stated {
			amount, allowed = roundUp(request, &policy)
		} else if policy.Default != nil {
			amount = *policy.Default
		}
		if !allowed || amount.Sign() < 0 || amount.Cmp(c.Value) > 0 {
			return nil, false
		}
		consumed[name] = amount.DeepCopy()
	}
	return consumed, true
}

// roundUp returns the least amount that a policy allows from the request up, if there is one.
func roundUp(request resource.Quantity, policy *resourcev1.CapacityRequestPolicy) (resource.Quantity, bool) {
	r := policy.ValidRange
	if r == nil || r.Min == nil {
		i := slices.IndexFunc(policy.ValidValues, func(q resource.Quantity) bool { return request.Cmp(q) <= 0 })
		if i < 0 {
			return request, len(policy.ValidValues) == 0
		}
		return policy.ValidValues[i], true
	}
	if request.Cmp(*r.Min) < 0 {
		request = r.Min.DeepCopy()
	} else if r.Step != nil { // which counts in whole numbers
		const most = math.MaxInt64 / 2
		step := r.Step.Value()
		if step <= 0 || step > most || request.CmpInt64(most) > 0 {
			return request, false
		}
		steps := (request.Value() - r.Min.Value() + step - 1) / step
		request = *resource.NewQuantity(r.Min.Value()+steps*step, r.Step.Format)
	}
	return request, r.Max == nil || request.Cmp(*r.Max) <= 0
}
