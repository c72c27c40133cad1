package manifest

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const hookAnnotation = "helm.sh/hook"

// hookTime says when a Helm hook runs, in relation to the rest of its release.
type hookTime uint8

const (
	noHook hookTime = iota
	before
	after
)

func isHook(e *entry) bool {
	_, ok := e.object.GetAnnotations()[hookAnnotation]
	return ok && e.named
}

// applyHooks adds the hooks that the release would run, and names the others. The release
// is an upgrade if it changes an object that a namespace in the dump already has.
func (l *loader) applyHooks() {
	event := "install"
	if slices.ContainsFunc(l.entries, func(e *entry) bool { return e.live != nil && !e.kind.global }) {
		event = "upgrade"
	}
	for _, e := range l.hooks {
		e.hook = timeOf(e.object, event)
		if e.hook != noHook {
			l.apply(e)
		} else {
			l.mention(e, "is left out, as this Helm hook does not run at "+event)
		}
	}
}

// timeOf returns noHook for a hook that the event does not run. Helm ignores one that
// lists an event which it does not know.
func timeOf(hook metav1.Object, event string) (when hookTime) {
	others := []string{
		"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete", "pre-rollback", "post-rollback",
		"test", "test-success",
	}
	for name := range strings.SplitSeq(strings.ToLower(hook.GetAnnotations()[hookAnnotation]), ",") {
		name = strings.TrimSpace(name)
		switch {
		case name == "pre-"+event:
			when = max(when, before)
		case name == "post-"+event: // of the two times, this one has less room
			when = after
		case !slices.Contains(others, name):
			return noHook
		}
	}
	return when
}

// endsFirst reports whether Helm waits for the entry to end before it applies the release.
func (e *entry) endsFirst() bool {
	return e.hook == before && !e.kind.custom && (e.kind.name == "Job" || e.kind.name == "Pod")
}
