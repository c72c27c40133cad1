package device

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// maxResults is the most devices that one claim may have.
const maxResults = resourcev1.AllocationResultsMaxSize

// spec is what the claims of one shape ask for.
type spec struct {
	id          int
	requests    []request
	constraints []constraint
	// refusal says that the devices are there for each request alone, but not for all together.
	refusal string

	masks     []rule.Mask
	preferred []rule.Preference
	// fragile is set if giving back other claims' devices, or taking them earlier, could make its
	// own allocation one that kube-scheduler would not make.
	fragile bool
	choices int // the most alternatives of one request

	hold *model.Hold // and then the rest is not filled in
}

// request is met by the first of its asks that can be.
type request struct {
	name    string
	asks    []*ask
	waived  labels.Bitset // the nodes on which it is not made, or nil
	refusal string        // says that too few devices are free
}

// ask is a request, or one of its alternatives.
type ask struct {
	*match
	name        string // as in an allocation
	count       int32  // zero for all that are selected
	admin       bool
	constraints []int // of its spec, that cover it
	source      *resourcev1.ExactDeviceRequest
}

// constraint makes some devices of a claim agree in an attribute, or all differ.
type constraint struct {
	values   column
	distinct bool
	name     resourcev1.FullyQualifiedName
}

// size returns how many devices it takes on a node.
func (a *ask) size(node int32) int32 { return cmp.Or(a.count, a.selectedOn[node]) }

// possible reports whether a node has enough devices for it, if none is in use.
func (a *ask) possible(node int32) bool {
	size := a.size(node)
	return size > 0 && size <= min(a.usableOn[node], maxResults)
}

func (r *request) waivedOn(node int32) bool { return r.waived != nil && r.waived.Has(int(node)) }

// missing is an error about an object that may yet be created.
type missing struct{ error }

func holdFor(err error) *model.Hold {
	reason := model.Invalid
	if errors.As(err, new(unsupported)) {
		reason = model.Unsupported
	} else if errors.As(err, new(missing)) {
		reason = model.WaitingForDevice
	}
	return &model.Hold{Reason: reason, Message: err.Error()}
}

// specOf returns the one spec for claims of a shape. Waived is nil, or has an entry for each request.
func (r *Rules) specOf(claim *resourcev1.DeviceClaim, waived []labels.Bitset) *spec {
	shape := resourcev1.DeviceClaim{Requests: claim.Requests, Constraints: claim.Constraints}
	r.key = slices.Grow(r.key[:0], shape.Size())[:shape.Size()]
	_, _ = shape.MarshalToSizedBuffer(r.key) // which has no field that can fail
	for _, nodes := range waived {
		r.key = fmt.Appendf(r.key, "%p", nodes)
	}
	s := r.specs[string(r.key)]
	if s == nil {
		s = &spec{id: len(r.specs)}
		r.specs[string(r.key)] = s
		if err := r.compile(s, claim, waived); err != nil {
			s.hold = holdFor(err)
		}
	}
	return s
}

// precompile compiles the selectors that a claim states, which needs no inventory.
func (r *Rules) precompile(claim *resourcev1.DeviceClaim) {
	for i := range claim.Requests {
		for _, exact := range alternatives(&claim.Requests[i]) {
			for _, s := range exact.Selectors {
				if s.CEL != nil {
					r.selectors.get(s.CEL.Expression)
				}
			}
		}
	}
}

func (r *Rules) compile(s *spec, claim *resourcev1.DeviceClaim, waived []labels.Bitset) error {
	for i, c := range claim.Constraints {
		name := cmp.Or(c.MatchAttribute, c.DistinctAttribute)
		if name == nil {
			return fmt.Errorf("spec.devices.constraints[%d]: neither matchAttribute nor distinctAttribute is set", i)
		}
		s.constraints = append(s.constraints, constraint{r.column(*name), c.MatchAttribute == nil, *name})
	}
	least := int32(0)
	for i := range claim.Requests {
		source := &claim.Requests[i]
		q := request{name: source.Name}
		if waived != nil {
			q.waived = waived[i]
		}
		if slices.ContainsFunc(s.requests, func(other request) bool { return other.name == q.name }) {
			return fmt.Errorf("spec.devices.requests[%d].name: %q appears twice", i, q.name)
		}
		for name, exact := range alternatives(source) {
			a, err := r.newAsk(name, exact, q.waived == nil)
			if err != nil {
				return fmt.Errorf("request %q: %w", name, err)
			}
			for j, c := range claim.Constraints {
				if len(c.Requests) == 0 || slices.Contains(c.Requests, q.name) || slices.Contains(c.Requests, name) {
					a.constraints = append(a.constraints, j)
				}
			}
			q.asks = append(q.asks, a)
		}
		if len(q.asks) == 0 {
			return fmt.Errorf("request %q: neither exactly nor firstAvailable is set", q.name)
		}
		least += slices.MinFunc(q.asks, func(a, b *ask) int { return cmp.Compare(a.count, b.count) }).count
		if least > maxResults && waived == nil {
			return fmt.Errorf("request %q: count: a claim may have at most %d devices", q.name, maxResults)
		}
		q.refusal = "node(s) had too few free devices for " + q.describe()
		s.requests = append(s.requests, q)
	}
	s.refusal = s.describeRefusal()
	return r.survey(s)
}

