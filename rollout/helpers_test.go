package rollout_test

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flowsched/flowsched/rollout"
)

// TestMain seeds the properties, unless RAPID_SEED or -rapid.seed does.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1")
	}
	m.Run()
}

const prefix = "deployment.kubernetes.io/"

func template(image string) rollout.Template {
	return rollout.Template{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Pod:        &v1.PodSpec{Containers: []v1.Container{{Image: image}}},
	}
}

// deployment wants the template of the set named "new".
func deployment(replicas int32, surge, unavailable string, edits ...func(*rollout.Deployment)) *rollout.Deployment {
	d := &rollout.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{}},
		Replicas:   &replicas, MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable)),
		Template: template("new"),
	}
	for _, edit := range edits {
		edit(d)
	}
	return d
}

func paused(d *rollout.Deployment)   { d.Paused = true }
func recreate(d *rollout.Deployment) { d.Strategy = rollout.Recreate }

type edit = func(*rollout.Set)

// set is healthy, has no UID, and runs an image of its own name.
func set(name string, size int32, edits ...edit) *rollout.Set {
	s := &rollout.Set{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{}},
		Size:       size, Template: template(name),
		Status: rollout.SetStatus{Replicas: size, Ready: size, Available: size},
	}
	for _, e := range edits {
		e(s)
	}
	return s
}

// aged makes each set newer than the one before it, and applies the edits to all.
func aged(sets []*rollout.Set, edits ...edit) []*rollout.Set {
	for i, s := range sets {
		s.CreationTimestamp = metav1.NewTime(time.Unix(int64(i), 0))
		for _, e := range edits {
			e(s)
		}
	}
	return sets
}

func sets(s ...*rollout.Set) []*rollout.Set { return aged(s) }

func note(name, value string) edit {
	return func(s *rollout.Set) { s.Annotations[prefix+name] = value }
}
func revision(n int) edit    { return note(rollout.Revision, strconv.Itoa(n)) }
func available(n int32) edit { return func(s *rollout.Set) { s.Status.Available = n } }

func sizedFor(desired, most int) edit {
	return func(s *rollout.Set) {
		note(rollout.DesiredReplicas, strconv.Itoa(desired))(s)
		note(rollout.MaxReplicas, strconv.Itoa(most))(s)
	}
}

type fataler interface {
	Helper()
	Fatal(...any)
}

// sync asks for the next step and applies it, as a controller would. The sets come
// back in the same order, with any created one last.
func sync(t fataler, d *rollout.Deployment, sets []*rollout.Set) (*rollout.Step, []*rollout.Set) {
	t.Helper()
	step, err := d.Next(sets)
	if err != nil {
		t.Fatal(err)
	}
	var out []*rollout.Set
	var latest time.Time
	for _, s := range sets {
		if s == nil || slices.Contains(step.Delete, s.Name) {
			continue
		}
		s := *s
		for _, u := range step.Updates {
			if u.Name == s.Name {
				s.Size, s.Annotations, s.MinReadySeconds = u.To, u.Annotations, u.MinReadySeconds
			}
		}
		out, latest = append(out, &s), s.CreationTimestamp.Time
	}
	if step.Create != nil {
		created := *step.Create
		created.CreationTimestamp = metav1.NewTime(latest.Add(time.Second))
		out = append(out, &created)
	}
	if step.Revision != "" {
		d.Annotations = rollout.WithLabel(d.Annotations, d.Kind.Annotation(rollout.Revision), step.Revision)
	}
	d.Status = step.Status
	return step, out
}

func sizes(sets []*rollout.Set) (out []int32) {
	for _, s := range sets {
		out = append(out, s.Size)
	}
	return out
}
