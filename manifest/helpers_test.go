package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/manifest"
)

// try loads each text as a file of its own, named a, b and so on.
func try(opts manifest.Options, texts ...string) (*manifest.Result, error) {
	sources := make([]manifest.Source, len(texts))
	for i, text := range texts {
		sources[i] = manifest.Stream(string(rune('a'+i)), strings.NewReader(text))
	}
	return manifest.Load(opts, sources...)
}

func load(t *testing.T, texts ...string) *manifest.Result {
	t.Helper()
	result, err := try(manifest.Options{}, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func expand(t *testing.T, texts ...string) *manifest.Result {
	t.Helper()
	result, err := try(manifest.Options{Expand: true}, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// object writes a document with the given metadata and other fields, in flow style.
func object(kind, metadata, rest string) string {
	version := map[string]string{
		"Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1",
		"PriorityClass": "scheduling.k8s.io/v1", "RuntimeClass": "node.k8s.io/v1", "StorageClass": "storage.k8s.io/v1",
	}[kind]
	if i := strings.LastIndexByte(kind, '/'); i >= 0 {
		version, kind = kind[:i], kind[i+1:]
	} else if version == "" {
		version = "v1"
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", version, kind, metadata, rest)
}

// live is the metadata that marks an object as served.
const live = `, resourceVersion: "1", creationTimestamp: "2026-01-01T00:00:00Z"`

func only[T metav1.Object](result *manifest.Result) []T {
	var out []T
	for _, o := range result.Objects {
		if typed, ok := o.(T); ok {
			out = append(out, typed)
		}
	}
	return out
}

func names[T metav1.Object](objects []T) []string {
	var out []string
	for _, o := range objects {
		out = append(out, o.GetName())
	}
	return out
}

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(manifest.Result{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
