package dataset_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsched/flowsched/labels"
	"github.com/flowsched/flowsched/labels/dataset"
)

type set = map[string]string

const uid = "0f8fad5b-d9cb-469f-a165-70867728950e"

func TestKeys(t *testing.T) {
	// want checks a key, or an error when expected is empty.
	want := func(expected string) func(string, error) {
		return func(got string, err error) {
			t.Helper()
			if got != expected || errors.Is(err, dataset.ErrInvalid) != (expected == "") {
				t.Errorf("got %q and error %v, want %q", got, err, expected)
			}
		}
	}
	d := dataset.Dataset{Namespace: "ml", Name: "images", UID: uid}
	want("fluid.io/s-ml-images")(d.CacheKey())
	want("fluid.io/f-ml-images")(d.FuseKey())
	want("fluid.io/s-alluxio-ml-images")(d.RuntimeKey("alluxio"))
	want("fluid.io/s-h-alluxio-m-ml-images")(d.SizeKey("alluxio", dataset.Memory))
	want("fluid.io/s-h-alluxio-d-ml-images")(d.SizeKey("alluxio", dataset.Disk))
	want("fluid.io/s-h-alluxio-t-ml-images")(d.SizeKey("alluxio", dataset.Total))
	want("fluid.io/s-default-a")(dataset.Dataset{Name: "a"}.CacheKey())
	want("")(d.SizeKey("alluxio", "tape"))
	want("")(d.SizeKey("", dataset.Disk))
	want("")(d.RuntimeKey(""))
	want("")(d.RuntimeKey("two words"))
	want("")(dataset.Dataset{UID: uid}.CacheKey())

	x := func(n int) string { return strings.Repeat("x", n) }
	const prefix = "fluid.io/s-ml-"
	d.Name = x(62 - len(prefix))
	want(prefix + d.Name)(d.CacheKey())
	want("fluid.io/s-alluxio-" + uid)(d.RuntimeKey("alluxio")) // each key is judged by its own length
	d.Name += "x"
	want("fluid.io/s-" + uid)(d.CacheKey())
	d.UID, d.Name = "", x(63-len("s-ml-"))
	want(prefix + d.Name)(d.CacheKey())
	d.Name += "x"
	want("")(d.CacheKey())

	want("fluid.io/dataset." + x(49) + ".sched")(dataset.SchedKey(x(49)))
	want("")(dataset.SchedKey(x(50)))
	want("")(dataset.SchedKey(""))
	want("")(dataset.SchedKey("a_b"))
}

func TestParseSchedKey(t *testing.T) {
	for key, want := range map[string]string{
		"fluid.io/dataset.a.b.sched":   "a.b",
		"fluid.io/dataset.A-1.sched":   "A-1",
		"fluid-io/dataset.a.sched":     "",
		"fluid.io/dataset..sched":      "",
		"fluid.io/dataset.sched":       "",
		"fluid.io/dataset.a_b.sched":   "",
		"fluid.io/dataset.a.scheduled": "",
		"a.sched":                      "",
	} {
		if got, ok := dataset.ParseSchedKey(key); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", key, got, ok, want)
		}
	}
}

func TestManager(t *testing.T) {
	for _, c := range []struct {
		labels set
		name   string
		ok     bool
	}{
		{nil, "", false},
		{set{dataset.WrappedByKey: "old"}, "old", true},
		{set{dataset.WrappedByKey: "old", dataset.ManagedByKey: "new"}, "new", true},
		{set{dataset.WrappedByKey: "old", dataset.ManagedByKey: ""}, "", true},
	} {
		if name, ok := dataset.Manager(c.labels); name != c.name || ok != c.ok {
			t.Errorf("%v: got %q, %v", c.labels, name, ok)
		}
	}
}

func TestReferred(t *testing.T) {
	claim := set{dataset.ReferringNameKey: "images"}
	if d, ok := dataset.Referred(claim); ok {
		t.Errorf("without a namespace: got %v", d)
	}
	claim[dataset.ReferringNamespaceKey] = "shared"
	if d, ok := dataset.Referred(claim); !ok || d.String() != "shared/images" {
		t.Errorf("got %v, %v", d, ok)
	}
}

func TestCount(t *testing.T) {
	node := set{}
	for i, step := range []struct {
		change func(set) (labels.Edits, error)
		want   set
	}{
		{dataset.Increment, set{dataset.CountKey: "1"}},
		{dataset.Increment, set{dataset.CountKey: "2"}},
		{dataset.Decrement, set{dataset.CountKey: "1"}},
		{dataset.Decrement, set{}},
		{dataset.Decrement, set{}},
	} {
		edits, err := step.change(node)
		if err == nil {
			node, _, err = edits.Apply(node, labels.Strict)
		}
		if diff := cmp.Diff(step.want, node); err != nil || diff != "" {
			t.Fatalf("step %d: error %v; (-want +got):\n%s", i, err, diff)
		}
	}
	for _, text := range []string{"", "two", "1.5", "-1", "9223372036854775808"} {
		_, errUp := dataset.Increment(set{dataset.CountKey: text})
		_, errDown := dataset.Decrement(set{dataset.CountKey: text})
		if !errors.Is(errUp, dataset.ErrInvalid) || !errors.Is(errDown, dataset.ErrInvalid) {
			t.Errorf("count %q: got errors %v and %v", text, errUp, errDown)
		}
	}
	if edits, err := dataset.Increment(set{dataset.CountKey: "9223372036854775807"}); err == nil {
		t.Errorf("the count overflowed: %v", edits)
	}
}
