package manifest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// entry is an object and what is known about it.
type entry struct {
	origin
	kind   *kind
	object metav1.Object
	text   []byte // the JSON of a manifest, until it is applied
	notes  []string

	named    bool          // by a manifest, and not only by a dump
	live     metav1.Object // the dumped object that the manifest was applied to
	fresh    bool          // it is yet to be created
	admitted bool          // its spec is as an API server had it
	hook     hookTime
	maker    *entry // the workload that expansion made this pod for

	rejected error // set for a pending pod only, of which only the metadata can be trusted
	refused  error // why the API server would not take an object of another kind
}

type key struct {
	kind            *kind
	namespace, name string
}

func (e *entry) key() key { return key{e.kind, e.object.GetNamespace(), e.object.GetName()} }

func (e *entry) setType(t metav1.TypeMeta) {
	e.object.(runtime.Object).GetObjectKind().SetGroupVersionKind(t.GroupVersionKind())
}

func (e *entry) String() string {
	name := cmp.Or(e.object.GetName(), e.object.GetGenerateName())
	if name != "" && !e.kind.global {
		name = e.object.GetNamespace() + "/" + name
	}
	return fmt.Sprintf("%v (%s)", e.origin, strings.TrimSpace(e.kind.name+" "+name))
}

func (e *entry) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v: %w", e, err)
}

// served reports whether an object came from an API server, and not from an author.
func served(object metav1.Object) bool {
	return object.GetResourceVersion() != "" || object.GetUID() != "" && !object.GetCreationTimestamp().Time.IsZero()
}

// store holds the objects, one for each name, as a cluster would.
type store struct {
	entries  []*entry
	index    map[key]*entry
	notes    map[string]note
	mentions map[mention]bool
	serial   int // names generated so far
}

// note is a warning, given once however many objects it is true of.
type note struct {
	text  string
	first *entry
	count int
}

func (n note) String() string {
	if n.count > 1 {
		return fmt.Sprintf("%v: %s (and %d more like it)", n.first, n.text, n.count-1)
	}
	return fmt.Sprintf("%v: %s", n.first, n.text)
}

func (s *store) warn(e *entry, text string) {
	n := s.notes[e.kind.name+text]
	s.notes[e.kind.name+text] = note{text, cmp.Or(n.first, e), n.count + 1}
}

// mention is a warning that names each object of which it is true.
type mention struct {
	about *entry
	text  string
}

func (s *store) mention(e *entry, text string) { s.mentions[mention{e, text}] = true }

// warnings puts the mentions last, as there may be many.
func (s *store) warnings() (all []string) {
	for _, text := range slices.Sorted(maps.Keys(s.notes)) {
		all = append(all, s.notes[text].String())
	}
	for m := range s.mentions {
		all = append(all, note{m.text, m.about, 1}.String())
	}
	slices.Sort(all[len(s.notes):])
	return all
}

// find returns the object of one type and name, or nil.
func find[T metav1.Object](s *store, namespace, name string) (object T) {
	if e := s.entryOf(object, namespace, name); e != nil {
		return e.object.(T)
	}
	return object
}

// entryOf returns the entry of an object's type with this name, or nil.
func (s *store) entryOf(like metav1.Object, namespace, name string) *entry {
	return s.index[key{typedKind(like), namespace, name}]
}

// put stores an entry, in the place of any with its name, and returns the stored one.
func (s *store) put(e *entry) *entry {
	if old := s.index[e.key()]; old != nil {
		*old = *e
		return old
	}
	s.entries = append(s.entries, e)
	s.index[e.key()] = e
	return e
}

// freeName completes a generateName. The letters are ones that no ordinal, index or
// template hash has, and they sort in the order of creation.
func (s *store) freeName(k key, prefix string) string {
	const letters = "ghjklmnpqrstvwxz"
	for {
		var suffix [5]byte
		for i, n := len(suffix)-1, s.serial; i >= 0; i, n = i-1, n/len(letters) {
			suffix[i] = letters[n%len(letters)]
		}
		k.name = prefix + string(suffix[:])
		if round := s.serial >> 20; round > 0 {
			k.name += strconv.Itoa(round)
		}
		s.serial++
		if s.index[k] == nil {
			return k.name
		}
	}
}

// stableUID stands in for the UID that an API server would assign.
func stableUID(k key) types.UID {
	h := sha256.Sum256([]byte(k.kind.name + "/" + k.namespace + "/" + k.name))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16]))
}

// union returns a new map, in which the second's values win, or nil if both are empty.
func union(a, b map[string]string) map[string]string {
	if len(a)+len(b) == 0 {
		return nil
	}
	both := make(map[string]string, len(a)+len(b))
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}
