package volume

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
	"github.com/flowsched/flowsched/labels"
)

const selectedNodeKey = "volume.kubernetes.io/selected-node"

// Values of settlement.node that are no position.
const (
	anyNode     = -1
	unknownNode = -2
)

// unbound is a claim that waits for its first consumer. Alike claims that each have one pod share one, so
// that replicas are one class. Nothing is ever settled for that.
type unbound struct {
	id      int
	alike   bool
	size    int64
	initial settlement
	choice  *choice  // nil if a node is selected already
	zones   *nodeSet // for which the class can provision
	roomy   *nodeSet // where it reports a volume that large
	draw    draw
}

// settlement is what has been decided for an unbound claim.
type settlement struct {
	volume *offer // set aside for it
	node   int32  // for which a volume is being provisioned
}

// offer is a volume that a claim can bind.
type offer struct {
	name  string
	size  int64
	nodes *nodeSet
}

// bind adds a claim that waits for its first consumer.
func (d *draft) bind(name model.Key, m claim.Mount, private bool) error {
	c, err := d.unboundFor(name, m, private)
	if err != nil {
		return err
	}
	switch {
	case c.initial.node != anyNode:
		d.allow(reasonNoVolume, d.once(question{topic: "node", a: strconv.Itoa(int(c.initial.node))}, func() labels.Bitset {
			return d.where(func(node int) bool { return node == int(c.initial.node) })
		}))
		fallthrough
	case c.initial.volume == nil && c.choice.fits.Count() == 0:
		d.allow(reasonNoVolume, c.zones)
		d.allow(reasonNoSpace, c.roomy)
		if draws := c.draw.from != nil && c.initial.node == anyNode; private && (!draws || !c.draw.from.overlap) {
			d.provision = append(d.provision, model.ClaimBinding{Claim: name.Name})
			if draws {
				d.need.draws = append(d.need.draws, c.draw)
			}
			return nil
		}
	case c.initial.volume == nil:
		d.allow(reasonNoVolume, c.choice.nodes)
	default:
		nodes := c.zones.Clone()
		nodes.Or(c.initial.volume.nodes.Bitset)
		d.allow(reasonNoVolume, d.intern(nodes))
	}
	d.need.unbound, d.waiting = append(d.need.unbound, c), append(d.waiting, waiting{name.Name, c.size})
	return nil
}

// waiting is one pod's name for an unbound claim.
type waiting struct {
	name string
	size int64
}

func (r *Rules) unboundFor(name model.Key, m claim.Mount, private bool) (*unbound, error) {
	if c := r.named[name]; c != nil {
		return c, nil
	}
	c, err := r.newUnbound(name, m)
	if err != nil {
		return nil, err
	}
	c.alike = private && c.initial == settlement{node: anyNode}
	if known := r.alike[c]; known != nil {
		return known, nil
	}
	made := new(c)
	made.id, r.unbound = len(r.unbound), append(r.unbound, made)
	if c.alike {
		r.alike[c] = made
	} else {
		r.named[name] = made
	}
	return made, nil
}

func (r *Rules) newUnbound(name model.Key, m claim.Mount) (unbound, error) {
	c := unbound{size: requestedSize(m.Claim), zones: r.provisionable(m.Class), draw: r.drawOf(m)}
	c.roomy = r.roomy(m.Class.Name, c.draw)
	volume, node, selected := r.store.decided(name, m.Claim)
	if selected {
		c.initial.node = unknownNode
		if position, ok := r.Index.Position(node); ok {
			c.initial.node = int32(position)
		}
		return c, nil
	}
	c.initial.node = anyNode
	if volume != nil {
		c.initial.volume = new(r.offer(volume))
	}
	var err error
	c.choice, err = r.choice(m)
	if err != nil {
		return c, fmt.Errorf("invalid spec.selector: %w", err)
	}
	return c, nil
}

// decided returns the volume set aside for an unbound claim, or the node selected for it.
// Among several volumes, the first name wins.
func (s *Store) decided(name model.Key, c *v1.PersistentVolumeClaim) (volume *v1.PersistentVolume, node string, selected bool) {
	node, selected = c.Annotations[selectedNodeKey]
	if selected {
		return nil, node, true
	}
	for _, pv := range s.reserved.Members(name) {
		if uid := pv.Spec.ClaimRef.UID; (uid == "" || uid == c.UID) && suits(pv, c) && (volume == nil || pv.Name < volume.Name) {
			volume = pv
		}
	}
	return volume, "", false
}

// suits holds the tests that even a volume set aside for the claim must pass.
func suits(pv *v1.PersistentVolume, c *v1.PersistentVolumeClaim) bool {
	return ofKind(pv, c) && volumeSize(pv) >= requestedSize(c)
}

func ofKind(pv *v1.PersistentVolume, c *v1.PersistentVolumeClaim) bool {
	return className(pv) == claim.ClassName(c) && volumeMode(pv.Spec.VolumeMode) == volumeMode(c.Spec.VolumeMode) &&
		text(pv.Spec.VolumeAttributesClassName) == text(c.Spec.VolumeAttributesClassName)
}

func (r *Rules) offer(pv *v1.PersistentVolume) offer {
	return offer{pv.Name, volumeSize(pv), r.selected(requiredNodes(pv))}
}

// roomy returns the nodes for which the class reports a volume of the draw's size.
func (r *Rules) roomy(class string, d draw) *nodeSet {
	if d.from == nil {
		return r.all
	}
	return r.once(question{"room", class, strconv.FormatInt(d.size, 10)}, func() labels.Bitset { return r.where(d.reported) })
}

func requestedSize(c *v1.PersistentVolumeClaim) int64 {
	return bytesOf(c.Spec.Resources.Requests[v1.ResourceStorage])
}

func volumeSize(pv *v1.PersistentVolume) int64 { return bytesOf(pv.Spec.Capacity[v1.ResourceStorage]) }

// bytesOf saturates where Quantity.Value would wrap around.
func bytesOf(q resource.Quantity) int64 {
	switch {
	case q.Sign() <= 0:
		return 0
	case q.AsApproximateFloat64() > 9e18:
		return math.MaxInt64
	}
	return q.Value()
}

func volumeMode(mode *v1.PersistentVolumeMode) string {
	return cmp.Or(text(mode), string(v1.PersistentVolumeFilesystem))
}

func text[T ~string](p *T) string {
	if p == nil {
		return ""
	}
	return string(*p)
}
