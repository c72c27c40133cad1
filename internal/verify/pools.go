package verify

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/model"
)

// deviceID names a device or, without a name, a pool.
type deviceID struct{ driver, pool, name string }

func poolOf(slice *resourcev1.ResourceSlice) deviceID {
	return deviceID{driver: slice.Spec.Driver, pool: slice.Spec.Pool.Name}
}

// use is one allocation of a device.
type use struct {
	share    bool
	consumed map[resourcev1.QualifiedName]resource.Quantity
}

// offer is the devices of the slices that reach one node, in the order in which kube-scheduler tries them.
type offer struct {
	node    *node
	devices []*device
	flawed  bool // some pool is incomplete or invalid
}

type device struct {
	*resourcev1.Device
	id    deviceID
	slice *resourcev1.ResourceSlice
	pool  *pool
}

type pool struct {
	devices  []*device // also those of slices that do not reach the node
	counters map[[2]string]resource.Quantity
}

func selects(selector *v1.NodeSelector, n *node) bool {
	matches, _ := corehelpers.MatchNodeSelectorTerms(n.Node, selector) // a malformed term matches nothing
	return matches
}

func isFor(name *string, all *bool, selector *v1.NodeSelector, n *node) bool {
	if deref(name) != "" {
		return *name == n.Name
	}
	return deref(all) || selects(selector, n)
}

func (d *device) reaches(n *node) bool {
	if s := &d.slice.Spec; !deref(s.PerDeviceNodeSelection) {
		return isFor(s.NodeName, s.AllNodes, s.NodeSelector, n)
	}
	return isFor(d.NodeName, d.AllNodes, d.NodeSelector, n)
}

func sliceReaches(slice *resourcev1.ResourceSlice, n *node) bool {
	s := &slice.Spec
	if !deref(s.PerDeviceNodeSelection) {
		return isFor(s.NodeName, s.AllNodes, s.NodeSelector, n)
	}
	return slices.ContainsFunc(s.Devices, func(d resourcev1.Device) bool { return isFor(d.NodeName, d.AllNodes, d.NodeSelector, n) })
}

// readable is false for a slice with compatibility groups, which are off by default.
func readable(slice *resourcev1.ResourceSlice) bool {
	return !slices.ContainsFunc(slice.Spec.Devices, func(d resourcev1.Device) bool {
		return slices.ContainsFunc(d.ConsumesCounters, func(c resourcev1.DeviceCounterConsumption) bool { return len(c.CompatibilityGroups) > 0 })
	})
}

func (h *hardware) offerTo(n *node) *offer {
	if h.offers[n] != nil {
		return h.offers[n]
	}
	o, ids := &offer{node: n}, map[deviceID]bool{}
	for _, slice := range slices.Concat(h.byNode[n.Name], h.byNode[""]) {
		ids[poolOf(slice)] = true
	}
	var last []*device // of the pools with binding conditions
	for _, id := range slices.SortedFunc(maps.Keys(ids), func(a, b deviceID) int { return cmp.Or(cmp.Compare(a.driver, b.driver), cmp.Compare(a.pool, b.pool)) }) {
		devices, sound := poolOn(h.byPool[id], n)
		o.flawed = o.flawed || !sound
		if slices.ContainsFunc(devices, func(d *device) bool { return d.BindingConditions != nil }) {
			last = append(last, devices...)
		} else {
			o.devices = append(o.devices, devices...)
		}
	}
	o.devices, h.offers[n] = append(o.devices, last...), o
	return o
}

// poolOn returns the devices that the slices of one pool offer a node, and whether the pool is complete and valid there.
func poolOn(all []*resourcev1.ResourceSlice, n *node) (offered []*device, sound bool) {
	near := where(all, func(s *resourcev1.ResourceSlice) bool { return readable(s) && sliceReaches(s, n) })
	if len(near) == 0 {
		return nil, true
	}
	byGeneration := func(a, b *resourcev1.ResourceSlice) int {
		return cmp.Compare(a.Spec.Pool.Generation, b.Spec.Pool.Generation)
	}
	newest := slices.MaxFunc(near, byGeneration)
	current := func(s *resourcev1.ResourceSlice) bool { return byGeneration(s, newest) == 0 && readable(s) }
	near = where(near, current)
	whole, count := near, newest.Spec.Pool.ResourceSliceCount
	if int64(len(near)) != count {
		if byGeneration(slices.MaxFunc(all, byGeneration), newest) > 0 {
			return nil, true
		}
		whole = where(all, current)
	}
	p, sets, names := &pool{counters: map[[2]string]resource.Quantity{}}, map[string]bool{}, map[string]bool{}
	sound = int64(len(whole)) == count
	for _, slice := range whole {
		for _, set := range slice.Spec.SharedCounters {
			sound, sets[set.Name] = sound && !sets[set.Name], true
			for name, c := range set.Counters {
				p.counters[[2]string{set.Name, name}] = c.Value
			}
		}
		for i := 0; i < len(slice.Spec.Devices) && len(slice.Spec.SharedCounters) == 0; i++ {
			d := &device{&slice.Spec.Devices[i], deviceID{slice.Spec.Driver, slice.Spec.Pool.Name, slice.Spec.Devices[i].Name}, slice, p}
			p.devices = append(p.devices, d)
			if slices.Contains(near, slice) {
				offered, sound, names[d.Name] = append(offered, d), sound && !names[d.Name], true
			}
		}
	}
	for _, d := range p.devices {
		for _, c := range d.ConsumesCounters {
			sound = sound && sets[c.CounterSet]
			for name := range c.Counters {
				_, known := p.counters[[2]string{c.CounterSet, name}]
				sound = sound && known
			}
		}
	}
	if !sound {
		return nil, false
	}
	return offered, true
}