// alternatives yields the ways to meet a request, by their names in an allocation.
func alternatives(r *resourcev1.DeviceRequest) func(yield func(string, *resourcev1.ExactDeviceRequest) bool) {
	return func(yield func(string, *resourcev1.ExactDeviceRequest) bool) {
		if r.Exactly != nil && len(r.FirstAvailable) == 0 {
			yield(r.Name, r.Exactly)
		}
		for _, sub := range r.FirstAvailable {
			if !yield(r.Name+"/"+sub.Name, &resourcev1.ExactDeviceRequest{
				DeviceClassName: sub.DeviceClassName, Selectors: sub.Selectors, AllocationMode: sub.AllocationMode, Count: sub.Count,
				Tolerations: sub.Tolerations, Capacity: sub.Capacity, DerivedAttributes: sub.DerivedAttributes,
			}) {
				return
			}
		}
	}
}

// newAsk reads one way to meet a request. If that is made on every node, a selector that does not
// compile is an error, and otherwise it only troubles the nodes that have devices.
func (r *Rules) newAsk(name string, source *resourcev1.ExactDeviceRequest, everywhere bool) (*ask, error) {
	a := &ask{name: name, admin: isTrue(source.AdminAccess), source: source}
	switch mode := source.AllocationMode; {
	case len(source.DerivedAttributes) > 0:
		return nil, unsupported{errors.New("derivedAttributes is not supported")}
	case source.DeviceClassName == "":
		return nil, errors.New("deviceClassName is empty")
	case mode == resourcev1.DeviceAllocationModeAll:
	case mode != "" && mode != resourcev1.DeviceAllocationModeExactCount:
		return nil, fmt.Errorf("allocationMode: %q is neither ExactCount nor All", mode)
	case source.Count < 0:
		return nil, fmt.Errorf("count: %d is negative", source.Count)
	default:
		a.count = int32(min(max(source.Count, 1), maxResults+1))
	}
	class := model.Get[*resourcev1.DeviceClass](r.Objects, "", source.DeviceClassName)
	if class == nil {
		return nil, missing{fmt.Errorf("device class %q does not exist", source.DeviceClassName)}
	}
	var expressions []string
	for _, s := range slices.Concat(class.Spec.Selectors, source.Selectors) {
		if s.CEL == nil {
			return nil, errors.New("a selector has no cel")
		}
		if err := r.selectors.get(s.CEL.Expression).err; err != nil && everywhere {
			return nil, err
		}
		expressions = append(expressions, s.CEL.Expression)
	}
	a.match = r.match(r.Ctx, r.selectors, expressions, source)
	if !slices.Contains(r.asked, a.match) {
		r.asked = append(r.asked, a.match)
	}
	return a, nil
}

// describe gives the request's name and what it asks for, as in: request "gpu" (2 of gpu.example.com).
func (r *request) describe() string {
	var ways []string
	for _, a := range r.asks {
		way := "all"
		if a.count > 0 {
			way = strconv.Itoa(int(max(a.source.Count, 1)))
		}
		way += " of " + a.source.DeviceClassName
		var amounts []string
		for name, q := range valueOf(a.source.Capacity).Requests {
			amounts = append(amounts, string(name)+" "+q.String())
		}
		if len(amounts) > 0 {
			way += " with " + strings.Join(slices.Sorted(slices.Values(amounts)), " and ")
		}
		ways = append(ways, way)
	}
	return fmt.Sprintf("request %q (%s)", r.name, strings.Join(ways, " or "))
}

func (s *spec) describeRefusal() string {
	var requests, conditions []string
	for i := range s.requests {
		requests = append(requests, s.requests[i].describe())
	}
	for _, c := range s.constraints {
		if c.distinct {
			conditions = append(conditions, " with a different "+string(c.name)+" each")
		} else {
			conditions = append(conditions, " with the same "+string(c.name))
		}
	}
	if len(conditions) == 0 {
		conditions = []string{" at once"}
	}
	return "node(s) could not serve " + strings.Join(requests, " and ") + strings.Join(conditions, " and")
}
