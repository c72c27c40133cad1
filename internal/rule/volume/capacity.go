package volume

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
)

// capacities is what one storage class reports that it can still provision. Claims add up
// against it, each taking from the first report, by name, that covers its node and has room.
type capacities struct {
	id       int
	class    string
	reports  []report
	covering [][]int32 // by node: indexes into reports
	overlap  bool      // some node has several, so that the order of the claims matters
}

// report is one CSIStorageCapacity.
type report struct {
	largest int64 // volume
	free    int64 // beyond the claims that are being provisioned
	nodes   int   // that it covers
}

// draw is a volume to provision from a class whose driver reports its capacity.
type draw struct {
	from *capacities
	size int64
}

// drawOf returns what provisioning a claim takes, or the zero draw if no capacity is reported.
func (r *Rules) drawOf(m claim.Mount) draw {
	_, sized := m.Claim.Spec.Resources.Requests[v1.ResourceStorage]
	if d := r.driver(m.Class.Provisioner); !sized || d == nil || !isTrue(d.Spec.StorageCapacity) {
		return draw{}
	}
	if r.capacities[m.Class.Name] == nil {
		r.capacities[m.Class.Name] = r.newCapacities(m.Class.Name)
	}
	return draw{r.capacities[m.Class.Name], requestedSize(m.Claim)}
}

func byName[T interface {
	comparable
	GetNamespace() string
	GetName() string
}](set []T) []T {
	return slices.SortedFunc(slices.Values(set), func(a, b T) int {
		return model.NewKey(a.GetNamespace(), a.GetName()).Compare(model.NewKey(b.GetNamespace(), b.GetName()))
	})
}

func (r *Rules) newCapacities(class string) *capacities {
	c := &capacities{id: len(r.capacities), class: class, covering: make([][]int32, len(r.Nodes))}
	for _, obj := range byName[*storagev1.CSIStorageCapacity](r.store.classCapacities.Members(class)) {
		largest := cmp.Or(obj.MaximumVolumeSize, obj.Capacity)
		if largest == nil {
			continue
		}
		covered := r.topology(obj.NodeTopology)
		for node := range covered.All() {
			c.covering[node] = append(c.covering[node], int32(len(c.reports)))
			c.overlap = c.overlap || len(c.covering[node]) > 1
		}
		free := int64(math.MaxInt64)
		if obj.Capacity != nil {
			free = bytesOf(*obj.Capacity)
		}
		c.reports = append(c.reports, report{bytesOf(*largest), free, covered.Count()})
	}
	// The driver may not have counted the claims that it is still provisioning.
	for _, pending := range byName(r.store.provisioning.Members(class)) {
		node, known := r.Index.Position(pending.Annotations[selectedNodeKey])
		if !known || len(c.covering[node]) == 0 {
			continue
		}
		size := requestedSize(pending)
		i := draw{c, size}.source(int32(node), nil)
		if i < 0 {
			i = c.covering[node][0]
		}
		c.reports[i].free = max(c.reports[i].free-size, 0)
	}
	return c
}

// source returns the report that has room for the draw on a node, or -1. Taken is how much more
// has been drawn from a report, and may be nil.
func (d draw) source(node int32, taken func(report int32) int64) int32 {
	for _, i := range d.from.covering[node] {
		r := d.from.reports[i]
		if taken != nil {
			r.free -= taken(i)
		}
		if d.size <= min(r.largest, r.free) {
			return i
		}
	}
	return -1
}

// reported reports whether some report for the node allows a volume of the draw's size, which is
// all that is asked of a claim that is being provisioned already.
func (d draw) reported(node int) bool {
	return slices.ContainsFunc(d.from.covering[node], func(i int32) bool { return d.size <= d.from.reports[i].largest })
}
