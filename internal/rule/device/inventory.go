package device

import (
	"iter"
	"slices"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/labels"
)

// inventory is the devices that the nodes are offered. Forks share it: only its caches change.
type inventory struct {
	index   *affinity.Nodes // of the nodes that it was made for
	devices []device
	byID    map[id]int32 // one of the twins
	hosts   []host       // by node
	drivers []string

	byDriver  []labels.Bitset // devices
	untainted labels.Bitset

	profiles []*profile
	amounts  int // the capacities of all the shareable devices
	counters []counter
	pools    int // that have counters

	mu         sync.Mutex
	selections map[string]*selection
	matches    map[string]*match
	columns    map[resourcev1.FullyQualifiedName]column
}

// id is what claims call a device.
type id struct{ driver, pool, name string }

func (i id) String() string { return i.driver + "/" + i.pool + "/" + i.name }

// device is one entry of a slice.
type device struct {
	shareable bool
	driver    int32
	profile   int32
	amounts   int32 // where its capacities start in a usage, if it is shareable
	pool      int32 // whose counters it draws on, or -1
	// home is the one node whose pods can make it unavailable, or -1 if there are several.
	home int32
	// twin is the next in a ring of the entries that have its id. There are several only where
	// nodes disagree on which slices make up a pool.
	twin  int32
	draws []draw

	*resourcev1.Device
	slice  *slice
	taints []resourcev1.DeviceTaint // its own and those of rules
	reach  reach
	// readers are the nodes for which its slice counts. kube-scheduler tries selectors on it for each of them.
	readers *[]int32
}

func (d *device) id() id { return id{d.slice.Spec.Driver, d.slice.Spec.Pool.Name, d.Name} }

// pins reports whether a claim that has the device can be used only on the node that it was allocated for.
func (d *device) pins() bool { return d.reach.named || isTrue(d.BindsToNode) }

func isTrue(b *bool) bool { return b != nil && *b }

// counter is one counter of a pool's set.
type counter struct {
	measure
	pool int32
}

// draw is what a device takes of a counter while it is in use.
type draw struct {
	counter int32
	amount  int64
}

// host is what one node is offered.
type host struct {
	spans []span
	// flaw describes a pool that reaches it but is incomplete or invalid.
	flaw string
	// unsupported describes a slice that reaches it but is left out.
	unsupported string
}

// span is the devices from one number up to another.
type span struct{ from, to int32 }

func (h *host) offer(d int32) {
	if last := len(h.spans) - 1; last >= 0 && h.spans[last].to == d {
		h.spans[last].to++
	} else {
		h.spans = append(h.spans, span{d, d + 1})
	}
}

func (h *host) offers(d int32) bool {
	return slices.ContainsFunc(h.spans, func(s span) bool { return s.from <= d && d < s.to })
}

// among yields the node's devices that are in a set.
func (h *host) among(set labels.Bitset) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, s := range h.spans {
			for d := s.from; d < s.to; d++ {
				if set.Has(int(d)) && !yield(d) {
					return
				}
			}
		}
	}
}

// twins yields the entries of a device, starting with the one given.
func (x *inventory) twins(first int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for d := first; yield(d) && x.devices[d].twin != first; {
			d = x.devices[d].twin
		}
	}
}

// find returns the entry by which a node is offered a device, or -1.
func (x *inventory) find(name id, node int32) int32 { return x.entry(name, x.hosts[node].offers) }

// findLent returns an entry that only other nodes are offered, but that a node can use once a pod
// there has allocated a claim that it shares, or -1.
func (x *inventory) findLent(name id, node int32) int32 {
	return x.entry(name, func(d int32) bool {
		e := &x.devices[d]
		return len(*e.readers) > 0 && !e.pins() && e.reach.has(node)
	})
}

// entry returns the first of a device's entries that passes a test, or -1.
func (x *inventory) entry(name id, test func(d int32) bool) int32 {
	if first, known := x.byID[name]; known {
		for d := range x.twins(first) {
			if test(d) {
				return d
			}
		}
	}
	return -1
}

// column numbers the values of one attribute, by device.
type column []int32

// The entries of a column that are no values.
const (
	absent int32 = -iota
	listed       // which is not supported
)

// column returns the column of an attribute. The caller holds the lock.
func (x *inventory) column(name resourcev1.FullyQualifiedName) column {
	return remember(&x.columns, name, func() column {
		type value struct {
			kind   byte
			number int64
			text   string
		}
		c, numbers := make(column, len(x.devices)), map[value]int32{}
		for i := range x.devices {
			var v value
			switch a, found := x.devices[i].attribute(name); {
			case !found:
				continue
			case a.StringValue != nil:
				v = value{'s', 0, *a.StringValue}
			case a.VersionValue != nil:
				v = value{'v', 0, *a.VersionValue}
			case a.IntValue != nil:
				v = value{'i', *a.IntValue, ""}
			case isTrue(a.BoolValue):
				v.kind = 't'
			case a.BoolValue != nil:
				v.kind = 'f'
			default:
				c[i] = listed
				continue
			}
			if numbers[v] == 0 {
				numbers[v] = int32(len(numbers) + 1)
			}
			c[i] = numbers[v]
		}
		return c
	})
}

// attribute looks up an attribute, which may be written without its domain if that is the driver's.
func (d *device) attribute(name resourcev1.FullyQualifiedName) (a resourcev1.DeviceAttribute, found bool) {
	a, found = d.Attributes[resourcev1.QualifiedName(name)]
	if driver := d.slice.Spec.Driver; !found && len(name) > len(driver) && name[len(driver)] == '/' && string(name[:len(driver)]) == driver {
		a, found = d.Attributes[resourcev1.QualifiedName(name[len(driver)+1:])]
	}
	return a, found
}

// cacheLimit bounds what is remembered of requests whose pods may be long gone.
const cacheLimit = 1024

// remember returns the value of a key, and works it out if it is new. A full cache starts afresh.
func remember[K comparable, V any](cache *map[K]V, key K, compute func() V) V {
	value, known := (*cache)[key]
	if !known {
		value = compute()
		if *cache == nil || len(*cache) >= cacheLimit {
			*cache = map[K]V{}
		}
		(*cache)[key] = value
	}
	return value
}
