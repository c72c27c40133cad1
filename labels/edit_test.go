package labels_test

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/labels"
)

func TestApply(t *testing.T) {
	add, update, remove := labels.Add, labels.UpdateValue, labels.Delete
	for name, c := range map[string]struct {
		mode    labels.Mode
		before  set
		edits   labels.Edits
		after   set
		touched []string
		err     error
	}{
		"nil is empty":          {edits: labels.Edits{add("a", "1")}, after: set{"a": "1"}, touched: []string{"a"}},
		"each sees the earlier": {before: set{"b": ""}, edits: labels.Edits{remove("b"), add("b", "1"), add("a", ""), update("a", "2")}, after: set{"a": "2", "b": "1"}, touched: []string{"a", "b"}},
		"the second fails":      {before: set{"b": ""}, edits: labels.Edits{add("a", "1"), add("b", "1")}, err: labels.ErrExists},
		"update of nothing":     {edits: labels.Edits{update("a", "1")}, err: labels.ErrMissing},
		"delete of nothing":     {edits: labels.Edits{remove("a")}, err: labels.ErrMissing},
		"patch is lenient":      {mode: labels.Patch, before: set{"a": "0"}, edits: labels.Edits{add("a", "1"), update("b", "2"), remove("c")}, after: set{"a": "1", "b": "2"}, touched: []string{"a", "b", "c"}},
		"unknown mode":          {mode: 7, err: labels.ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			argument := maps.Clone(c.before)
			after, touched, err := c.edits.Apply(argument, c.mode)
			if diff := cmp.Diff(c.after, after) + cmp.Diff(c.touched, touched) + cmp.Diff(c.before, argument); diff != "" || !errors.Is(err, c.err) {
				t.Errorf("error %v, want %v; (-want +got):\n%s", err, c.err, diff)
			}
		})
	}
}

func TestInvalidEdits(t *testing.T) {
	for _, e := range []labels.Edit{
		{Key: "a"},
		{Operation: labels.OpDelete, Key: "a", Value: "1"},
		labels.Add("", "1"),
		labels.Add("a", "two words"),
		labels.UpdateValue("a", strings.Repeat("x", 64)),
		labels.Delete("a/b/c"),
	} {
		edits := labels.Edits{labels.Add("fine", ""), e}
		_, _, errApply := edits.Apply(nil, labels.Patch)
		_, errPatch := edits.MergePatch()
		for _, err := range []error{errApply, errPatch} {
			if !errors.Is(err, labels.ErrInvalid) || !strings.Contains(err.Error(), "edit 1") {
				t.Errorf("%+v: got error %v", e, err)
			}
		}
	}
}

func TestMergePatchDoesWhatPatchModeDoes(t *testing.T) {
	genEdit := rapid.Custom(func(t *rapid.T) labels.Edit {
		key, value := genKey.Draw(t, "key"), genValue.Draw(t, "value")
		return rapid.SampledFrom([]labels.Edit{labels.Add(key, value), labels.UpdateValue(key, value), labels.Delete(key)}).Draw(t, "edit")
	})
	rapid.Check(t, func(t *rapid.T) {
		got, edits := genSet.Draw(t, "set"), labels.Edits(rapid.SliceOf(genEdit).Draw(t, "edits"))
		want, _, errApply := edits.Apply(got, labels.Patch)
		text, errPatch := edits.MergePatch()
		var patch struct {
			Metadata struct{ Labels map[string]*string }
		}
		if err := errors.Join(errApply, errPatch, json.Unmarshal(text, &patch)); err != nil {
			t.Fatal(err)
		}
		if patch.Metadata.Labels == nil {
			t.Fatalf("%s would delete every label", text)
		}
		for key, value := range patch.Metadata.Labels {
			delete(got, key)
			if value != nil {
				got[key] = *value
			}
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("patch %s (-want +got):\n%s", text, diff)
		}
	})
}

func TestHasValueNeedsTheKey(t *testing.T) {
	s := set{"a": ""}
	if !labels.HasValue(s, "a", "") || labels.HasValue(s, "b", "") || labels.HasValue(s, "a", "1") {
		t.Error(`want true for a="" alone`)
	}
}
