package rollout

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
)

// maxHistory is the longest that the revision-history annotation gets.
const maxHistory = 2000

// Stamp returns a copy of a set's annotations that records the limits under which it
// was last sized, and whether that changed anything. Scaling reads them back.
func (k Kind) Stamp(annotations map[string]string, limits Limits) (map[string]string, bool) {
	out := WithLabel(annotations, k.Annotation(DesiredReplicas), strconv.Itoa(int(limits.Replicas)))
	out[k.Annotation(MaxReplicas)] = strconv.Itoa(int(limits.Ceiling()))
	return out, !maps.Equal(out, annotations)
}

// Stamped reads a set's [DesiredReplicas] or [MaxReplicas]. Anything but an integer
// from 0 to 2^31-1 reads as absent.
func (k Kind) Stamped(set *Set, name string) (int32, bool) {
	if set == nil {
		return 0, false
	}
	return parseCount(set.Annotations[k.Annotation(name)])
}

// RevisionOf returns a set's revision, which is 0 if it has none.
func (k Kind) RevisionOf(set *Set) (int64, error) {
	if set == nil || set.Annotations[k.Annotation(Revision)] == "" {
		return 0, nil
	}
	text := set.Annotations[k.Annotation(Revision)]
	revision, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("set %q: annotation %s is %q, not a revision: %w", set.Name, k.Annotation(Revision), text, ErrInvalid)
	}
	return int64(revision), nil
}

// revision reads a malformed revision as 0, which loses every comparison.
func (k Kind) revision(set *Set) int64 {
	revision, _ := k.RevisionOf(set)
	return revision
}

// private reports whether an annotation belongs to the object that carries it, so
// that it is copied neither to a set nor back.
func (k Kind) private(key string) bool {
	if name, ok := strings.CutPrefix(key, k.dialect().prefix); ok {
		return name == Revision || name == RevisionHistory || name == DesiredReplicas || name == MaxReplicas
	}
	return key == v1.LastAppliedConfigAnnotation || key == appsv1.DeprecatedRollbackTo
}

func (k Kind) copyAnnotations(to, from map[string]string) {
	for key, value := range from {
		if !k.private(key) {
			to[key] = value
		}
	}
}

// NewSetAnnotations returns the annotations that the new set should have: its own,
// the deployment's on top, and a revision above that of every old set. A revision
// that is raised joins the set's history; a malformed one is left as it is. The set
// may be nil, for one about to be created.
func (d *Deployment) NewSetAnnotations(newSet *Set, old []*Set) (map[string]string, error) {
	out := map[string]string{}
	if newSet != nil {
		maps.Copy(out, newSet.Annotations)
	}
	d.Kind.copyAnnotations(out, d.Annotations)

	var highest int64
	for _, set := range old {
		highest = max(highest, d.Kind.revision(set))
	}
	revisionKey, historyKey := d.Kind.Annotation(Revision), d.Kind.Annotation(RevisionHistory)
	if own, err := d.Kind.RevisionOf(newSet); err == nil && own <= highest {
		if highest == math.MaxInt64 {
			return nil, d.invalid("no revision can follow %d", highest)
		}
		if previous := out[revisionKey]; previous != "" {
			out[historyKey] = appendHistory(out[historyKey], previous)
		}
		out[revisionKey] = strconv.FormatInt(highest+1, 10)
	}
	return out, nil
}

func appendHistory(history, revision string) string {
	history = strings.TrimPrefix(history+","+revision, ",")
	for len(history) > maxHistory {
		_, history, _ = strings.Cut(history, ",")
	}
	return history
}

// Rollback returns a copy of the deployment with the template and annotations of an
// earlier revision; 0 means the second highest. If that template is the current one,
// the copy is unchanged and changed is false. It is an error to name an unknown
// revision, or to roll back while paused.
func (d *Deployment) Rollback(sets []*Set, revision int64) (_ *Deployment, changed bool, _ error) {
	v, err := d.view(sets)
	if err != nil {
		return nil, false, err
	}
	if d.Paused {
		return nil, false, d.invalid("cannot roll back while paused")
	}
	known := slices.DeleteFunc(v.all(), func(s *Set) bool { return d.Kind.revision(s) == 0 })
	slices.SortFunc(known, d.Kind.byRevision)
	if revision == 0 {
		if len(known) < 2 {
			return nil, false, d.invalid("there is no earlier revision")
		}
		revision = d.Kind.revision(known[len(known)-2])
	}
	i := slices.IndexFunc(known, func(s *Set) bool { return d.Kind.revision(s) == revision })
	if i < 0 {
		return nil, false, d.invalid("revision %d is not found", revision)
	}
	out, target := d.clone(), known[i]
	if d.Kind.SameTemplate(&d.Template, &target.Template) {
		return out, false, nil
	}
	out.Template = target.Template.clone()
	delete(out.Template.Labels, d.Kind.HashLabel())
	out.Annotations = map[string]string{}
	for key, value := range d.Annotations {
		if d.Kind.private(key) {
			out.Annotations[key] = value
		}
	}
	d.Kind.copyAnnotations(out.Annotations, target.Annotations)
	return out, true, nil
}

func (d *Deployment) clone() *Deployment {
	out := *d
	out.ObjectMeta, out.Selector, out.Template = *d.DeepCopy(), d.Selector.DeepCopy(), d.Template.clone()
	out.Replicas, out.HistoryLimit = clone(d.Replicas), clone(d.HistoryLimit)
	out.MaxSurge, out.MaxUnavailable = clone(d.MaxSurge), clone(d.MaxUnavailable)
	out.Status.CollisionCount = clone(d.Status.CollisionCount)
	return &out
}
