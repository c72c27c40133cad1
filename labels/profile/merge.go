package profile

import (
	"cmp"
	"fmt"
	"slices"
)

// Merge returns the profiles of all the objects, sorted by name. It skips entries
// that lack a name or data, and keeps one of identical duplicates. Two bodies for
// one name are an error.
func Merge(tuneds []Tuned) ([]Profile, error) {
	type entry struct{ name, owner, data string }
	var entries []entry
	for _, t := range tuneds {
		for _, p := range t.Profiles {
			if p.Name != "" && p.Data != nil {
				entries = append(entries, entry{p.Name, t.Name, *p.Data})
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.owner, b.owner), cmp.Compare(a.data, b.data))
	})
	var merged []Profile
	for i, e := range entries {
		if i == 0 || entries[i-1].name != e.name {
			merged = append(merged, Profile{e.name, &e.data})
		} else if before := entries[i-1]; before.data != e.data {
			return nil, fmt.Errorf("profile %q: %w: Tuned %q and Tuned %q give it different data", e.name, ErrInvalid, before.owner, e.owner)
		}
	}
	return merged, nil
}
