package manifest_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flowsched/flowsched/manifest"
)

const (
	nodeJSON = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"capacity": {"cpu": "2"}}}`
	podJSON  = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": {"note": "é \"}\\"}}}`
	nodeYAML = "apiVersion: v1\nkind: Node\nmetadata:\n  name: n1\nstatus:\n  capacity:\n    cpu: 2\n"
	podYAML  = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n  annotations:\n    note: é \"}\\\n"
)

func item(yaml, indent string) string {
	return indent + "- " + strings.ReplaceAll(strings.TrimSpace(yaml), "\n", "\n  "+indent) + "\n"
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	kindless := func(text string) string {
		return regexp.MustCompile(`"apiVersion": "v1", "kind": "\w+", `).ReplaceAllString(text, "")
	}
	documents := nodeYAML + "---\n" + podYAML
	list := `{"apiVersion": "v1", "items": [` + nodeJSON + ",\n" + podJSON + `], "kind": "List"}`
	want := load(t, nodeJSON, podJSON)
	check(t, "names", []string{"n1", "p"}, names(want.Objects))

	for name, text := range map[string]string{
		"documents":         documents,
		"JSON list":         list,
		"YAML list":         "apiVersion: v1\nitems:\n" + item(nodeYAML, "") + item(podYAML, "") + "kind: List\n",
		"list in a list":    `{"kind": "List", "items": [` + list + "]}",
		"bare array":        "[" + nodeJSON + "," + podJSON + "]",
		"bare sequence":     item(nodeYAML, "") + item(podYAML, ""),
		"concatenated JSON": nodeJSON + podJSON,
		"JSON lines":        nodeJSON + "\n" + podJSON + "\n",
		"JSON with markers": "# dump\n---\n" + nodeJSON + "\n---\n" + podJSON,
		"JSON, then YAML":   nodeJSON + "\n---\n" + podYAML,
		"typed lists": `{"kind": "NodeList", "apiVersion": "v1", "items": [` + kindless(nodeJSON) + `]}` +
			`{"items": [` + kindless(podJSON) + `], "kind": "PodList", "apiVersion": "v1"}`,
		"empty lists":         `{"kind": "List", "items": []} {"kind": "PodList", "items": null}` + list,
		"Helm output":         "---\n# Source: a.yaml\n---\n\n--- # b.yaml\n" + nodeYAML + "\n---\n---\n{}\n---\nnull\n---\n# Source: c.yaml\n" + podYAML + "---",
		"directive and ends":  "%YAML 1.1\n---\n" + nodeYAML + "...\n%YAML 1.1\n---\n" + podYAML + "...\n",
		"indented":            "  " + strings.ReplaceAll(nodeYAML, "\n", "\n  ") + "\n---\n" + podYAML,
		"flow style":          object("Node", "name: n1", "status: {capacity: {cpu: 2}},") + "---\n" + podYAML,
		"CRLF":                strings.ReplaceAll(documents, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll("# a\n"+documents, "\n", "\r"),
		"JSON and comments":   nodeJSON + " # one\n# two\n" + podJSON + "\n# three",
		"Helm's preamble":     "Pulled: example.com/a:1_2\nDigest: sha256:ab\nexample.com/a:1_2 contains an underscore.\n\nOCI artifact references (e.g. tags)\n---\n" + documents,
		"preamble, no marker": "Pulled: example.com/a:1\nDigest: sha256:ab\n" + documents,
		"UTF-8 mark":          "\ufeff" + list,
		"UTF-16 JSON":         utf16(unicode.LittleEndian, list),
		"UTF-16 YAML":         utf16(unicode.BigEndian, strings.ReplaceAll(documents, "\n", "\r\n")),
	} {
		t.Run(name, func(t *testing.T) { check(t, "result", want, load(t, text)) })
	}
}

// Lists of more than 4 MiB are read an item at a time.
func TestLongLists(t *testing.T) {
	const pods = 90 // more than is read from a stream at once
	padding := strings.Repeat("x", 100_000)
	repeat := func(format, separator string) string {
		items := make([]string, pods)
		for i := range items {
			items[i] = fmt.Sprintf(format, i, padding)
		}
		return strings.Join(items, separator)
	}
	const (
		jsonMeta = `"metadata": {"name": "p%d", "annotations": {"a": "%s\n- x\n"}}`
		yamlMeta = "metadata:\n  name: p%d\n  annotations:\n    a: |\n      %s\n      - x\n"
	)
	jsonItems := repeat(`{"apiVersion": "v1", "kind": "Pod", `+jsonMeta+"}", ",\n")
	yamlItems := func(indent string) string {
		return repeat(item("apiVersion: v1\nkind: Pod\n"+yamlMeta, indent), "# next\n")
	}
	want := load(t, repeat(`{"apiVersion": "v1", "kind": "Pod", `+jsonMeta+"}", "\n"), nodeJSON)
	check(t, "objects", pods+1, len(want.Objects))

	jsonList := `{"apiVersion": "v1", "items": [` + jsonItems + `], "kind": "List", "metadata": {}}`
	for name, text := range map[string]string{
		"JSON":            jsonList,
		"JSON array":      "[\n" + jsonItems + "\n]",
		"JSON, kind last": `{"items": [` + repeat("{"+jsonMeta+"}", ",") + `], "apiVersion": "v1", "kind": "PodList"}`,
		"YAML":            "apiVersion: v1\nitems:\n" + yamlItems("") + "kind: List\nmetadata:\n  resourceVersion: \"\"\n",
		"YAML, appended":  "items:\n" + yamlItems("") + "kind: List\nitems: []\nkind: List\n",
		"YAML, indented":  strings.ReplaceAll("kind: List\nitems:\n\n"+yamlItems("  "), "\n", "\r\n"),
		"YAML, kind last": "apiVersion: v1\nitems:\n" + repeat(item(yamlMeta, ""), "") + "kind: PodList\n",
	} {
		t.Run(name, func(t *testing.T) { check(t, "result", want, load(t, text+"\n---\n"+nodeYAML)) })
	}
	for want, text := range map[string]string{
		"a:90: document 1, item 90: invalid JSON: unexpected EOF":      jsonList[:len(jsonList)-100],
		"a:90: document 1: invalid JSON: unexpected EOF":               jsonList[:len(jsonList)-1],
		`a:2: document 1, item 2: invalid JSON: invalid character '{'`: strings.Replace(jsonList, ",\n", "\n", 1),
		"a:8: document 1, item 8: invalid JSON":                        strings.Replace(jsonList, `"p7"`, "p7", 1),
		"item 8: invalid YAML: line 68":                                "items:\n" + strings.Replace(yamlItems(""), "p7", "p7: x", 1),
	} {
		_, err := try(manifest.Options{}, text)
		checkError(t, err, want)
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	for want, text := range map[string]string{
		`a:9: document 2 (Node n1): status.capacity.cpu: "2 cores" is not a quantity`:       podYAML + "---\n# node\n" + strings.Replace(nodeYAML, "2", "2 cores", 1),
		`a:3: document 1, item 2 (Node n1): status.capacity.cpu: true is not a quantity`:    "[\n" + podJSON + ",\n" + strings.Replace(nodeJSON, `"2"`, "true", 1) + "]",
		`(Node x): metadata.labels.gpu: true should be a string; put it in quotes`:          object("Node", "name: x, labels: {gpu: yes}", ""),
		`(Node x): spec.taints: {"key":"a"} should be a list`:                               object("Node", "name: x", "spec: {taints: {key: a}}"),
		`(Node x): metadata.creationTimestamp: "today" is not a time`:                       object("Node", "creationTimestamp: today, name: x", ""),
		`(Deployment default/d): spec.replicas: 3000000000 should be a whole number`:        object("Deployment", "name: d", "spec: {replicas: 3000000000}"),
		`(Node): metadata.name: missing`:                                                    object("Node", "", ""),
		`a:1: document 1: kind: missing`:                                                    "replicaCount: 3\n",
		`apiVersion: missing; a Pod has "v1"`:                                               "kind: Pod\n",
		`apiVersion: "extensions/v1beta1" is not supported for a Deployment; use "apps/v1"`: object("extensions/v1beta1/Deployment", "name: d", ""),
		`kind: "Statefulset" is unknown; did you mean "StatefulSet"?`:                       object("apps/v1/Statefulset", "name: d", ""),
		`kind: " Node " has characters`:                                                     `{"apiVersion": "v1", "kind": " Node "}`,
		`kind: "\uff2e\uff4fde" has characters`:                                             "apiVersion: v1\nkind: Ｎｏde\n",
		`document 1: invalid YAML: line 1: did not find expected <document start>`:          "{kind: Secret}\n{kind: Node}",
		`items: missing`: "kind: List\nItems: [{}]\n",
		`expected a Kubernetes object, found "NAME RE`: "NAME READY\nweb 1/1\n",
		`a:3: document 1: invalid JSON`:                "{\"kind\": \"Pod\", \"apiVersion\": \"v1\",\n\nx}",
		`document 1: invalid JSON: unexpected EOF`:     podJSON[:60],
		`document 1: invalid JSON: invalid character`:  `{"kind": "Service", "spec": tru}`,
		`document 2: invalid YAML: line 11`:            nodeYAML + "---\na: 1\nb: 2\nc: d: e\n",
		`document 1: invalid YAML`:                     "  kind: Service\n" + podYAML,
		`a template that has not been rendered`:        "kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n",
		`kind: given twice; is a "---" missing`:        "apiVersion: v1\nkind: Service\n" + nodeYAML,
		`document 1: kind: given twice`:                podYAML + nodeYAML,
	} {
		_, err := try(manifest.Options{}, text)
		checkError(t, err, want)
	}
}

func TestKinds(t *testing.T) {
	result := load(t, object("Secret", "name: a", "")+object("Secret", "name: b", "")+
		object("longhorn.io/v1beta2/Node", "name: disk", "")+object("Node", "name: n1, namespace: stray", "")+
		object("scheduling.volcano.sh/v1beta1/PodGroup", "name: g", "spec: {minMember: 2, queue: q}")+
		object("scheduling.x-k8s.io/v1alpha1/PodGroup", "name: g, namespace: ml", "spec: {minMember: 3}")+
		object("machineconfiguration.openshift.io/v1/MachineConfigPool", "name: worker", ""))
	check(t, "skipped", map[string]int{"Secret": 2, "Node": 1}, result.Skipped)
	check(t, "warnings", nil, result.Warnings)
	var got []string
	for _, o := range result.Objects {
		got = append(got, fmt.Sprintf("%T %s/%s", o, o.GetNamespace(), o.GetName()))
	}
	check(t, "objects", []string{
		"*v1.Node /n1", "*unstructured.Unstructured default/g", "*unstructured.Unstructured ml/g", "*unstructured.Unstructured /worker",
	}, got)
	minimum, _, _ := unstructured.NestedInt64(only[*unstructured.Unstructured](result)[0].Object, "spec", "minMember")
	check(t, "minMember", 2, minimum)
}

func TestNamespaceOption(t *testing.T) {
	result, err := try(manifest.Options{Namespace: "shop"}, podYAML+object("Pod", "name: q, namespace: own", ""))
	if err != nil {
		t.Fatal(err)
	}
	pods := only[*v1.Pod](result)
	check(t, "namespaces", []string{"shop", "own"}, []string{pods[0].Namespace, pods[1].Namespace})
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"b/pod.YML": {Data: []byte(podYAML)}, "a.json": {Data: []byte(nodeJSON)}, "c.yaml": {},
		"groups.json": {Data: []byte(`[{"name": "apps"}]`)}, "values.yaml": {Data: []byte("replicas: 3\n---\ntext")},
		"notes/README.md": {Data: []byte("text")}, ".git/x.json": {Data: []byte("{")}, "._a.json": {Data: []byte("{")},
	}); err != nil {
		t.Fatal(err)
	}
	progress := map[string]int64{}
	result, err := manifest.Load(manifest.Options{Progress: func(name string, read, size int64) {
		check(t, "bytes read", size, read)
		progress[filepath.Base(name)] = read
	}}, manifest.Path(dir))
	if err != nil {
		t.Fatal(err)
	}
	check(t, "names", []string{"n1", "p"}, names(result.Objects))
	check(t, "warnings", []string{
		filepath.Join(dir, "c.yaml") + " is empty",
		filepath.Join(dir, "groups.json") + " was skipped, as it holds no Kubernetes object",
		filepath.Join(dir, "values.yaml") + " was skipped, as it holds no Kubernetes object",
	}, result.Warnings)
	check(t, "progress", map[string]int64{"a.json": int64(len(nodeJSON)), "pod.YML": int64(len(podYAML)), "c.yaml": 0, "groups.json": 18, "values.yaml": 20}, progress)

	_, err = manifest.Load(manifest.Options{}, manifest.Path(filepath.Join(dir, "notes")))
	checkError(t, err, "the folder has no .json")
	_, err = manifest.Load(manifest.Options{}, manifest.Path(filepath.Join(dir, "absent")))
	if !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v, want ErrNotExist", err)
	}
}

func TestFolderSkipsNoFileThatMayHaveLostAnObject(t *testing.T) {
	for _, text := range []string{"a: b\n---\n" + nodeYAML, nodeYAML + "---\na: b", strings.Replace(nodeYAML, "kind", "Kind", 1)} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{"a.yaml": {Data: []byte(text)}}); err != nil {
			t.Fatal(err)
		}
		_, err := manifest.Load(manifest.Options{}, manifest.Path(dir))
		checkError(t, err, "kind: missing")
	}
}

func TestEmptyStream(t *testing.T) {
	for _, text := range []string{"", "\n", "Pulled: example.com/a:1\nDigest: sha256:ab\n"} {
		check(t, "warnings", []string{"a is empty"}, load(t, text).Warnings)
		_, err := try(manifest.Options{RequireInput: true}, text)
		checkError(t, err, "a is empty")
	}
}

func TestBrokenStreamIsNotTakenForItsEnd(t *testing.T) {
	broken := io.MultiReader(strings.NewReader(nodeYAML), iotest.ErrReader(io.ErrClosedPipe))
	if _, err := manifest.Load(manifest.Options{}, manifest.Stream("pipe", broken)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want the reader's error", err)
	}
}
