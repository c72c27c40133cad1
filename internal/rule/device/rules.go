package device

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/labels"
)

// maxConsumers is the most pods that a claim can be reserved for.
const maxConsumers = resourcev1.ResourceClaimReservedForMaxSize

// Rules is the device rule of one plan.
type Rules struct {
	rule.Scene
	*inventory
	firstFit bool
	start    *usage
	pods     map[*v1.Pod]*demand

	asked    []*match // that any pod asks for
	topology []column // the attributes that claims want devices to agree in
	counts   []count
	shared   map[*resourcev1.ResourceClaim]*shared

	// These serve only while the needs are made.
	store     *Store
	selectors *selectors
	users     map[*resourcev1.ResourceClaim]int // pending pods
	specs     map[string]*spec
	needs     map[string]*Need
	supplies  map[v1.ResourceName]*supply
	sets      map[string]labels.Bitset
	key       []byte
}

// demand is what is known of one pending pod.
type demand struct {
	need   *Need
	hold   *model.Hold
	claims []*resourcev1.ResourceClaim
}

// Need is what a pod's claims ask of a node. It does not change once the plan has begun.
type Need struct {
	traits rule.Traits
	// parts has an entry for each of the pod's claims, and then one for its extended resources, if they need any.
	parts []part
	// portioned lists the first choices of its requests that may take less than a whole device.
	portioned []*ask
	// skip is how many alternatives of each request are put last, in a need that is a fallback.
	skip int
}

// Traits returns what the stages know of the need.
func (n *Need) Traits() *rule.Traits { return &n.traits }

// part is one claim of a need.
type part struct {
	spec     *spec   // nil if the claim is allocated
	shared   *shared // nil unless what other pods do matters to the claim
	reserved bool    // for the pod, already
}

// shared is a claim that other pods may allocate, fill with consumers or, by being evicted, deallocate.
type shared struct {
	id    int
	claim *resourcev1.ResourceClaim
}

// Begin makes the needs of all the pods. Only by seeing them all can the rule tell that a claim is
// one pod's alone, and so give one Need to pods whose claims have the same shape.
func (s *Store) Begin(scene rule.Scene, pods []*v1.Pod) rule.Rule {
	var reading sync.WaitGroup
	stale := !s.fresh(scene)
	if stale { // and meanwhile the selectors are compiled, which takes as long
		reading.Go(func() { s.refresh(scene) })
	}
	r := &Rules{
		Scene: scene, firstFit: s.firstFit, pods: make(map[*v1.Pod]*demand, len(pods)),
		shared: map[*resourcev1.ResourceClaim]*shared{}, store: s, selectors: s.selectors, users: make(map[*resourcev1.ResourceClaim]int, len(pods)),
		specs: map[string]*spec{}, needs: map[string]*Need{}, supplies: map[v1.ResourceName]*supply{}, sets: map[string]labels.Bitset{},
	}
	demands := make([]demand, len(pods))
	for i, pod := range pods {
		d := &demands[i]
		claims, err := claimsOf(scene.Objects, pod)
		if err != nil {
			d.hold = holdFor(err)
		}
		for _, claim := range claims {
			r.users[claim]++
			if stale && claim.Status.Allocation == nil && scene.Ctx.Err() == nil {
				r.precompile(&claim.Spec.Devices)
			}
		}
		d.claims, r.pods[pod] = claims, d
	}
	reading.Wait()
	r.inventory, r.start = s.inventory, s.usage.clone()

	r.mu.Lock()
	defer r.mu.Unlock()
	for i, pod := range pods {
		if d := &demands[i]; d.hold == nil && scene.Ctx.Err() == nil {
			d.need, d.hold = r.needOf(pod, d.claims)
		}
	}
	if scene.Ctx.Err() != nil { // some selectors may have been cut short
		r.selections, r.matches = nil, nil
	}
	r.findTopology()
	r.sequence()
	r.makeCounts()
	if scene.Evictions {
		r.Objects = new(scene.Objects.Fork()) // for the claims of the victims
	}
	return r
}

