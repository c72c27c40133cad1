package rollout_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsched/flowsched/rollout"
)

func TestAnnotationsAreCopied(t *testing.T) {
	d := deployment(1, "1", "0")
	d.MinReadySeconds = 5
	d.Annotations = map[string]string{
		"empty": "", prefix + "other": "x", prefix + "max-replicas": "9", prefix + "revision-history": "9",
		"kubectl.kubernetes.io/last-applied-configuration": "{}", "deprecated.deployment.rollback.to": "1",
	}
	all := sets(set("old", 0, revision(2)), set("new", 1, revision(3), func(s *rollout.Set) { s.Annotations["own"] = "kept" }))
	for _, value := range []string{"first", "second"} {
		d.Annotations["edited"] = value
		_, all = sync(t, d, all)
	}
	want := map[string]string{"empty": "", "edited": "second", "own": "kept", prefix + "other": "x", prefix + "revision": "3"}
	if diff := cmp.Diff(want, all[1].Annotations); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if all[1].MinReadySeconds != 5 || d.Annotations[prefix+"revision"] != "3" {
		t.Errorf("got minReadySeconds %d and deployment annotations %v", all[1].MinReadySeconds, d.Annotations)
	}
	if step, _ := sync(t, d, all); !step.Idle() {
		t.Errorf("got %+v, want nothing more to do", step)
	}
}

func TestMalformedRevisions(t *testing.T) {
	d := deployment(1, "1", "0")
	step, all := sync(t, d, sets(set("a", 0, revision(4)), set("b", 0, note(rollout.Revision, "x")), set("new", 1)))
	if step.Revision != "5" || len(step.Warnings) != 1 || all[2].Annotations[prefix+"revision-history"] != "" {
		t.Errorf("an old set's: got %+v", step)
	}
	step, _ = sync(t, d, sets(set("a", 0, revision(4)), set("new", 1, note(rollout.Revision, "x"))))
	if !step.Idle() || len(step.Warnings) != 1 {
		t.Errorf("the new set's: got %+v", step)
	}
}

func TestHistoryDropsItsOldestEntries(t *testing.T) {
	history := "1234," + strings.Repeat("77,", 664) + "88"
	newSet := set("new", 1, revision(99), note(rollout.RevisionHistory, history))
	got, err := deployment(1, "1", "0").NewSetAnnotations(newSet, sets(set("old", 0, revision(100))))
	if want := history[len("1234,"):] + ",99"; err != nil || got[prefix+"revision-history"] != want {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRollback(t *testing.T) {
	a := set("A", 0, revision(1), func(s *rollout.Set) { s.Annotations["cause"], s.Template.Labels["pod-template-hash"] = "first", "x" })
	all := sets(a, set("new", 1, revision(2)))
	d := deployment(1, "1", "0")
	d.Annotations = map[string]string{"cause": "second", "extra": "x", prefix + "revision": "2"}

	back, changed, err := d.Rollback(all, 0)
	if err != nil || !changed {
		t.Fatalf("changed %v, error %v", changed, err)
	}
	want := deployment(1, "1", "0")
	want.Template, want.Annotations = template("A"), map[string]string{"cause": "first", prefix + "revision": "2"}
	if diff := cmp.Diff(want, back); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	_, after := sync(t, back, all)
	if got := after[0].Annotations; got[prefix+"revision"] != "3" || got[prefix+"revision-history"] != "1" {
		t.Errorf("got %v, want revision 3 and history 1", got)
	}

	if same, changed, err := d.Rollback(all, 2); err != nil || changed || !cmp.Equal(d, same) {
		t.Errorf("to the current revision: changed %v, error %v", changed, err)
	}
	_, _, unknown := d.Rollback(all, 7)
	_, _, noEarlier := d.Rollback(all[1:], 0)
	_, _, whilePaused := deployment(1, "1", "0", paused).Rollback(all, 1)
	for i, err := range []error{unknown, noEarlier, whilePaused} {
		if !errors.Is(err, rollout.ErrInvalid) {
			t.Errorf("refusal %d: got %v", i, err)
		}
	}
}
