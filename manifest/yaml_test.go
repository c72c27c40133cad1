package manifest

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func TestYAMLIsReadAsKubectlReadsIt(t *testing.T) {
	for _, text := range []string{
		"a: [yes, No, on, OFF, y, N, true, False, 'yes', \"no\", !!str on, yEs, nod]",
		"a: [1, -1, +1, 0644, 0o644, 0x1F, 1_000, 0b11, 1.5, .5, 1e3, 1e400, 089, 1.10, 18446744073709551615, 99999999999999999999]",
		"a: [~, null, Null, '', 'null']\nb:",
		"a: [2026-01-01, 2026-01-01T00:00:00Z, 1:30, 500m, 4Gi, 10%, '1']",
		"a: |\n  x\n  \"y\"\nb: >-\n  x\n  y\nc: \"\\t\\u00e9<\"\nd: |-\n  no",
		"80: a\n'x y': b",
		"a: &a {x: 1, w: [2]}\nb: *a\nc: &s text\nd: [*s, *s]",
		"a: &a {x: 1, w: 2}\nb: &b {w: 3, z: 4}\nc: {<<: *a, x: 5}\nd: &d {<<: [*a, *b]}\ne: {<<: *d}\nf: {'<<': 1}",
		"a: []\nb: {}\nc: [[], [{}]]",
	} {
		var want, got any
		if err := yaml.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		data, err := yamlToJSON([]byte(text), 1)
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(data, &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}
