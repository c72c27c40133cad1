package manifest

import (
	"bytes"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"
)

// foreignWorkload returns an entry for an object of a skipped kind if it holds a pod
// template, so that a caller can say that it does not know what its pods will do.
func (d *decoder) foreignWorkload(v value, t metav1.TypeMeta) *entry {
	u := &unstructured.Unstructured{}
	if !bytes.Contains(v.data, []byte(`"containers"`)) || kjson.UnmarshalCaseSensitivePreserveInts(v.data, &u.Object) != nil ||
		!hasContainers(u.Object["spec"]) {
		return nil
	}
	name := t.GroupVersionKind().GroupKind()
	k, _ := d.foreign.LoadOrStore(name, &kind{name: name.Kind, group: name.Group, shape: reflect.TypeFor[custom[unchecked]](), custom: true, foreign: true})
	e := &entry{origin: v.origin, kind: k.(*kind), object: u}
	d.identify(e, v.data, t)
	return e
}

// hasContainers reports whether a list of containers lies anywhere within a value.
func hasContainers(value any) bool {
	switch v := value.(type) {
	case fields:
		if list, _ := v["containers"].([]any); len(list) > 0 {
			if _, ok := list[0].(fields); ok {
				return true
			}
		}
		for _, inner := range v {
			if hasContainers(inner) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(v, hasContainers)
	}
	return false
}
