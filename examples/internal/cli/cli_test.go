package cli

import (
	"encoding/json"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsched/flowsched/manifest"
)

const hostile = "é 名\x1b[2J\t\n\u009b\u202e\U000e0041'"

func TestText(t *testing.T) {
	if got, want := Text(hostile), `é 名\x1b[2J\t\n\u009b\u202e\U000e0041'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWriteJSONEscapesAndKeepsTheValue(t *testing.T) {
	var out strings.Builder
	if err := WriteJSON(&out, hostile); err != nil {
		t.Fatal(err)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != hostile {
		t.Errorf("read back %q, %v", back, err)
	}
	if line := strings.TrimSuffix(out.String(), "\n"); Text(line) != line {
		t.Errorf("%q is not safe to print", line)
	}
}

func TestParse(t *testing.T) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	format := flags.String("o", "", "")
	files, err := Parse(flags, []string{"a", "-", "-o", "json", "b", "--", "-c", "-d"})
	if diff := cmp.Diff([]string{"a", "-", "b", "-c", "-d"}, files); diff != "" || err != nil || *format != "json" {
		t.Errorf("-o %q, error %v, files (-want +got):\n%s", *format, err, diff)
	}
}

func TestLoadPrintsWarningsAndNoProgressToAPipe(t *testing.T) {
	var stderr strings.Builder
	node := `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "\u001b"}, "future": "` + strings.Repeat("x", 2e6) + `"}`
	result, err := Load([]string{"-"}, strings.NewReader(node), &stderr, manifest.Options{})
	if err != nil || len(result.Objects) != 1 {
		t.Fatal(result, err)
	}
	if diff := cmp.Diff(`warning: stdin:1: document 1 (Node \x1b): future is unknown, and was ignored`+"\n", stderr.String()); diff != "" {
		t.Errorf("stderr (-want +got):\n%s", diff)
	}
}

func TestWarnStopsAtTen(t *testing.T) {
	var stderr strings.Builder
	Warn(&stderr, slices.Repeat([]string{"x"}, 12))
	if diff := cmp.Diff(strings.Repeat("warning: x\n", 10)+"warning: and 2 more\n", stderr.String()); diff != "" {
		t.Errorf("stderr (-want +got):\n%s", diff)
	}
}

func TestStatusLineCleansUp(t *testing.T) {
	var out strings.Builder
	s := statusLine{w: &out}
	s.show("small.json", 10, 10)
	s.show("dir/big.json", 8e6, 250e6)
	s.show("stdin", 2e6, 0)
	s.print("")
	want := []string{"reading big.json: 8 MB of 250", "reading stdin: 2 MB          ", "                   ", ""}
	if diff := cmp.Diff(want, strings.Split(out.String(), "\r")); diff != "" {
		t.Errorf("lines (-want +got):\n%s", diff)
	}
}
