package verify

import (
	"errors"
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/internal/model"
)

// maxTries bounds one search. kube-scheduler gives up after ten seconds.
const maxTries = 100_000

var errGaveUp = errors.New("the search for devices takes too long; list them in the plan")

// allocation is a search for the devices of one pod's claims on one node. It goes through the
// requests, their alternatives and the devices in kube-scheduler's order, and so meets the same errors.
type allocation struct {
	*hardware
	*offer
	claims   []*deviceClaim
	requests [][]*option // of those that are not allocated
	grants   []grant
	tries    int
}

// option is a request, or one of its alternatives.
type option struct {
	resourcev1.ExactDeviceRequest
	claim         *deviceClaim
	request, name string
	among         []*device // that it may be given
	size          int
}

func (o *option) all() bool { return o.AllocationMode == resourcev1.DeviceAllocationModeAll }

// read lists the options of the claims that are not allocated.
func (a *allocation) read() error {
	for _, claim := range where(a.claims, func(c *deviceClaim) bool { return !c.allocated }) {
		for _, r := range claim.Spec.Devices.Requests {
			var options []*option
			for _, sub := range r.FirstAvailable {
				options = append(options, &option{claim: claim, request: r.Name, name: r.Name + "/" + sub.Name, ExactDeviceRequest: resourcev1.ExactDeviceRequest{
					DeviceClassName: sub.DeviceClassName, Selectors: sub.Selectors, AllocationMode: sub.AllocationMode, Count: sub.Count,
					Tolerations: sub.Tolerations, Capacity: sub.Capacity, DerivedAttributes: sub.DerivedAttributes,
				}})
			}
			if options == nil {
				options = []*option{{claim: claim, request: r.Name, name: r.Name, ExactDeviceRequest: deref(r.Exactly)}}
			}
			for _, o := range options {
				if err := a.measure(o); err != nil {
					return fmt.Errorf("request %q: %w", o.name, err)
				}
			}
			a.requests = append(a.requests, options)
		}
	}
	return nil
}

// measure works out how many devices an option takes, and among which.
func (a *allocation) measure(o *option) error {
	switch {
	case a.classes[global(o.DeviceClassName)] == nil:
		return fmt.Errorf("there is no device class %q", o.DeviceClassName)
	case len(o.DerivedAttributes) > 0:
		return errors.New("derivedAttributes is off by default")
	case o.Count < 0 || !o.all() && o.AllocationMode != "" && o.AllocationMode != resourcev1.DeviceAllocationModeExactCount:
		return errors.New("its count or allocationMode is malformed")
	case !o.all():
		o.among, o.size = a.devices, int(min(max(o.Count, 1), resourcev1.AllocationResultsMaxSize+1))
		return nil
	case a.flawed:
		return errors.New("it asks for all devices, and a pool is incomplete or invalid")
	}
	for _, d := range a.devices {
		selected, err := a.selected(&o.ExactDeviceRequest, d)
		if err != nil {
			return err
		}
		if _, allowed := d.needs(&o.ExactDeviceRequest); selected && allowed && d.reaches(a.node) {
			o.among, o.size = append(o.among, d), o.size+1
		}
	}
	return nil
}

// settle finds grants, or checks the listed ones. A member of a gang may pass over an alternative.
func (a *allocation) settle(listed []model.Device, inGang bool) *objection {
	if err := a.read(); err != nil {
		return object(Device, "%v", err)
	}
	found, err := a.search(a.requests)
	switch {
	case err != nil && (len(listed) == 0 || !errors.Is(err, errGaveUp)):
		return object(Device, "%v", err)
	case !found && err == nil:
		return object(Device, "the node has no devices left for the pod's claims")
	case len(listed) == 0:
		return nil
	}
	var confined [][]*option
	for i, options := range a.requests {
		serves := func(o *option) func(model.Device) bool {
			return func(d model.Device) bool { return d.Claim == o.claim.Name && d.Request == o.name }
		}
		at := slices.IndexFunc(options, func(o *option) bool { return slices.ContainsFunc(listed, serves(o)) })
		if at < 0 {
			return object(Device, "the plan lists no device for the request %q", options[0].request)
		}
		if at > 0 && !inGang {
			earlier, _ := a.search(slices.Concat(confined, [][]*option{options[:at]}, a.requests[i+1:]))
			if earlier {
				return object(Device, "an alternative before %q is available", options[at].name)
			}
		}
		o := *options[at]
		o.among = where(o.among, func(d *device) bool { return slices.Contains(listed, grant{device: d, option: &o}.listed()) })
		confined = append(confined, []*option{&o})
	}
	_, _ = a.search(confined) // which leaves no grants if it fails
	var given []model.Device
	for _, g := range a.grants {
		given = append(given, g.listed())
	}
	if !sameDevices(given, listed) {
		return object(Device, "the devices %v are not free, or are not what the claims ask for", listed)
	}
	return nil
}

func (a *allocation) search(requests [][]*option) (bool, error) {
	a.grants, a.tries = nil, maxTries
	return a.serve(requests)
}