// Need returns what the pod's claims ask of a node, or what it has to wait for.
func (r *Rules) Need(pod *v1.Pod) (rule.Need, *model.Hold) {
	if d := r.pods[pod]; d.need != nil {
		return d.need, nil
	}
	return nil, r.pods[pod].hold
}

// needOf returns nil and no hold if the pod needs nothing after all.
func (r *Rules) needOf(pod *v1.Pod, claims []*resourcev1.ResourceClaim) (*Need, *model.Hold) {
	parts, key := make([]part, 0, len(claims)+1), make([]byte, 0, 64)
	var masks []rule.Mask
	for _, claim := range claims {
		p, hold := r.partOf(pod, claim)
		if hold != nil {
			return nil, hold
		}
		if selector := valueOf(claim.Status.Allocation).NodeSelector; selector != nil {
			nodes := r.intern(selected(r.Scene, selector))
			masks = append(masks, rule.Mask{Objection: model.Objection{Cause: model.CauseDevice, Detail: outOfReach}, Nodes: nodes})
			key = fmt.Appendf(key, "%p", nodes)
		}
		parts = append(parts, p)
	}
	switch extended, err := r.extendedSpec(pod); {
	case err != nil:
		return nil, holdFor(err)
	case extended != nil && extended.hold != nil:
		return nil, &model.Hold{Reason: extended.hold.Reason, Message: "extended resources: " + extended.hold.Message}
	case extended != nil:
		parts = append(parts, part{spec: extended})
	}
	if len(parts) == 0 {
		return nil, nil
	}
	for _, p := range parts {
		key = p.appendKey(key)
	}
	if r.needs[string(key)] == nil {
		r.needs[string(key)] = newNeed(parts, masks)
	}
	return r.needs[string(key)], nil
}

func (r *Rules) partOf(pod *v1.Pod, claim *resourcev1.ResourceClaim) (p part, hold *model.Hold) {
	consumers := len(claim.Status.ReservedFor)
	p.reserved = reservedFor(claim, consumerOf(pod))
	if consumers >= maxConsumers && !p.reserved && !r.Evictions {
		return p, holdFor(missing{fmt.Errorf("resourceclaim %q is reserved for %d pods, and can have no more", claim.Name, consumers)})
	}
	isShared := !p.reserved && (consumers+r.users[claim] > maxConsumers || consumers > 0 && r.Evictions)
	if claim.Status.Allocation == nil {
		p.spec, isShared = r.specOf(&claim.Spec.Devices, nil), r.users[claim] > 1
		if hold := p.spec.hold; hold != nil {
			return p, &model.Hold{Reason: hold.Reason, Message: fmt.Sprintf("resourceclaim %q: %s", claim.Name, hold.Message)}
		}
	} else if err := usable(claim); err != nil {
		return p, holdFor(err)
	}
	if isShared && r.shared[claim] == nil {
		r.shared[claim] = &shared{len(r.shared), claim}
	}
	if isShared {
		p.shared = r.shared[claim]
	}
	return p, nil
}

func (p part) appendKey(key []byte) []byte {
	key = append(key, ';')
	if p.spec != nil {
		key = model.AppendInt(append(key, 's'), p.spec.id)
	}
	if p.shared != nil {
		key = model.AppendInt(append(key, 'c'), p.shared.id)
	}
	if p.shared != nil && p.reserved {
		key = append(key, 'r')
	}
	return key
}

func newNeed(parts []part, masks []rule.Mask) *Need {
	n := &Need{parts: parts, traits: rule.Traits{Masks: masks, Cause: model.CauseDevice}}
	t := &n.traits
	for _, p := range parts {
		t.Stateful, t.Spanning = t.Stateful || p.spec != nil || p.shared != nil, t.Spanning || p.shared != nil
		if p.spec == nil {
			continue
		}
		t.Preferred, t.Spanning = append(t.Preferred, p.spec.preferred...), t.Spanning || p.spec.fragile
		for _, q := range p.spec.requests {
			if a := q.asks[0]; a.least < wholeDevice && !a.admin {
				n.portioned, t.Splits = append(n.portioned, a), true
			}
		}
		if p.shared == nil {
			t.Masks = append(t.Masks, p.spec.masks...)
		} else { // its masks bind only the pod that allocates it
			t.Sequential, t.Anchors = true, true
		}
	}
	return n
}

