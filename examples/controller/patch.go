package main

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// patchOf returns a merge patch that sets the metadata and one other field. Objects are never
// written back whole, as that would drop the fields that these Go types do not know.
func patchOf[T any](metadata metav1.ObjectMeta, field string, value T) []byte {
	patch, _ := json.Marshal(map[string]any{"metadata": metadata, field: value}) // API types always encode
	return patch
}

// unchanged is the metadata that makes a patch fail if the object has changed since this version.
func unchanged(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{ResourceVersion: object.GetResourceVersion()}
}

// worthRetrying reports whether such a patch failed, and not for a change that brings an event of its own.
func worthRetrying(ctx context.Context, err error) bool {
	return err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil
}
