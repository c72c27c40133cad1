package affinity

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// MaxAmount is the largest request, capacity or bandwidth.
const MaxAmount int64 = 1 << 62

// tooMuch stands for every amount above MaxAmount.
const tooMuch = uint64(MaxAmount) + 1

// amount is a quantity to the thousandth, which is what the API server stores.
// Kubernetes adds quantities first and rounds the total, so fractions are kept.
// Sums saturate at tooMuch.
type amount struct{ whole, milli uint64 }

// amountOf rounds q up. A negative quantity is zero.
func amountOf(q *resource.Quantity) amount {
	if q.Sign() <= 0 {
		return amount{}
	}
	if v, ok := q.AsInt64(); ok {
		return amount{whole: min(uint64(v), tooMuch)}
	}
	// Value and MilliValue wrap around silently. The estimate picks one that cannot.
	switch estimate := q.AsApproximateFloat64(); {
	case estimate < 9e15:
		m := uint64(q.MilliValue())
		return amount{m / 1000, m % 1000}
	case estimate < 9e18:
		return amount{whole: min(uint64(q.Value()), tooMuch)}
	}
	return amount{whole: tooMuch}
}

func (a amount) plus(b amount) amount {
	milli := a.milli + b.milli
	return amount{min(a.whole+b.whole+milli/1000, tooMuch), milli % 1000}
}

func (a amount) less(b amount) bool {
	return a.whole < b.whole || a.whole == b.whole && a.milli < b.milli
}

// entry is an amount of a named resource.
type entry struct {
	name v1.ResourceName
	amount
}

// units returns millicores of CPU and whole units of the rest, up to tooMuch.
func (e *entry) units() uint64 {
	switch {
	case e.name != v1.ResourceCPU:
		return min(e.whole+min(e.milli, 1), tooMuch)
	case e.whole > tooMuch/1000:
		return tooMuch
	}
	return min(e.whole*1000+e.milli, tooMuch)
}

// tally is a resource list that can live on the stack. Like append, its methods
// return the updated value. It is sorted by name.
type tally []entry

// tallySize is the number of resources that a pod can have before reading it allocates.
const tallySize = 6

func (t tally) find(name v1.ResourceName) (int, bool) {
	// Pods have few resources, and equality is cheaper to test than order.
	for i := range min(len(t), tallySize) {
		if t[i].name == name {
			return i, true
		}
	}
	return slices.BinarySearchFunc(t, name, func(e entry, name v1.ResourceName) int { return cmp.Compare(e.name, name) })
}

// lacksSome reports whether a list names a resource that t does not.
func (t tally) lacksSome(list v1.ResourceList) bool {
	others := len(list)
	for i := 0; i < len(t) && others > 0; i++ {
		if _, ok := list[t[i].name]; ok {
			others--
		}
	}
	return others > 0
}

func (t tally) sort() {
	slices.SortFunc(t, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
}

// merge combines u into t. Where both have a resource, how decides.
func (t tally) merge(u tally, how combination) tally {
	if len(t) == 0 {
		return append(t, u...)
	}
	known := len(t)
	for _, e := range u {
		switch i, ok := t[:known].find(e.name); {
		case !ok:
			t = append(t, e)
		case how == sum:
			t[i].amount = t[i].plus(e.amount)
		case how == second, how == larger && t[i].less(e.amount):
			t[i] = e
		}
	}
	if len(t) > known {
		t.sort()
	}
	return t
}

type combination uint8

const (
	sum combination = iota
	larger
	first
	second
)

// counted reports whether kube-scheduler fits pods by this resource.
func counted(name v1.ResourceName) bool {
	return podLevel(name) || name == v1.ResourceEphemeralStorage ||
		strings.Contains(string(name), "/") || strings.HasPrefix(string(name), v1.ResourceAttachableVolumesPrefix)
}

// podLevel reports whether spec.resources can state this resource.
func podLevel(name v1.ResourceName) bool {
	return name == v1.ResourceCPU || name == v1.ResourceMemory || hugePages(name)
}

func hugePages(name v1.ResourceName) bool {
	return strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
}

// Allocatable returns what the node offers to pods, sorted by name and within 0 to
// [MaxAmount]. It always has an entry for "pods". A node that states no
// allocatable resources offers its capacity.
func Allocatable(node *v1.Node) []Request {
	list := node.Status.Allocatable
	if list == nil {
		list = node.Status.Capacity
	}
	offers := make([]Request, 1, len(list)+1)
	offers[0].Name = v1.ResourcePods
	for name, q := range list {
		e := entry{name, amountOf(&q)}
		if name == v1.ResourcePods {
			offers[0] = e.request()
		} else if counted(name) {
			offers = append(offers, e.request())
		}
	}
	slices.SortFunc(offers, func(a, b Request) int { return cmp.Compare(a.Name, b.Name) })
	return offers
}

func (e *entry) request() Request { return Request{e.name, min(int64(e.units()), MaxAmount)} }
