package model

import (
	"iter"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/cow"
)

// Store holds objects by list and key. The zero value is empty and ready to use. Only reads
// may be concurrent, and Fork counts as a write.
type Store struct {
	lists []cow.Map[Key, metav1.Object]
}

// Fork returns an independent copy.
func (s *Store) Fork() Store {
	lists := make([]cow.Map[Key, metav1.Object], len(s.lists))
	for i := range lists {
		lists[i] = s.lists[i].Fork()
	}
	return Store{lists}
}

func (s *Store) list(l *List) *cow.Map[Key, metav1.Object] {
	if len(s.lists) == 0 {
		return &cow.Map[Key, metav1.Object]{}
	}
	return &s.lists[l.Index]
}

// Put stores an object of a list, and returns the one that it replaces, or nil.
func (s *Store) Put(l *List, obj metav1.Object) (old metav1.Object) {
	if len(s.lists) == 0 {
		s.lists = make([]cow.Map[Key, metav1.Object], len(Lists()))
	}
	key := l.KeyOf(obj)
	old = s.list(l).Get(key)
	s.list(l).Set(key, obj)
	return old
}

// Remove takes out and returns the object's namesake. It returns nil, and does nothing, if
// there is none or if that has another UID: then the delete is a late one.
func (s *Store) Remove(l *List, obj metav1.Object) (old metav1.Object) {
	key := l.KeyOf(obj)
	old = s.list(l).Get(key)
	if old == nil || !SameUID(old.GetUID(), obj.GetUID()) {
		return nil
	}
	s.list(l).Delete(key)
	return old
}

// Lookup returns the object of a list under a key, or nil.
func (s *Store) Lookup(l *List, key Key) metav1.Object { return s.list(l).Get(key) }

// Len returns the number of objects of a type.
func Len[T metav1.Object](s *Store) int { return s.list(table().byType[reflect.TypeFor[T]()]).Len() }

// In yields the objects of a list, in no particular order.
func (s *Store) In(l *List) iter.Seq2[Key, metav1.Object] { return s.list(l).All() }

// All yields the objects of a type, in no particular order.
func All[T metav1.Object](s *Store) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, obj := range s.In(table().byType[reflect.TypeFor[T]()]) {
			if !yield(obj.(T)) {
				return
			}
		}
	}
}

// Get returns the object of a built-in kind, or nil. A global kind ignores the namespace.
func Get[T metav1.Object](s *Store, namespace, name string) T {
	l, key := table().byType[reflect.TypeFor[T]()], NewKey(namespace, name)
	if l.Global {
		key.Namespace = ""
	}
	obj, _ := s.list(l).Get(key).(T)
	return obj
}

// Getter returns [Get] as a function of the namespace and name.
func Getter[T metav1.Object](s *Store) func(namespace, name string) T {
	return func(namespace, name string) T { return Get[T](s, namespace, name) }
}
