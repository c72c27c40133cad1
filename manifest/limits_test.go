package manifest_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/flowsched/flowsched/manifest"
)

// endless repeats its text for ever.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestPastALimitIsRefusedInLittleMemory(t *testing.T) {
	bomb := func(level string) string {
		text := []byte("a0: &a0 {x: x}\n")
		for i := range 30 {
			text = fmt.Appendf(text, "a%d: &a%d "+level+"\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
		}
		return string(text)
	}
	const template = "template: {spec: {containers: [{name: c}]}}"
	streams := map[string]io.Reader{}
	for name, text := range map[string]string{
		"alias bomb":        bomb("[%s]"),
		"merge bomb":        bomb("{<<: [%s]}"),
		"long aliased text": "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]",
		"many small bombs":  strings.Repeat("---\nkind: A\na: &a "+strings.Repeat("x", 10_000)+"\nb: ["+strings.Repeat("*a,", 90)+"]\n", 100),
		"alias of itself":   "a: &a [*a]",
		"merge of itself":   "a: &a {<<: *a}",
		"deep JSON":         `{"a": ` + strings.Repeat("[", 1e6) + strings.Repeat("]", 1e6) + "}",
		"deep YAML":         "a: " + strings.Repeat("[", 500) + strings.Repeat("]", 500),
		"many values":       `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [` + strings.Repeat("{},", 1e6) + "{}]}}",
		"Deployment":        object("Deployment", "name: d", "spec: {replicas: 2000000000, "+template+"}"),
		"ReplicaSet":        object("ReplicaSet", "name: d", "spec: {replicas: 2000000000, "+template+"}"),
		"StatefulSet":       object("StatefulSet", "name: d", "spec: {replicas: 2000000000, "+template+"}"),
		"claims":            object("StatefulSet", "name: d", "spec: {replicas: 300000, volumeClaimTemplates: [{}], "+template+"}"),
		"Job":               object("Job", "name: d", "spec: {parallelism: 2000000000, completionMode: Indexed, "+template+"}"),
		"Volcano Job":       object("batch.volcano.sh/v1alpha1/Job", "name: d", "spec: {tasks: [{replicas: 2000000000}]}"),
		"two workloads":     object("Job", "name: a", "spec: {parallelism: 300000}") + object("Job", "name: b", "spec: {parallelism: 300000}"),
	} {
		streams[name] = strings.NewReader(text)
	}
	for name, text := range map[string][2]string{
		"endless line":     {"", "x"},
		"endless lines":    {"", "y\n"},
		"endless comments": {"", "# x\n"},
		"endless space":    {"", " "},
		"endless string":   {`{"items": [{"a": "`, "x"},
		"endless members":  {"{", `"a": "` + strings.Repeat("x", 100) + `",`},
	} {
		streams[name] = io.MultiReader(strings.NewReader(text[0]), &endless{text: strings.Repeat(text[1], 4096)})
	}
	for name, stream := range streams {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := manifest.Load(manifest.Options{Expand: true}, manifest.Stream("a", stream))
			runtime.ReadMemStats(&after)
			if !errors.Is(err, manifest.ErrLimit) {
				t.Errorf("got %v, want ErrLimit", err)
			}
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 256 {
				t.Errorf("allocated %d MiB", allocated)
			}
		})
	}
}

func TestQuantitiesThatWouldStallTheParser(t *testing.T) {
	for _, amount := range []string{`"1e999999999"`, `"1e-999999999"`, `1E+999999999`, `" 1e999999999 "`, `"` + strings.Repeat("9", 100_000) + `Ki"`} {
		_, err := try(manifest.Options{}, strings.Replace(nodeJSON, `"2"`, amount, 1))
		checkError(t, err, "is out of range for a quantity")
	}
	_, err := try(manifest.Options{}, object("scheduling.x-k8s.io/v1alpha1/PodGroup", "name: g", `spec: {minResources: {cpu: "1e-999999999"}}`))
	checkError(t, err, `spec.minResources.cpu: "1e-999999999" is out of range`)

	// The same text is fine anywhere else: this one is a Git commit.
	result := load(t, object("Pod", `name: p, labels: {commit: "1e99999"}`, ""))
	check(t, "label", "1e99999", only[*v1.Pod](result)[0].Labels["commit"])
}

func TestHugeAndNegativeQuantitiesKeepTheirValue(t *testing.T) {
	result := load(t, object("Pod", "name: p", `spec: {containers: [{resources: {limits: {a: "1e30", b: -4Gi, c: 18446744073709551617m}}}]}`))
	got := map[v1.ResourceName]string{}
	for name, amount := range only[*v1.Pod](result)[0].Spec.Containers[0].Resources.Requests {
		got[name] = amount.String()
	}
	check(t, "requests", map[v1.ResourceName]string{"a": "1e30", "b": "-4Gi", "c": "18446744073709551617m"}, got)
}