// asks yields all that the need may ask for.
func (n *Need) asks(yield func(*spec, *ask) bool) {
	for _, p := range n.parts {
		for i := range valueOf(p.spec).requests {
			for _, a := range p.spec.requests[i].asks {
				if !yield(p.spec, a) {
					return
				}
			}
		}
	}
}

// sequence fixes the order of all the needs that compete for a driver's devices with a fragile one.
func (r *Rules) sequence() {
	fragile := make([]bool, len(r.drivers))
	for _, n := range r.needs {
		isFragile := slices.ContainsFunc(n.parts, func(p part) bool { return p.spec != nil && p.spec.fragile })
		for _, a := range n.asks {
			for _, driver := range a.drivers {
				fragile[driver] = fragile[driver] || isFragile
			}
		}
	}
	for _, n := range r.needs {
		choices := 0
		for s, a := range n.asks {
			n.traits.Sequential = n.traits.Sequential || slices.ContainsFunc(a.drivers, func(driver int32) bool { return fragile[driver] })
			choices = max(choices, s.choices)
		}
		for skip := 1; skip < choices; skip++ {
			n.traits.Fallbacks = append(n.traits.Fallbacks, &Need{traits: rule.Traits{Cause: model.CauseDevice}, parts: n.parts, skip: skip})
		}
	}
}

// maxTopology bounds the attributes by which devices are kept together, as each costs a pass over a node's devices.
const maxTopology = 8

// findTopology lists the attributes that later claims are likely to align their devices by.
func (r *Rules) findTopology() {
	uses := maps.Collect(r.store.aligned.All())
	for _, standard := range [...]resourcev1.FullyQualifiedName{"resource.kubernetes.io/pcieRoot", "resource.kubernetes.io/numaNode"} {
		uses[standard]++
	}
	names := slices.Sorted(maps.Keys(uses))
	slices.SortStableFunc(names, func(a, b resourcev1.FullyQualifiedName) int { return uses[b] - uses[a] })
	for _, name := range names[:min(len(names), maxTopology)] {
		if c := r.column(name); slices.ContainsFunc(c, func(value int32) bool { return value > absent }) {
			r.topology = append(r.topology, c)
		}
	}
}

// Describe lists the devices of each of a pod's claims, also of those that were allocated before.
func (r *Rules) Describe(pod *v1.Pod, g rule.Grant, into *model.Bindings) {
	given, _ := g.(*grant)
	claims, picks := r.pods[pod].claims, valueOf(given).picks
	for part := range int32(len(claims) + 1) {
		claim := nameOf(claims, part)
		for ; len(picks) > 0 && picks[0].part == part; picks = picks[1:] {
			name := r.devices[picks[0].device].id()
			into.Devices = append(into.Devices, model.Device{Claim: claim, Request: picks[0].ask.name, Driver: name.driver, Pool: name.pool, Device: name.name})
		}
		if claim != "" {
			into.Devices = append(into.Devices, devicesOf(claims[part])...)
		}
	}
}

// devicesOf lists what a claim has been allocated.
func devicesOf(claim *resourcev1.ResourceClaim) (devices []model.Device) {
	for _, r := range valueOf(claim.Status.Allocation).Devices.Results {
		devices = append(devices, model.Device{Claim: claim.Name, Request: r.Request, Driver: r.Driver, Pool: r.Pool, Device: r.Device})
	}
	return devices
}

// nameOf returns what a plan calls the claim of a part.
func nameOf(claims []*resourcev1.ResourceClaim, part int32) string {
	if int(part) < len(claims) {
		return claims[part].Name
	}
	return ""
}