// serve meets the first of some requests by one of its options, and then the others.
func (a *allocation) serve(requests [][]*option) (bool, error) {
	if len(requests) == 0 {
		return true, nil
	}
	for _, o := range requests[0] {
		before := len(where(a.grants, func(g grant) bool { return g.claim == o.claim }))
		if o.size == 0 || before+o.size > resourcev1.AllocationResultsMaxSize {
			continue
		}
		if found, err := a.give(o, o.among, o.size, requests[1:]); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// give finds so many more devices for an option among some, and then serves the other requests.
func (a *allocation) give(o *option, among []*device, short int, others [][]*option) (bool, error) {
	if short == 0 {
		return a.serve(others)
	}
	for i, d := range among {
		a.tries--
		if a.tries < 0 {
			return false, errGaveUp
		}
		g, err := a.try(o, d)
		if g == nil && (err != nil || o.all()) {
			return false, err
		}
		if g == nil {
			continue
		}
		a.grants = append(a.grants, *g)
		found, err := a.give(o, among[i+1:], short-1, others)
		if found {
			return true, nil
		}
		a.grants = a.grants[:len(a.grants)-1]
		if err != nil || o.all() {
			return false, err
		}
	}
	return false, nil
}

// try returns the grant of a device beside those made so far, or nil if it cannot be had.
func (a *allocation) try(o *option, d *device) (*grant, error) {
	mine, uses := where(a.grants, func(g grant) bool { return g.id == d.id }), slices.Clone(a.uses[d.id])
	for _, g := range mine {
		uses = append(uses, g.use)
	}
	shareable := deref(d.AllowMultipleAllocations)
	taken := slices.ContainsFunc(uses, func(u use) bool { return !u.share || !shareable })
	if deref(o.AdminAccess) {
		taken = !shareable && slices.ContainsFunc(mine, func(g grant) bool { return g.claim == o.claim })
	}
	if taken {
		return nil, nil
	}
	selected, err := a.selected(&o.ExactDeviceRequest, d)
	needs, allowed := d.needs(&o.ExactDeviceRequest)
	if !selected || !allowed || !d.reaches(a.node) || a.tainted(&o.ExactDeviceRequest, d) || !a.countersAllow(d, uses) {
		return nil, err
	}
	g := &grant{d, o, use{share: shareable}}
	if shareable {
		g.use.consumed = needs
	}
	for _, c := range o.claim.Spec.Devices.Constraints {
		if a.keeps(c, *g) {
			continue
		}
		if o.all() {
			return nil, fmt.Errorf("request %q asks for all devices, and %q breaks a constraint", o.name, d.Name)
		}
		return nil, nil
	}
	for name, sum := range g.use.consumed {
		sum = sum.DeepCopy()
		for _, u := range uses {
			sum.Add(u.consumed[name])
		}
		if sum.Cmp(d.Capacity[name].Value) > 0 {
			return nil, nil
		}
	}
	return g, nil
}

// countersAllow reports whether all the counters of a device's pool hold, if it draws on them too. A
// device that is shared already draws nothing more.
func (a *allocation) countersAllow(d *device, uses []use) bool {
	shared := func(u use) bool { return u.share }
	if len(d.ConsumesCounters) == 0 || deref(d.AllowMultipleAllocations) && slices.ContainsFunc(uses, shared) {
		return true
	}
	drawing := append(where(d.pool.devices, func(other *device) bool { return len(a.uses[other.id]) > 0 }), d)
	for i, g := range a.grants {
		again := slices.ContainsFunc(a.uses[g.id], shared) || slices.ContainsFunc(a.grants[:i], func(earlier grant) bool { return earlier.id == g.id })
		if g.pool == d.pool && (!g.use.share || !again) {
			drawing = append(drawing, g.device)
		}
	}
	sums := map[[2]string]resource.Quantity{}
	for _, other := range drawing {
		for _, c := range other.ConsumesCounters {
			for name, amount := range c.Counters {
				key := [2]string{c.CounterSet, name}
				sum := sums[key]
				sum.Add(amount.Value)
				sums[key] = sum
				if sum.Cmp(d.pool.counters[key]) > 0 {
					return false
				}
			}
		}
	}
	return true
}

func covers(c resourcev1.DeviceConstraint, o *option) bool {
	return len(c.Requests) == 0 || slices.Contains(c.Requests, o.request) || slices.Contains(c.Requests, o.name)
}

// keeps reports whether a constraint of a claim still holds with one more grant.
func (a *allocation) keeps(c resourcev1.DeviceConstraint, g grant) bool {
	if !covers(c, g.option) {
		return true
	}
	name, distinct := deref(c.MatchAttribute), c.MatchAttribute == nil
	if distinct {
		name = deref(c.DistinctAttribute)
	}
	value := g.attribute(name)
	return value != "" && !slices.ContainsFunc(a.grants, func(other grant) bool {
		return other.claim == g.claim && covers(c, other.option) && (other.attribute(name) == value) == distinct
	})
}

// mayFail reports whether the search could end in an error, were other devices in use.
func (a *allocation) mayFail() bool {
	if a.read() != nil {
		return false // for certain
	}
	for _, o := range slices.Concat(a.requests...) {
		if o.all() && slices.ContainsFunc(o.claim.Spec.Devices.Constraints, func(c resourcev1.DeviceConstraint) bool { return covers(c, o) }) {
			return true
		}
		for _, s := range a.selectorsOf(&o.ExactDeviceRequest) {
			if _, err := a.selector(s); err != nil {
				return true
			}
		}
		for _, d := range a.devices {
			if _, err := a.selected(&o.ExactDeviceRequest, d); err != nil {
				return true
			}
		}
	}
	return false
}
