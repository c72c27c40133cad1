package volume

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/affinity"
	"github.com/flowsched/flowsched/internal/volume/claim"
	"github.com/flowsched/flowsched/labels"
	"github.com/flowsched/flowsched/labels/dataset"
)

// Why a node is refused, in the words that users know from kube-scheduler.
const (
	reasonAffinity = "node(s) didn't match PersistentVolume's node affinity"
	reasonZone     = "node(s) had no available volume zone"
	reasonNoVolume = "node(s) didn't find available persistent volumes to bind"
	reasonNoSpace  = "node(s) did not have enough free storage"
	reasonLimit    = "node(s) exceed max volume count"
	reasonDisk     = "node(s) had no available disk"
	reasonInUse    = "node(s) unavailable due to a ReadWriteOncePod claim that another pod uses"
	reasonDriver   = "node(s) had no CSI driver for a volume"
	reasonDataset  = "node(s) didn't cache a required dataset"
)

// Need is what a pod's volumes ask of a node. It does not change once made.
type Need struct {
	Allowed   []Mask       // the pod may only use the nodes that are in every mask
	Preferred []Preference // dataset locality
	Claims    bool         // the pod mounts a claim
	// Dynamic is false if [Book.Check] always passes and Add and Remove do nothing.
	Dynamic bool
	// Ordered is set if what the pod takes depends on the order of binding. Such
	// placements are undone last in, first out, and keep their place in the plan.
	Ordered bool

	disks   []disk
	solo    []*soloClaim
	demands []demand   // by driver
	unbound []*unbound // smallest first
	draws   []draw     // of the claims that are one pod's alone, and can only be provisioned
}

// Mask is a set of nodes, and the reason for refusing the others. Equal sets share
// their memory, which is read-only.
type Mask struct {
	Reason string
	Nodes  labels.Bitset
}

// Preference adds Weight to the score of some nodes. The set is read-only.
type Preference struct {
	Weight int32
	Nodes  labels.Bitset
}

// soloClaim is a ReadWriteOncePod claim that more than one pod wants.
type soloClaim struct {
	name    objectName
	holders int // bound pods
}

// demand is the volumes of a pod that count against one driver's limit.
type demand struct {
	driver  string
	private int        // that nothing else mentions, so that only their number matters
	shared  []volumeID // distinct
}

// Rules holds the volume rules of one plan. Expect and Need are not safe for
// concurrent use and count as writes to the store. Once they are done the store may
// change, and any number of books may be used at the same time.
type Rules struct {
	// Remember, if set, keeps the nodes of a selector from one plan to the next.
	Remember func(key string, evaluate func() labels.Bitset) labels.Bitset

	store   *Store
	frozen  bool // store is a fork
	nodes   []*v1.Node
	index   *affinity.Nodes
	crowded labels.Bitset // once frozen

	expected   map[ref]int
	all        *nodeSet
	sets       map[string]*nodeSet
	answers    map[question]*nodeSet
	datasets   map[dataset.Dataset][]preference
	needs      map[string]*Need
	provisions map[*v1.Pod][]Binding
	solo       map[objectName]*soloClaim
	unbound    map[objectName]*unbound
	pools      map[string]*pool
	choices    int
	capacities map[string]*capacities // by class

	// Filled on first use, by whichever book comes first.
	hosts    []atomic.Pointer[host]
	attached []atomic.Pointer[attachments]
	nobody   host
}

// NewRules starts a plan. Nodes are known by their position, as in index.
func (s *Store) NewRules(nodes []*v1.Node, index *affinity.Nodes) *Rules {
	return &Rules{store: s, nodes: nodes, index: index}
}

func (r *Rules) prepare() {
	if r.all != nil {
		return
	}
	r.sets, r.answers, r.needs = map[string]*nodeSet{}, map[question]*nodeSet{}, map[string]*Need{}
	r.datasets, r.provisions = map[dataset.Dataset][]preference{}, map[*v1.Pod][]Binding{}
	r.solo, r.unbound = map[objectName]*soloClaim{}, map[objectName]*unbound{}
	r.pools, r.capacities = map[string]*pool{}, map[string]*capacities{}
	r.all = r.intern(labels.FullBitset(len(r.nodes)))
}

// freeze gives the books a store that no longer changes.
func (r *Rules) freeze() {
	if r.frozen {
		return
	}
	r.store, r.frozen = new(r.store.Fork()), true
	r.hosts = make([]atomic.Pointer[host], len(r.nodes))
	r.attached = make([]atomic.Pointer[attachments], len(r.nodes))
	r.crowded = labels.NewBitset(len(r.nodes))
	for name := range r.store.crowded.All() {
		if node, ok := r.index.Position(name); ok {
			r.crowded.Add(node)
		}
	}
}

