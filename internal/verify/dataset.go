package verify

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

var cacheKeyByUID = regexp.MustCompile(`^fluid\.io/s-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// checkDatasets keeps a pod on the nodes that cache the Fluid datasets it requires.
func (t *trial) checkDatasets(at site) *objection {
	if t.Labels["fluid.io/enable-injection"] == "false" {
		return nil
	}
	for _, m := range t.mounts() {
		claim := t.cluster.storage.claims[m.claim]
		if claim == nil || m.ephemeral || !isDataset(claim) || t.Labels["fluid.io/dataset."+claim.Name+".sched"] != "required" {
			continue
		}
		manager, ok := claim.Labels["fluid.io/managed-by"]
		if !ok {
			manager = claim.Labels["fluid.io/wrapped-by"]
		}
		key := "fluid.io/s-" + m.claim.Namespace + "-" + cmp.Or(manager, claim.Name)
		if len(key) >= 63 { // Fluid then uses the dataset's UID, and labels the claim with that key too
			for _, label := range slices.Sorted(maps.Keys(claim.Labels)) {
				if cacheKeyByUID.MatchString(label) {
					key = label
				}
			}
		}
		if at.Labels[key] != "true" {
			return object(Volume, "the node does not cache the dataset of the claim %q", claim.Name)
		}
	}
	return nil
}

// isDataset reports whether Fluid has labelled the claim.
func isDataset(claim *v1.PersistentVolumeClaim) bool {
	marks := []string{"fluid.io/managed-by", "fluid.io/wrapped-by", "fluid.io/dataset", "fluid.io/dataset.referring-name"}
	for key := range claim.Labels {
		if slices.Contains(marks, key) || strings.HasPrefix(key, "fluid.io/s-") {
			return true
		}
	}
	return false
}
