package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// fields is a JSON object.
type fields = map[string]any

// appliers are the field managers that apply manifests, for people and for GitOps tools.
var appliers = []string{"helm", "kubectl", "kubectl-client-side-apply", "helm-controller", "kustomize-controller", "argocd-controller"}

// merge does the three-way merge of kubectl and Helm: what the manifest sets is set, what
// the previous manifest set and this one does not is removed, and all else is kept. It
// returns false if the live object has no record of the previous manifest.
func (d *decoder) merge(e *entry) (bool, error) {
	if e.live.GetAnnotations()[v1.LastAppliedConfigAnnotation] == "" && len(e.live.GetManagedFields()) == 0 {
		return false, nil
	}
	current, err := json.Marshal(e.live)
	if err != nil {
		return false, err
	}
	previous, err := d.previous(e, current)
	if previous == nil || err != nil {
		return false, err
	}
	original, err1 := authored(previous)
	modified, err2 := authored(e.text)
	_, err3 := authored(current)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return false, err
	}
	text, err := threeWay(e.kind, original, modified, current)
	if err != nil {
		return false, err
	}
	merged := &entry{kind: e.kind}
	if err := d.unmarshal(merged, value{data: text}); err != nil {
		return false, err
	}
	merged.object.(runtime.Object).GetObjectKind().SetGroupVersionKind(e.object.(runtime.Object).GetObjectKind().GroupVersionKind())
	merged.object.SetName(e.object.GetName())
	e.object = merged.object
	return true, nil
}

func threeWay(k *kind, original, modified, current []byte) (merged []byte, err error) {
	defer func() {
		if recover() != nil { // strategicpatch takes for granted that lists are well formed
			err = errors.New("a list has an empty or malformed element")
		}
	}()
	var schema looseSchema
	if !k.custom {
		schema.LookupPatchMeta = strategicpatch.PatchMetaFromStruct{T: k.shape}
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, schema, true)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, schema)
}

// previous returns the manifest that was last applied: kubectl's own copy of it, or else
// the live object without the fields that other managers set. It is nil if neither is known.
func (d *decoder) previous(e *entry, current []byte) ([]byte, error) {
	if text := []byte(e.live.GetAnnotations()[v1.LastAppliedConfigAnnotation]); len(text) > 0 {
		err := errors.New("is not a JSON object")
		if json.Valid(text) && text[0] == '{' {
			err = d.unmarshal(&entry{kind: e.kind}, value{data: text})
		}
		if err != nil {
			return nil, fmt.Errorf("annotation %s: %w", v1.LastAppliedConfigAnnotation, err)
		}
		return text, nil
	}
	var object fields
	if err := json.Unmarshal(current, &object); err != nil {
		return nil, err
	}
	applied := false
	for _, manager := range e.live.GetManagedFields() {
		var owned fields
		switch {
		case slices.Contains(appliers, manager.Manager) && manager.Subresource == "":
			applied = true
		case manager.FieldsV1 != nil && json.Unmarshal(manager.FieldsV1.GetRawBytes(), &owned) == nil:
			disown(object, owned)
		}
	}
	if !applied {
		return nil, nil
	}
	return json.Marshal(object)
}

// disown removes from an object the fields that a manager's FieldsV1 lists, and what is
// empty without them. There "f:" names a field, "k:" selects an element of a list, and "."
// stands for the element itself.
func disown(object, owned fields) {
	for name, value := range object {
		below, listed := owned["f:"+name].(fields)
		if !listed {
			continue
		}
		empty := true
		switch v := value.(type) {
		case fields:
			disown(v, below)
			empty = len(v) == 0
		case []any:
			v = disownElements(v, below)
			object[name], empty = v, len(v) == 0
		}
		if empty || len(below) == 0 {
			delete(object, name)
		}
	}
}

func disownElements(list []any, owned fields) []any {
	if len(list) > maxMergedList {
		return list // for authored to refuse
	}
	for selector, below := range owned {
		var key fields
		text, ok := strings.CutPrefix(selector, "k:")
		if !ok || json.Unmarshal([]byte(text), &key) != nil {
			continue
		}
		below, _ := below.(fields)
		list = slices.DeleteFunc(list, func(value any) bool {
			element, _ := value.(fields)
			for name, want := range key {
				if fmt.Sprint(element[name]) != fmt.Sprint(want) {
					return false
				}
			}
			disown(element, below)
			return below["."] != nil
		})
	}
	return list
}

// authored returns the part of an object that applying it can change. As kubectl always
// writes an annotation, leaving out the others never removes those that controllers set.
func authored(text []byte) ([]byte, error) {
	var object unstructured.Unstructured
	if err := json.Unmarshal(text, &object.Object); err != nil {
		return nil, err
	}
	if longestList(object.Object) > maxMergedList {
		return nil, fmt.Errorf("a list has more than %d elements", maxMergedList)
	}
	if object.GetKind() != "Node" {
		delete(object.Object, "status")
	}
	metadata := fields{"annotations": fields{}}
	for _, name := range []string{"labels", "annotations", "ownerReferences"} {
		if value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", name); value != nil {
			metadata[name] = value
		}
	}
	if object.Object != nil {
		object.Object["metadata"] = metadata
	}
	return json.Marshal(object.Object)
}

func longestList(value any) (n int) {
	switch v := value.(type) {
	case fields:
		for _, inner := range v {
			n = max(n, longestList(inner))
		}
	case []any:
		for _, inner := range v {
			n = max(n, len(v), longestList(inner))
		}
	}
	return n
}

// looseSchema treats a field that its type lacks, and any field of a custom resource, as
// a JSON merge patch does: maps are merged and lists are replaced.
type looseSchema struct{ strategicpatch.LookupPatchMeta }

func (s looseSchema) LookupPatchMetadataForStruct(name string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return s.lookup(strategicpatch.LookupPatchMeta.LookupPatchMetadataForStruct, name)
}

func (s looseSchema) LookupPatchMetadataForSlice(name string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return s.lookup(strategicpatch.LookupPatchMeta.LookupPatchMetadataForSlice, name)
}

func (looseSchema) Name() string { return "object" }

func (s looseSchema) lookup(
	method func(strategicpatch.LookupPatchMeta, string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error), name string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if s.LookupPatchMeta != nil {
		if inner, meta, err := method(s.LookupPatchMeta, name); err == nil {
			return looseSchema{inner}, meta, nil
		}
	}
	return looseSchema{}, strategicpatch.PatchMeta{}, nil
}
