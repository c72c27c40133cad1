package main

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flowsched/flowsched"
)

// The annotations by which a scheduler and the volume controllers talk.
const (
	selectedNode      = "volume.kubernetes.io/selected-node"
	boundByController = "pv.kubernetes.io/bound-by-controller"
	bindCompleted     = "pv.kubernetes.io/bind-completed"
)

// claimWrites sets a pod's claims on their way to being bound. Once they are, a later plan
// places the pod by the real volumes.
func (c *controller) claimWrites(p flowsched.Placement) (all []prerequisite) {
	for _, binding := range p.Claims {
		claims := c.cluster.claims.PersistentVolumeClaims(p.Namespace)
		all = append(all, prerequisite{
			what: fmt.Sprintf("claim %q", binding.Claim),
			write: func(ctx context.Context) error {
				claim, err := claims.Get(binding.Claim)
				switch {
				case err != nil:
					return err
				case binding.Volume == "":
					return c.selectNode(ctx, claim, p.Node)
				}
				return c.reserveVolume(ctx, claim, binding.Volume)
			},
			met: func() bool {
				claim, err := claims.Get(binding.Claim)
				return err == nil && metav1.HasAnnotation(claim.ObjectMeta, bindCompleted)
			},
		})
	}
	return all
}

// selectNode tells the provisioner the node.
func (c *controller) selectNode(ctx context.Context, claim *v1.PersistentVolumeClaim, node string) error {
	if claim.Annotations[selectedNode] != "" {
		return nil
	}
	metadata := unchanged(claim)
	metadata.Annotations = map[string]string{selectedNode: node}
	_, err := c.api.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patchOf(metadata, "spec", struct{}{}), metav1.PatchOptions{})
	return err
}

func (c *controller) reserveVolume(ctx context.Context, claim *v1.PersistentVolumeClaim, name string) error {
	volume, err := c.cluster.volumes.Get(name)
	if err != nil {
		return err
	}
	if owner := volume.Spec.ClaimRef; owner != nil {
		if owner.Namespace != claim.Namespace || owner.Name != claim.Name {
			return fmt.Errorf("volume %q has gone to another claim", name)
		}
		return nil
	}
	metadata := unchanged(volume)
	metadata.Annotations = map[string]string{boundByController: "yes"}
	patch := patchOf(metadata, "spec", v1.PersistentVolumeSpec{
		ClaimRef: &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
	})
	_, err = c.api.CoreV1().PersistentVolumes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
