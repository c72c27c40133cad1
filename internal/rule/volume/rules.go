package volume

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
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
	id      int // counts from zero
	traits  rule.Traits
	plain   grant // for a need that leaves nothing to choose
	supply  int   // that its first unbound claim draws on or, if they are several and alike, that all do together
	alike   bool
	counted bool // only the number and sizes of its volumes matter

	disks   []disk
	solo    []*soloClaim
	demands []demand   // by driver
	unbound []*unbound // smallest first
	draws   []draw     // of the claims that are one pod's alone, and can only be provisioned
}

// Traits returns what the stages know of the need.
func (n *Need) Traits() *rule.Traits { return &n.traits }

// soloClaim is a ReadWriteOncePod claim that more than one pod wants.
type soloClaim struct {
	name    model.Key
	holders int // bound pods
}

// demand is the volumes of a pod that count against one driver's limit.
type demand struct {
	driver  string
	private int        // that nothing else mentions, so that only their number matters
	shared  []volumeID // distinct
}

// Rules is the volume rules of one plan.
type Rules struct {
	rule.Scene

	store   *Store
	frozen  bool          // the store and the objects are forks
	crowded labels.Bitset // once frozen

	expected   map[ref]int
	all        *nodeSet
	sets       map[string]*nodeSet
	answers    map[question]*nodeSet
	datasets   map[dataset.Dataset][]preference
	needs      map[string]*Need
	provisions map[*v1.Pod][]model.ClaimBinding
	solo       map[model.Key]*soloClaim
	waitingOf  map[*v1.Pod][]waiting // in the order of its need
	unbound    []*unbound            // by id
	named      map[model.Key]*unbound
	alike      map[unbound]*unbound
	pools      map[string]*pool
	supplies   int
	capacities map[string]*capacities // by class
	nobody     host
}

// Begin starts a plan. Only by seeing all the pods can the rules tell that a claim is one pod's
// alone, and so give one Need to replicas whose claims count against an attach limit, are
// ReadWriteOncePod or are yet to be provisioned.
func (s *Store) Begin(scene rule.Scene, pods []*v1.Pod) rule.Rule {
	r := &Rules{
		Scene: scene, store: s, expected: make(map[ref]int, len(pods)), sets: map[string]*nodeSet{}, answers: map[question]*nodeSet{},
		datasets: map[dataset.Dataset][]preference{}, needs: map[string]*Need{}, provisions: map[*v1.Pod][]model.ClaimBinding{},
		solo: map[model.Key]*soloClaim{}, named: map[model.Key]*unbound{}, alike: map[unbound]*unbound{},
		waitingOf: map[*v1.Pod][]waiting{}, pools: map[string]*pool{}, capacities: map[string]*capacities{},
	}
	r.all = r.intern(labels.FullBitset(len(r.Nodes)))
	for _, pod := range pods {
		for i := range pod.Spec.Volumes {
			if name, ok := claim.Name(pod, &pod.Spec.Volumes[i]); ok {
				r.expected[mountOf(model.NewKey(pod.Namespace, name))]++
			} else if v := inlineSource(&pod.Spec.Volumes[i]); v.counts() {
				r.expected[v.ref()]++
			}
		}
	}
	return r
}

func (r *Rules) claim(namespace, name string) *v1.PersistentVolumeClaim {
	return model.Get[*v1.PersistentVolumeClaim](r.Objects, namespace, name)
}

func (r *Rules) volume(name string) *v1.PersistentVolume {
	return model.Get[*v1.PersistentVolume](r.Objects, "", name)
}

func (r *Rules) class(name string) *storagev1.StorageClass {
	return model.Get[*storagev1.StorageClass](r.Objects, "", name)
}

func (r *Rules) driver(name string) *storagev1.CSIDriver {
	return model.Get[*storagev1.CSIDriver](r.Objects, "", name)
}

