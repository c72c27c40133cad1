package verify

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// trackedSize returns a claim's size, and whether its driver reports the capacity that it takes.
func (s *storage) trackedSize(claim *v1.PersistentVolumeClaim) (size int64, tracked bool) {
	amount, sized := claim.Spec.Resources.Requests[v1.ResourceStorage]
	driver := s.drivers[global(s.classOf(claim).Provisioner)]
	return amount.Value(), sized && driver != nil && valueOr(driver.Spec.StorageCapacity, false)
}

// allows is kube-scheduler's test of a capacity, which knows nothing of other claims.
func allows(c *storagev1.CSIStorageCapacity, n *node, size int64) bool {
	limit := cmp.Or(c.MaximumVolumeSize, c.Capacity)
	return limit != nil && limit.Value() >= size && matches(c.NodeTopology, n.Labels)
}

// source returns the first capacity that has room for a claim beside those before it, or nil.
func (s *storage) source(claim *v1.PersistentVolumeClaim, n *node, earlier []settlement) *storagev1.CSIStorageCapacity {
	size := claim.Spec.Resources.Requests.Storage().Value()
	for _, c := range s.capacities[s.classOf(claim).Name] {
		drawn := s.drawn[c]
		for _, b := range earlier {
			if b.source == c {
				drawn += b.claim.Spec.Resources.Requests.Storage().Value()
			}
		}
		if allows(c, n, size) && (c.Capacity == nil || size <= max(c.Capacity.Value()-drawn, 0)) {
			return c
		}
	}
	return nil
}

// chargeProvisioning counts the claims that are being provisioned against the capacities.
func (c *cluster) chargeProvisioning() {
	s := c.storage
	for _, claim := range sorted(s.claims) {
		name, selected := s.madeFor[claim]
		n := c.nodeByName[name]
		if !selected || n == nil || claim.Spec.VolumeName != "" || s.classOf(claim) == nil {
			continue
		}
		source, all := s.source(claim, n, nil), s.capacities[s.classOf(claim).Name]
		if i := slices.IndexFunc(all, func(c *storagev1.CSIStorageCapacity) bool { return allows(c, n, 0) }); source == nil && i >= 0 {
			source = all[i]
		}
		s.drawn[source] += claim.Spec.Resources.Requests.Storage().Value()
	}
}
