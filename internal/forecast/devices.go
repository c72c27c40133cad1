package forecast

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/engine"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/workload"
)

// This file plays the controller of resource claims, and what kube-scheduler writes to them.

// deviceClaims is the resource claims of a snapshot, or the changes that a play has made to those.
type deviceClaims struct {
	byKey map[model.Key]*resourcev1.ResourceClaim // nil for one that is deleted
	byPod map[model.Key][]model.Key               // those that a pod owns or is a consumer of
	under *deviceClaims
}

func newDeviceClaims(under *deviceClaims, claims ...*resourcev1.ResourceClaim) *deviceClaims {
	d := &deviceClaims{map[model.Key]*resourcev1.ResourceClaim{}, map[model.Key][]model.Key{}, under}
	for _, claim := range claims {
		d.put(claim)
	}
	return d
}

func (d *deviceClaims) get(key model.Key) *resourcev1.ResourceClaim {
	if claim, changed := d.byKey[key]; changed || d.under == nil {
		return claim
	}
	return d.under.get(key)
}

func (d *deviceClaims) put(claim *resourcev1.ResourceClaim) {
	key, pods := model.KeyOf(claim), []string{}
	d.byKey[key] = claim
	if owner, owned := ownerOf(claim); owned && owner.kind == kindPod {
		pods = append(pods, owner.key.Name)
	}
	for _, consumer := range claim.Status.ReservedFor {
		pods = append(pods, consumer.Name)
	}
	for _, name := range pods {
		if pod := model.NewKey(key.Namespace, name); !slices.Contains(d.byPod[pod], key) {
			d.byPod[pod] = append(d.byPod[pod], key)
		}
	}
}

// release tells an engine what becomes of the claims of a pod that has gone: its own are deleted, and
// one that it shared is deallocated if it was the last consumer. It returns those that are deleted.
func (d *deviceClaims) release(e *engine.Engine, pod *v1.Pod) (deleted []*resourcev1.ResourceClaim, err error) {
	name := model.KeyOf(pod)
	keys := d.byPod[name]
	for layer := d.under; layer != nil; layer = layer.under {
		keys = slices.Concat(keys, layer.byPod[name])
	}
	for _, key := range keys {
		old := d.get(key)
		if old == nil || err != nil {
			continue
		}
		claim := new(*old)
		claim.Status.ReservedFor = slices.DeleteFunc(slices.Clone(old.Status.ReservedFor), func(c resourcev1.ResourceClaimConsumerReference) bool {
			return c.Resource == "pods" && c.Name == pod.Name
		})
		if len(claim.Status.ReservedFor) == 0 {
			claim.Status = resourcev1.ResourceClaimStatus{}
		}
		if claim.Status.Allocation == nil && metav1.IsControlledBy(claim, pod) {
			d.byKey[key], deleted, err = nil, append(deleted, claim), e.Delete(claim)
		} else if len(claim.Status.ReservedFor) < len(old.Status.ReservedFor) {
			d.byKey[key], err = claim, e.Upsert(claim)
		}
	}
	return deleted, err
}

// createDeviceClaims makes those of a pod's claims that come from templates and do not exist, until one is refused.
func (p *play) createDeviceClaims(pod *v1.Pod) error {
	claims, err := workload.DeviceClaims(pod,
		func(name string) bool { return p.devices.get(model.NewKey(pod.Namespace, name)) != nil },
		func(name string) *resourcev1.ResourceClaimTemplate {
			return p.templates[model.NewKey(pod.Namespace, name)]
		})
	for _, claim := range claims {
		if err := p.quotas.Charge(claim); err != nil {
			return fmt.Errorf("resourceclaim %s: %w", claim.Name, err)
		}
		p.devices.put(claim)
		p.upsert(claim)
	}
	return err
}

// reserveDevices writes a placement to its pod's claims.
func (p *play) reserveDevices(r *replica, placement model.Placement) {
	if len(placement.Devices)+len(r.pod.Spec.ResourceClaims) == 0 {
		return
	}
	reservations, err := p.engine.Reservations(placement)
	p.fail(err)
	doubt := ""
	if pod := p.unaccounted; pod != nil {
		doubt = fmt.Sprintf("the resource claim of pod %v is not in the input, so it is not known which devices are free", model.KeyOf(pod))
	}
	for _, reservation := range reservations {
		claim := reservation.Apply(reservation.Claim).(*resourcev1.ResourceClaim)
		p.devices.put(claim)
		p.upsert(claim)
		if reservation.Extended == nil {
			continue
		}
		if err := p.quotas.Charge(claim); err != nil {
			doubt = "the claim for a pod's extended resources may be refused: " + err.Error()
		}
	}
	if r.run != nil && r.run.doubt == "" {
		r.run.doubt = doubt
	}
}

func (p *play) releaseDevices(pod *v1.Pod) {
	deleted, err := p.devices.release(p.engine, pod)
	p.fail(err)
	for _, claim := range deleted {
		p.quotas.Release(claim)
	}
}