// freeze gives the states a store that no longer changes.
func (r *Rules) freeze() {
	if r.frozen {
		return
	}
	r.store, r.Objects, r.frozen = r.store.fork(), new(r.Objects.Fork()), true
	r.crowded = labels.NewBitset(len(r.Nodes))
	for name := range r.store.crowded.All() {
		if node, ok := r.Index.Position(name); ok {
			r.crowded.Add(node)
		}
	}
}

func (r *Rules) host(node int) *host { return cmp.Or(r.store.hosts.Get(r.Nodes[node].Name), &r.nobody) }

func mountOf(name model.Key) ref { return ref{mounted, name.Namespace, name.Name} }

// Describe adds how a pod's unbound claims are settled. Those that are provisioned wherever it
// goes are not part of its need.
func (r *Rules) Describe(pod *v1.Pod, g rule.Grant, into *model.Bindings) {
	into.Claims = slices.Clone(r.provisions[pod])
	if g, ok := g.(*grant); ok {
		for i, c := range r.waitingOf[pod] {
			binding := model.ClaimBinding{Claim: c.name}
			if volume := g.picks[i].volume; volume != nil {
				binding.Volume = volume.name
			}
			into.Claims = append(into.Claims, binding)
		}
	}
	slices.SortStableFunc(into.Claims, func(a, b model.ClaimBinding) int { return cmp.Compare(a.Claim, b.Claim) })
	into.Claims = slices.CompactFunc(into.Claims, func(a, b model.ClaimBinding) bool { return a.Claim == b.Claim })
}

// Need returns what the pod's volumes ask of a node, or what it has to wait for.
func (r *Rules) Need(pod *v1.Pod) (rule.Need, *model.Hold) {
	need, err := r.need(pod)
	if err != nil {
		return nil, &model.Hold{Reason: model.WaitingForVolume, Message: err.Error()}
	}
	return need, nil
}