var errNoCEL = errors.New("CEL is not linked: import github.com/flowsched/flowsched/affinity/cel and pass it to VerifyWith")

func (h *hardware) selector(s resourcev1.DeviceSelector) (affinity.DeviceSelector, error) {
	switch {
	case s.CEL == nil:
		return nil, errors.New("a selector is empty")
	case h.compile == nil:
		return nil, errNoCEL
	case h.selectors[s.CEL.Expression] == nil:
		compiled, err := h.compile(s.CEL.Expression)
		if err != nil {
			return nil, err
		}
		h.selectors[s.CEL.Expression] = compiled
	}
	return h.selectors[s.CEL.Expression], nil
}

// selected runs the selectors of a request's class, which must exist, and then its own.
func (h *hardware) selected(r *resourcev1.ExactDeviceRequest, d *device) (bool, error) {
	for _, s := range h.selectorsOf(r) {
		selects, err := h.selector(s)
		if err != nil {
			return false, err
		}
		if ok, err := selects(d.id.driver, d.Device); !ok || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (h *hardware) selectorsOf(r *resourcev1.ExactDeviceRequest) []resourcev1.DeviceSelector {
	return slices.Concat(h.classes[global(r.DeviceClassName)].Spec.Selectors, r.Selectors)
}

// tainted reports whether a device has a taint, of its own or by a rule, that a request does not tolerate.
func (h *hardware) tainted(r *resourcev1.ExactDeviceRequest, d *device) bool {
	taints := slices.Clone(d.Taints)
	fits := func(wanted *string, name string) bool { return wanted == nil || *wanted == name }
	for _, rule := range h.rules {
		if s := rule.Spec.DeviceSelector; s != nil && fits(s.Driver, d.id.driver) && fits(s.Pool, d.id.pool) && fits(s.Device, d.id.name) {
			taints = append(taints, rule.Spec.Taint)
		}
	}
	tolerant := &pod{Pod: &v1.Pod{}} // tolerations mean the same as a pod's
	for _, t := range r.Tolerations {
		tolerant.Spec.Tolerations = append(tolerant.Spec.Tolerations, v1.Toleration{Key: t.Key, Operator: v1.TolerationOperator(t.Operator), Value: t.Value, Effect: v1.TaintEffect(t.Effect)})
	}
	return slices.ContainsFunc(taints, func(t resourcev1.DeviceTaint) bool {
		excludes := t.Effect == resourcev1.DeviceTaintEffectNoSchedule || t.Effect == resourcev1.DeviceTaintEffectNoExecute
		return excludes && !tolerant.tolerates(v1.Taint{Key: t.Key, Value: t.Value, Effect: v1.TaintEffect(t.Effect)})
	})
}

// attribute returns a device's value of an attribute as text, type included, or "" if it has none.
func (d *device) attribute(name resourcev1.FullyQualifiedName) string {
	a, found := d.Attributes[resourcev1.QualifiedName(name)]
	if short, own := strings.CutPrefix(string(name), d.id.driver+"/"); own && !found {
		a = d.Attributes[resourcev1.QualifiedName(short)]
	}
	if a.IntValue == nil && a.BoolValue == nil && a.StringValue == nil && a.VersionValue == nil {
		return ""
	}
	return a.String()
}

// needs returns what a request takes of each of a device's capacities, if their policies allow it.
func (d *device) needs(r *resourcev1.ExactDeviceRequest) (amounts map[resourcev1.QualifiedName]resource.Quantity, allowed bool) {
	amounts = maps.Clone(deref(r.Capacity).Requests)
	if amounts == nil {
		amounts = map[resourcev1.QualifiedName]resource.Quantity{}
	}
	for name, c := range d.Capacity {
		policy := deref(c.RequestPolicy)
		amount, stated := amounts[name]
		limits := deref(policy.ValidRange)
		switch larger := where(policy.ValidValues, func(q resource.Quantity) bool { return q.Cmp(amount) >= 0 }); {
		case !stated:
			amount = *cmp.Or(policy.Default, &c.Value)
		case len(larger) > 0:
			amount = larger[0]
		case len(policy.ValidValues) > 0:
			return nil, false
		case limits.Min != nil && amount.Cmp(*limits.Min) < 0:
			amount = *limits.Min
		case limits.Min != nil && limits.Step != nil && limits.Step.Value() > 0:
			step := limits.Step.Value()
			amount = *resource.NewQuantity(amount.Value()+(step-(amount.Value()-limits.Min.Value())%step)%step, resource.DecimalSI)
		}
		if amount.Sign() < 0 || amount.Cmp(c.Value) > 0 || limits.Max != nil && amount.Cmp(*limits.Max) > 0 {
			return nil, false
		}
		amounts[name] = amount
	}
	return amounts, len(amounts) == len(d.Capacity)
}

// grant is a device that is given to a request.
type grant struct {
	*device
	*option
	use use
}

func (g grant) listed() model.Device {
	return model.Device{Claim: g.claim.Name, Request: g.name, Driver: g.id.driver, Pool: g.id.pool, Device: g.id.name}
}
