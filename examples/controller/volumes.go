package main

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched"
)

// The annotations by which a scheduler and the volume controllers talk.
const (
	selectedNode      = "volume.kubernetes.io/selected-node"
	boundByController = "pv.kubernetes.io/bound-by-controller"
	bindCompleted     = "pv.kubernetes.io/bind-completed"
)

func needsVolumes(step []flowsched.Placement) bool {
	return slices.ContainsFunc(step, func(p flowsched.Placement) bool { return len(p.Claims) > 0 })
}

// startVolumes sets the step's claims on their way to being bound, and holds their
// pods until they are. A later plan then places the pods by the real volumes.
func (c *controller) startVolumes(ctx context.Context, step []flowsched.Placement) {
	if !needsVolumes(step) {
		return
	}
	c.reserve(step)
	for _, p := range step {
		if len(p.Claims) == 0 {
			continue
		}
		for _, binding := range p.Claims {
			if err := c.startClaim(ctx, p, binding); err != nil {
				c.holdAfterFailure(p, fmt.Errorf("claim %q: %w", binding.Claim, err))
				return
			}
		}
		c.holdForVolumes(p)
	}
}

// startClaim reserves the chosen volume for a claim, or else tells the provisioner
// the node. It writes nothing if that is done already.
func (c *controller) startClaim(ctx context.Context, p flowsched.Placement, binding flowsched.ClaimBinding) error {
	claim, err := c.claims.PersistentVolumeClaims(p.Namespace).Get(binding.Claim)
	if err != nil {
		return err
	}
	if binding.Volume == "" {
		if claim.Annotations[selectedNode] != "" {
			return nil
		}
		claim = claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, selectedNode, p.Node)
		_, err = c.client.CoreV1().PersistentVolumeClaims(p.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		return err
	}
	volume, err := c.volumes.Get(binding.Volume)
	if err != nil {
		return err
	}
	if owner := volume.Spec.ClaimRef; owner != nil {
		if owner.Namespace != claim.Namespace || owner.Name != claim.Name {
			return fmt.Errorf("volume %q has gone to another claim", volume.Name)
		}
		return nil
	}
	volume = volume.DeepCopy()
	volume.Spec.ClaimRef = &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, boundByController, "yes")
	_, err = c.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	return err
}

// volumesReady reports whether the placement has claims, and all are now bound.
func (c *controller) volumesReady(p flowsched.Placement) bool {
	return len(p.Claims) > 0 && !slices.ContainsFunc(p.Claims, func(binding flowsched.ClaimBinding) bool {
		claim, err := c.claims.PersistentVolumeClaims(p.Namespace).Get(binding.Claim)
		return err != nil || !metav1.HasAnnotation(claim.ObjectMeta, bindCompleted)
	})
}