func (r *Rules) need(pod *v1.Pod) (*Need, error) {
	mounts, err := claim.Lookup{Claim: r.claim, Volume: r.volume, Class: r.class}.Mounts(pod)
	if err != nil {
		return nil, err
	}
	d := draft{Rules: r, pod: pod, claims: len(mounts) > 0, need: Need{disks: disksOf(pod)}}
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
	claims      bool // the pod mounts one, and so is never independent
	shares      bool // it mounts an unbound claim that another pod does too
	masks       []mask
	preferences []preference
	provision   []model.ClaimBinding
	waiting     []waiting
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
	name := model.NewKey(d.pod.Namespace, m.Claim.Name)
	private := d.expected[mountOf(name)] == 1 && len(d.store.users.Members(name)) == 0
	if !private && !m.Ephemeral && slices.Contains(m.Claim.Spec.AccessModes, v1.ReadWriteOncePod) {
		d.need.solo = append(d.need.solo, d.soloClaim(name))
	}
	if m.Volume == nil {
		d.shares = d.shares || !private
		d.attach(d.claimSource(m.Claim), private)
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

func (r *Rules) soloClaim(name model.Key) *soloClaim {
	if r.solo[name] == nil {
		c := &soloClaim{name: name}
		for _, pod := range r.store.users.Members(name) {
			if _, known := r.Index.Position(pod.Spec.NodeName); known && mountsByName(pod, name.Name) {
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
	for _, name := range volumes {
		lingers = lingers || d.store.refs.Get(ref{kind: attached, name: name}) > 0
	}
	d.need.traits.Sequential = d.need.traits.Sequential || lingers
	switch e := &d.need.demands[i]; {
	case private && !lingers && len(volumes) <= 1 && d.store.refs.Get(v.ref())+d.expected[v.ref()] == 0:
		e.private++
	case !slices.Contains(e.shared, v.volumeID):
		e.shared = append(e.shared, v.volumeID)
	}
}

func (d *draft) locality() error {
	l := dataset.ForPod(d.pod, func(name string) *v1.PersistentVolumeClaim { return d.claim(d.pod.Namespace, name) })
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
		preferences, _ := dataset.DefaultWeights().Preferences(data, r.Index.Labels())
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
	return r.once(question{topic: "labels", a: s.String()}, func() labels.Bitset { return r.Index.Labels().Select(s) })
}

// finish returns the one Need that equals the draft.
func (d *draft) finish() *Need {
	if len(d.provision) > 0 {
		d.provisions[d.pod] = d.provision
	}
	if len(d.waiting) > 0 {
		slices.SortStableFunc(d.waiting, func(a, b waiting) int { return cmp.Compare(a.size, b.size) })
		d.waitingOf[d.pod] = d.waiting
	}
	key := d.appendKey(make([]byte, 0, 256))
	if n := d.needs[string(key)]; n != nil {
		return n
	}
	n := new(d.need)
	for _, m := range d.masks {
		n.traits.Masks = append(n.traits.Masks, rule.Mask{Objection: model.Objection{Cause: model.CauseVolume, Detail: m.reason}, Nodes: m.nodes.Bitset})
	}
	for _, p := range d.preferences {
		n.traits.Preferred = append(n.traits.Preferred, rule.Preference{Weight: p.weight, Nodes: p.nodes.Bitset})
	}
	slices.SortStableFunc(n.unbound, func(a, b *unbound) int { return cmp.Compare(a.size, b.size) })
	n.traits.Cause, n.traits.Sequential = model.CauseVolume, n.traits.Sequential || len(n.unbound) > 0
	n.traits.Local = len(n.solo) == 0 && !d.shares
	n.traits.Stateful = len(n.disks)+len(n.solo)+len(n.demands)+len(n.unbound)+len(n.draws) > 0
	if len(n.disks)+len(n.solo)+len(n.demands) == 0 { // which are checked first
		n.traits.Spent = reasonNoVolume
	}
	n.alike = len(n.unbound) > 1 && !slices.ContainsFunc(n.unbound, func(c *unbound) bool { return !c.alike })
	if n.alike {
		n.supply = d.supplies
		d.supplies++
	} else if len(n.unbound) > 0 && n.unbound[0].choice != nil {
		n.supply = n.unbound[0].choice.id
	}
	n.id, n.plain.need = len(d.needs), n
	n.counted = len(n.disks)+len(n.solo)+len(n.unbound) == 0 && !slices.ContainsFunc(n.demands, func(d demand) bool { return len(d.shared) > 0 })
	if n.traits.Stateful {
		d.freeze()
	}
	d.needs[string(key)] = n
	return n
}

func (d *draft) appendKey(key []byte) []byte {
	n, flag := &d.need, strconv.FormatBool
	key = model.AppendText(key, flag(d.claims), flag(n.traits.Sequential))
	for _, m := range d.masks {
		key = model.AppendInt(model.AppendText(key, "mask", m.reason), m.nodes.id)
	}
	for _, p := range d.preferences {
		key = model.AppendInt(model.AppendInt(model.AppendText(key, "near"), p.weight), p.nodes.id)
	}
	for _, e := range n.disks {
		key = model.AppendText(model.AppendText(key, "disk", e.kind, e.name, e.pool, flag(e.readOnly)), e.monitors...)
	}
	for _, e := range n.demands {
		key = model.AppendInt(model.AppendText(key, "attach", e.driver), e.private)
		for _, v := range e.shared {
			key = model.AppendText(key, "shared", v.handle, flag(v.future))
		}
	}
	for _, e := range n.draws {
		key = model.AppendInt(model.AppendText(key, "draw", e.from.class), e.size)
	}
	for _, c := range n.solo {
		key = model.AppendText(key, "solo", c.name.Namespace, c.name.Name)
	}
	for _, c := range n.unbound {
		key = model.AppendInt(model.AppendText(key, "unbound"), c.id)
	}
	return key
}
