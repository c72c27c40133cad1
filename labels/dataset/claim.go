package dataset

import (
	"cmp"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Manager returns the name of the dataset that manages a claim with these labels.
// [ManagedByKey] wins over [WrappedByKey] if present, even when it is empty.
func Manager(claimLabels map[string]string) (name string, ok bool) {
	name, ok = claimLabels[ManagedByKey]
	if !ok {
		name, ok = claimLabels[WrappedByKey]
	}
	return name, ok
}

// Referred returns the dataset that a claim with these labels refers to. Both
// referring labels must be set.
func Referred(claimLabels map[string]string) (d Dataset, ok bool) {
	d = Dataset{Namespace: claimLabels[ReferringNamespaceKey], Name: claimLabels[ReferringNameKey]}
	if d.Namespace == "" || d.Name == "" {
		return Dataset{}, false
	}
	return d, true
}

// ForClaim returns the dataset that a claim stands for: its [Manager], or else
// the one of the claim's own name. Marked reports whether Fluid has labelled the
// claim at all.
//
// Fluid puts the dataset's cache key on the claim. Where that key holds a UID
// because the name is long, the result has that UID.
func ForClaim(claim *v1.PersistentVolumeClaim) (d Dataset, marked bool) {
	manager, marked := Manager(claim.Labels)
	d = Dataset{Namespace: claim.Namespace, Name: cmp.Or(manager, claim.Name)}
	d.Namespace = d.namespace()
	for key := range claim.Labels {
		id, isCacheKey := strings.CutPrefix(key, cachePrefix)
		marked = marked || isCacheKey || key == MarkerKey || key == ReferringNameKey
		if isCacheKey && isUID(id) {
			d.UID = max(d.UID, types.UID(id)) // max: independent of map order
		}
	}
	return d, marked
}

// isUID reports whether s has the form of the UIDs that the API server assigns.
func isUID(s string) bool {
	shape := strings.Map(func(r rune) rune {
		if strings.ContainsRune("0123456789abcdef", r) {
			return '0'
		}
		return r
	}, s)
	return shape == "00000000-0000-0000-0000-000000000000"
}
