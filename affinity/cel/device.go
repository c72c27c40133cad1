package cel

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	resourcev1 "k8s.io/api/resource/v1"
	kubecel "k8s.io/apiserver/pkg/cel"

	"github.com/flowsched/flowsched/internal/model"
)

// The fields of the variable "device".
const (
	driverField     = "driver"
	sharedField     = "allowMultipleAllocations"
	attributesField = "attributes"
	capacityField   = "capacity"
)

// reads is what a program has read of any device, beside its driver and whether it is shareable.
type reads struct {
	names      []name
	everything bool // it has gone through a map, or asked which domains there are
}

// name is that of an attribute or a capacity, with and without its domain.
type name struct {
	field, domain string
	full, short   resourcev1.QualifiedName
}

func (r *reads) size() int {
	if r.everything {
		return len(r.names) + 1
	}
	return len(r.names)
}

// appendValues appends a device's values for what has been read to a map key.
func (r *reads) appendValues(key []byte, driver string, d *resourcev1.Device) []byte {
	key = strconv.AppendBool(model.AppendText(key, driver), shareable(d))
	if r.everything {
		for _, name := range slices.Sorted(maps.Keys(d.Attributes)) {
			key = appendAttribute(model.AppendText(key, attributesField, string(name)), d.Attributes[name])
		}
		for _, name := range slices.Sorted(maps.Keys(d.Capacity)) {
			key = model.AppendQuantity(model.AppendText(key, capacityField, string(name)), d.Capacity[name].Value)
		}
		return key
	}
	for i := range r.names {
		n := &r.names[i]
		key = append(key, ',')
		if n.field == attributesField {
			if a, ok := find(d.Attributes, n, driver); ok {
				key = appendAttribute(key, a)
			}
		} else if c, ok := find(d.Capacity, n, driver); ok {
			key = model.AppendQuantity(append(key, '='), c.Value)
		}
	}
	return key
}

func find[V any](values map[resourcev1.QualifiedName]V, n *name, driver string) (value V, ok bool) {
	value, ok = values[n.full]
	if !ok && n.domain == driver {
		value, ok = values[n.short]
	}
	return value, ok
}

func appendAttribute(key []byte, a resourcev1.DeviceAttribute) []byte {
	switch {
	case a.IntValue != nil:
		return model.AppendInt(append(key, 'i'), *a.IntValue)
	case a.BoolValue != nil:
		return strconv.AppendBool(key, *a.BoolValue)
	case a.StringValue != nil:
		return model.AppendText(append(key, 's'), *a.StringValue)
	case a.VersionValue != nil:
		return model.AppendText(append(key, 'v'), *a.VersionValue)
	}
	return append(key, '?')
}

func shareable(d *resourcev1.Device) bool {
	return d.AllowMultipleAllocations != nil && *d.AllowMultipleAllocations
}

// watch returns a device as the value of the variable, which notes what is read of it.
func (r *reads) watch(driver string, d *resourcev1.Device) ref.Val {
	return types.NewRefValMap(types.DefaultTypeAdapter, map[ref.Val]ref.Val{
		types.String(driverField):     types.String(driver),
		types.String(sharedField):     types.Bool(shareable(d)),
		types.String(attributesField): byDomain(r, attributesField, driver, d.Attributes, attributeValue),
		types.String(capacityField): byDomain(r, capacityField, driver, d.Capacity, func(_ resourcev1.QualifiedName, c resourcev1.DeviceCapacity) ref.Val {
			return kubecel.Quantity{Quantity: new(c.Value.DeepCopy())}
		}),
	})
}