func (r *Rules) host(node int) *host {
	if !r.frozen {
		return cmp.Or(r.store.hosts.Get(r.nodes[node].Name), &r.nobody)
	}
	h := r.hosts[node].Load()
	if h == nil {
		h = cmp.Or(r.store.hosts.Get(r.nodes[node].Name), &r.nobody)
		r.hosts[node].Store(h)
	}
	return h
}

// Expect announces a pod that Need will be asked about. Announce all of them before
// the first Need, or none. Only by seeing all can the rules tell that a claim is
// one pod's alone, and so give one Need to replicas whose claims count against an
// attach limit, are ReadWriteOncePod or are yet to be provisioned. A caller of
// Expect also calls [Rules.Provisions].
func (r *Rules) Expect(pod *v1.Pod) {
	if r.expected == nil {
		r.expected = map[ref]int{}
	}
	for i := range pod.Spec.Volumes {
		if name, ok := claim.Name(pod, &pod.Spec.Volumes[i]); ok {
			r.expected[mountOf(nameIn(pod.Namespace, name))]++
		} else if v := inlineSource(&pod.Spec.Volumes[i]); v.counts() {
			r.expected[v.ref()]++
		}
	}
}

func mountOf(name objectName) ref { return ref{mounted, name.namespace, name.name} }

// Provisions returns those bindings of an expected pod that are the same wherever
// it goes. They are not part of its Need, so [Book.Add] leaves them out.
func (r *Rules) Provisions(pod *v1.Pod) []Binding { return r.provisions[pod] }

// Need returns what the pod's volumes ask of a node. Pods that are interchangeable
// get the same pointer. The error says what the pod has to wait for.
func (r *Rules) Need(pod *v1.Pod, _ *affinity.Constraints) (*Need, error) {
	r.prepare()
	mounts, err := claim.Lookup{Claim: r.store.claim, Volume: r.store.volumes.Get, Class: r.store.classes.Get}.Mounts(pod)
	if err != nil {
		return nil, err
	}
	d := draft{Rules: r, pod: pod, need: Need{Claims: len(mounts) > 0, disks: disksOf(pod)}}
	for _, m := range mounts {
		if err := d.mount(m); err != nil {
			return nil, fmt.Errorf("persistentvolumeclaim %q: %w", m.Claim.Name, err)
		}
	}
	for i := range pod.Spec.Volumes {
		d.attach(inlineSource(&pod.Spec.Volumes[i]), false)
	}
	if err := d.locality(); err != nil {
		return nil, err
	}
	return d.finish(), nil
}

// draft is a Need in the making.
type draft struct {
	*Rules
	pod         *v1.Pod
	need        Need
	masks       []mask
	preferences []preference
	provision   []Binding
}

type mask struct {
	reason string
	nodes  *nodeSet
}

type preference struct {
	weight int32
	nodes  *nodeSet
}

func (d *draft) allow(reason string, nodes *nodeSet) {
	if m := (mask{reason, nodes}); nodes != d.all && !slices.Contains(d.masks, m) {
		d.masks = append(d.masks, m)
	}
}

func (d *draft) mount(m claim.Mount) error {
	name := nameIn(d.pod.Namespace, m.Claim.Name)
	private := d.expected[mountOf(name)] == 1 && len(d.store.users.Members(name)) == 0
	if !private && !m.Ephemeral && slices.Contains(m.Claim.Spec.AccessModes, v1.ReadWriteOncePod) {
		d.need.solo = append(d.need.solo, d.soloClaim(name))
	}
	if m.Volume == nil {
		d.attach(d.store.claimSource(m.Claim), private)
		return d.bind(name, m, private)
	}
	pv, v := m.Volume, persistentSource(m.Volume)
	d.allow(reasonAffinity, d.reach(pv, v))
	for _, l := range zoneLabels() {
		if value, ok := pv.Labels[l.key]; ok && !m.Ephemeral {
			d.allow(reasonZone, d.zoned(l, value))
		}
	}
	if v.counts() {
		d.attach(v, private && d.store.refs.Get(ref{kind: claimed, name: pv.Name}) == 1)
	}
	return nil
}

func (r *Rules) soloClaim(name objectName) *soloClaim {
	if r.solo[name] == nil {
		c := &soloClaim{name: name}
		for pod := range r.store.users.Members(name) {
			if _, known := r.index.Position(pod.Spec.NodeName); known && mountsByName(pod, name.name) {
				c.holders++
			}
		}
		r.solo[name] = c
	}
	return r.solo[name]
}

// mountsByName leaves out ephemeral volumes, as the ReadWriteOncePod rule does.
func mountsByName(pod *v1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == name
	})
}