func attributeValue(name resourcev1.QualifiedName, a resourcev1.DeviceAttribute) ref.Val {
	switch {
	case a.IntValue != nil:
		return types.Int(*a.IntValue)
	case a.BoolValue != nil:
		return types.Bool(*a.BoolValue)
	case a.StringValue != nil:
		return types.String(*a.StringValue)
	case a.VersionValue != nil:
		version, err := semver.Parse(*a.VersionValue)
		if err != nil {
			return types.NewErr("attribute %s: %v", name, err)
		}
		return kubecel.Semver{Version: version}
	}
	return types.NewErr("attribute %s is empty or a list, and DRAListTypeAttributes is not supported", name)
}

// byDomain sorts values by their domains. A name without one is in the driver's, unless that has it already.
func byDomain[V any](r *reads, field, driver string, values map[resourcev1.QualifiedName]V, convert func(resourcev1.QualifiedName, V) ref.Val) ref.Val {
	domains, entries := map[ref.Val]ref.Val{}, map[string]map[ref.Val]ref.Val{}
	for name, value := range values {
		domain, id, qualified := strings.Cut(string(name), "/")
		if !qualified {
			domain, id = driver, domain
		}
		if entries[domain] == nil {
			entries[domain] = map[ref.Val]ref.Val{}
		}
		if qualified || entries[domain][types.String(id)] == nil {
			entries[domain][types.String(id)] = convert(name, value)
		}
	}
	for domain := range entries {
		domains[types.String(domain)] = nameMap{r.newMap(entries[domain]), field, domain}
	}
	return domainMap{r.newMap(domains), field}
}

// watchedMap takes any use of a map, but for the look-ups that are overridden, to read everything.
type watchedMap struct {
	entries traits.Mapper
	reads   *reads
}

func (r *reads) newMap(entries map[ref.Val]ref.Val) watchedMap {
	return watchedMap{types.NewRefValMap(types.DefaultTypeAdapter, entries), r}
}

func (m watchedMap) all() traits.Mapper {
	m.reads.everything = true
	return m.entries
}

func (m watchedMap) Type() ref.Type                              { return types.MapType }
func (m watchedMap) Contains(key ref.Val) ref.Val                { return m.all().Contains(key) }
func (m watchedMap) ConvertToNative(t reflect.Type) (any, error) { return m.all().ConvertToNative(t) }
func (m watchedMap) ConvertToType(t ref.Type) ref.Val            { return m.all().ConvertToType(t) }
func (m watchedMap) Equal(other ref.Val) ref.Val                 { return m.all().Equal(other) }
func (m watchedMap) Get(key ref.Val) ref.Val                     { return m.all().Get(key) }
func (m watchedMap) Size() ref.Val                               { return m.all().Size() }
func (m watchedMap) Value() any                                  { return m.all().Value() }

// Iterator goes in the order of the keys, so that a selector always says the same of a device.
func (m watchedMap) Iterator() traits.Iterator {
	var keys []string
	for it := m.all().Iterator(); it.HasNext() == types.True; {
		keys = append(keys, string(it.Next().(types.String)))
	}
	slices.Sort(keys)
	return types.NewStringList(types.DefaultTypeAdapter, keys).Iterator()
}

// domainMap is a device's attributes or capacities, by domain. An unknown domain is empty.
type domainMap struct {
	watchedMap
	field string
}

func (m domainMap) Find(key ref.Val) (ref.Val, bool) {
	if names, found := m.entries.Find(key); found {
		return names, true
	}
	domain, _ := key.(types.String)
	return nameMap{m.reads.newMap(nil), m.field, string(domain)}, true
}

// nameMap is those of one domain, by name.
type nameMap struct {
	watchedMap
	field, domain string
}

func (m nameMap) Find(key ref.Val) (ref.Val, bool) {
	id, _ := key.(types.String)
	n := name{m.field, m.domain, resourcev1.QualifiedName(m.domain + "/" + string(id)), resourcev1.QualifiedName(id)}
	if !slices.Contains(m.reads.names, n) {
		m.reads.names = append(m.reads.names, n)
	}
	return m.entries.Find(key)
}

func (m nameMap) Contains(key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}