// attach adds a volume that the node's driver must attach. Private is set if only
// this pod can reach it through its claim.
func (d *draft) attach(v source, private bool) {
	if v.counts() || v.untranslatable() {
		d.allow(reasonDriver, d.served(v))
	}
	if !v.counts() || d.store.refs.Get(ref{kind: limited, name: v.driver}) == 0 {
		return
	}
	i := slices.IndexFunc(d.need.demands, func(e demand) bool { return e.driver == v.driver })
	if i < 0 {
		i, d.need.demands = len(d.need.demands), append(d.need.demands, demand{driver: v.driver})
	}
	// kube-scheduler counts a volume that is attached but not in use twice for the pod
	// that comes for it, and once for those that follow.
	volumes := d.store.handles.Members(v.volumeID)
	lingers := false
	for name := range volumes {
		lingers = lingers || d.store.refs.Get(ref{kind: attached, name: name}) > 0
	}
	d.need.Ordered = d.need.Ordered || lingers
	switch e := &d.need.demands[i]; {
	case private && !lingers && len(volumes) <= 1 && d.store.refs.Get(v.ref())+d.expected[v.ref()] == 0:
		e.private++
	case !slices.Contains(e.shared, v.volumeID):
		e.shared = append(e.shared, v.volumeID)
	}
}

func (d *draft) locality() error {
	l := dataset.ForPod(d.pod, func(name string) *v1.PersistentVolumeClaim { return d.store.claim(d.pod.Namespace, name) })
	for _, data := range l.Required {
		cached, err := data.Cached()
		if err != nil {
			return err
		}
		d.allow(reasonDataset, d.labelled(cached))
	}
	for _, data := range l.Preferred {
		d.preferences = append(d.preferences, d.near(data)...)
	}
	return nil
}

func (r *Rules) near(data dataset.Dataset) []preference {
	list, known := r.datasets[data]
	if !known {
		// The one possible error is a name too long for a label, which no node has.
		preferences, _ := dataset.DefaultWeights().Preferences(data, r.index.Labels())
		for _, p := range preferences {
			if nodes := r.labelled(p.Selector); nodes.Count() > 0 {
				list = append(list, preference{p.Weight, nodes})
			}
		}
		r.datasets[data] = list
	}
	return list
}

func (r *Rules) labelled(s labels.Selector) *nodeSet {
	return r.once(question{topic: "labels", a: s.String()}, func() labels.Bitset { return r.index.Labels().Select(s) })
}

// finish returns the one Need that equals the draft.
func (d *draft) finish() *Need {
	if len(d.provision) > 0 {
		d.provisions[d.pod] = d.provision
	}
	key := d.appendKey(make([]byte, 0, 64))
	if n := d.needs[string(key)]; n != nil {
		return n
	}
	n := new(d.need)
	for _, m := range d.masks {
		n.Allowed = append(n.Allowed, Mask{m.reason, m.nodes.Bitset})
	}
	for _, p := range d.preferences {
		n.Preferred = append(n.Preferred, Preference{p.weight, p.nodes.Bitset})
	}
	slices.SortStableFunc(n.unbound, func(a, b *unbound) int { return cmp.Compare(a.size, b.size) })
	n.Ordered = n.Ordered || len(n.unbound) > 0
	if n.Dynamic = len(n.disks)+len(n.solo)+len(n.demands)+len(n.unbound)+len(n.draws) > 0; n.Dynamic {
		d.freeze()
	}
	d.needs[string(key)] = n
	return n
}

func (d *draft) appendKey(key []byte) []byte {
	key = appendInt(appendFlag(appendFlag(key, d.need.Claims), d.need.Ordered), len(d.masks))
	for _, m := range d.masks {
		key = appendInt(appendText(key, m.reason), m.nodes.id)
	}
	key = appendInt(key, len(d.preferences))
	for _, p := range d.preferences {
		key = appendInt(appendInt(key, int(p.weight)), p.nodes.id)
	}
	key = appendInt(key, len(d.need.disks))
	for _, e := range d.need.disks {
		key = appendFlag(appendText(appendText(key, e.kind, e.name, e.pool), e.monitors...), e.readOnly)
	}
	key = appendInt(key, len(d.need.demands))
	for _, e := range d.need.demands {
		key = appendInt(appendInt(appendText(key, e.driver), e.private), len(e.shared))
		for _, v := range e.shared {
			key = appendFlag(appendText(key, v.handle), v.future)
		}
	}
	key = appendInt(key, len(d.need.draws))
	for _, e := range d.need.draws {
		key = appendText(key, e.from.class, strconv.FormatInt(e.size, 10))
	}
	key = appendInt(key, len(d.need.solo))
	for _, c := range d.need.solo {
		key = appendText(key, c.name.namespace, c.name.name)
	}
	for _, c := range d.need.unbound {
		key = appendText(key, c.name.namespace, c.name.name)
	}
	return key
}

func appendFlag(key []byte, set bool) []byte {
	if set {
		return append(key, 1)
	}
	return append(key, 0)
}
