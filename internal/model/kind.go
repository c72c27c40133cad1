package model

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/parallel"
)

// Kind is one row of the table of kinds.
type Kind struct {
	schema.GroupVersionKind // without a version for a custom kind

	Resource string
	Global   bool // has no namespace
	Offline  bool // a live scheduler need not watch it
	// Type is the pointer type that its objects are read into.
	Type reflect.Type

	read func(*unstructured.Unstructured) (metav1.Object, error) // nil for a built-in kind
}

// Custom reports whether the kind is read into a struct of our own.
func (k *Kind) Custom() bool { return k.read != nil }

func custom[T metav1.Object](group, name, resource string, read func(*unstructured.Unstructured) (T, error)) *Kind {
	return &Kind{
		GroupVersionKind: schema.GroupVersionKind{Group: group, Kind: name}, Resource: resource, Type: reflect.TypeFor[T](),
		read: func(u *unstructured.Unstructured) (metav1.Object, error) { return read(u) },
	}
}

func (k *Kind) offline() *Kind {
	k.Offline = true
	return k
}

func (k *Kind) global() *Kind {
	k.Global = true
	return k
}

// List is one field of [Snapshot]. Several custom kinds may share one.
type List struct {
	Index  int
	Name   string
	Global bool
}

// catalog is the table, indexed. It never changes once it is made.
type catalog struct {
	kinds  []*Kind
	byName map[schema.GroupKind]*Kind
	lists  []*List
	byType map[reflect.Type]*List
}

var table = sync.OnceValue(func() *catalog {
	c := &catalog{byName: map[schema.GroupKind]*Kind{}, byType: map[reflect.Type]*List{}}
	for field := range reflect.TypeFor[Snapshot]().Fields() {
		tag, element := strings.Split(field.Tag.Get("kind"), ","), field.Type.Elem()
		list := &List{field.Index[0], field.Name, slices.Contains(tag, "global")}
		c.lists, c.byType[element] = append(c.lists, list), list
		if tag[0] != "" {
			c.kinds = append(c.kinds, &Kind{
				GroupVersionKind: schema.FromAPIVersionAndKind(tag[0], element.Elem().Name()), Resource: strings.ToLower(field.Name),
				Global: list.Global, Offline: slices.Contains(tag, "offline"), Type: element,
			})
		}
	}
	c.kinds = append(c.kinds, customKinds()...)
	for _, k := range c.kinds {
		c.byName[k.GroupKind()] = k
	}
	return c
})

// Kinds returns every kind that is read. The caller must not change them.
func Kinds() []*Kind { return table().kinds }

// Lists returns the fields of a snapshot, in order. The caller must not change them.
func Lists() []*List { return table().lists }

// ListOf returns the field that holds objects of this type, or nil.
func ListOf(obj metav1.Object) *List { return table().byType[reflect.TypeOf(obj)] }

// KeyOf returns the key of an object of the list. That of a group or queue also tells where
// it is from, since several kinds share those lists.
func (l *List) KeyOf(obj metav1.Object) Key {
	key := KeyOf(obj)
	if l.Global {
		key.Namespace = ""
	}
	switch o := obj.(type) {
	case *gang.Group:
		key.Name += " (" + o.Source.String() + ", from a Job: " + strconv.FormatBool(o.FromJob()) + ")"
	case *gang.Queue:
		key = Key{Name: o.Key().String() + " (" + o.Source.String() + ")"}
	}
	return key
}

// NewSnapshot reads objects into their lists. Those that must be converted are shared among the cores.
func NewSnapshot(objects []metav1.Object) (*Snapshot, error) {
	type conversion struct {
		at  int
		obj metav1.Object
		err error
	}
	var conversions []conversion
	pods := 0
	for i, obj := range objects {
		if pod, _ := obj.(*v1.Pod); pod != nil {
			pods++
		} else if ListOf(obj) == nil || reflect.ValueOf(obj).IsNil() {
			conversions = append(conversions, conversion{at: i, obj: obj})
		}
	}
	const conversionsPerCore = 32
	parallel.Ranges(context.Background(), len(conversions), conversionsPerCore, func(from, to int) {
		for i := from; i < to; i++ {
			conversions[i].obj, conversions[i].err = Read(conversions[i].obj)
		}
	})
	s := &Snapshot{Pods: slices.Grow([]*v1.Pod(nil), pods)}
	for i, obj := range objects {
		if len(conversions) > 0 && conversions[0].at == i {
			if err := conversions[0].err; err != nil {
				return nil, fmt.Errorf("object %d: %w", i, err)
			}
			obj, conversions = conversions[0].obj, conversions[1:]
		}
		s.Add(obj)
	}
	return s, nil
}

// Add appends an object to its list. Objects of other types are ignored.
func (s *Snapshot) Add(obj metav1.Object) {
	if pod, ok := obj.(*v1.Pod); ok { // which most are
		s.Pods = append(s.Pods, pod)
	} else if l := ListOf(obj); l != nil {
		list := reflect.ValueOf(s).Elem().Field(l.Index)
		list.Grow(1)
		list.SetLen(list.Len() + 1)
		list.Index(list.Len() - 1).Set(reflect.ValueOf(obj))
	}
}

// In yields the objects of one list with their positions. A nil pointer is yielded as nil.
func (s *Snapshot) In(l *List) iter.Seq2[int, metav1.Object] {
	return func(yield func(int, metav1.Object) bool) {
		list := reflect.ValueOf(s).Elem().Field(l.Index)
		for i := range list.Len() {
			var obj metav1.Object
			if item := list.Index(i); !item.IsNil() {
				obj, _ = reflect.TypeAssert[metav1.Object](item)
			}
			if !yield(i, obj) {
				return
			}
		}
	}
}

// Objects returns all the objects, list by list.
func (s *Snapshot) Objects() (all []metav1.Object) {
	for _, l := range Lists() {
		for _, obj := range s.In(l) {
			all = append(all, obj)
		}
	}
	return all
}

// Read returns an object as the type that a snapshot holds, or nil if its kind has no
// bearing on anything. A kind that does bear, in a form that cannot be read, is an error.
func Read(obj metav1.Object) (metav1.Object, error) {
	if pod, _ := obj.(*v1.Pod); pod != nil {
		return obj, nil
	}
	if value := reflect.ValueOf(obj); obj == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, fmt.Errorf("%T is nil", obj)
	}
	if ListOf(obj) != nil {
		return obj, nil
	}
	gvk, err := kindOf(obj)
	k := table().byName[gvk.GroupKind()]
	if k == nil {
		return nil, err
	}
	read, err := k.convert(obj, gvk)
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w", gvk.Kind, obj.GetName(), err)
	}
	return read, nil
}

func (k *Kind) convert(obj metav1.Object, gvk schema.GroupVersionKind) (metav1.Object, error) {
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial {
		return nil, fmt.Errorf("a %T has no spec", obj)
	}
	if !k.Custom() && gvk.Version != k.Version {
		return nil, fmt.Errorf("apiVersion: %q is not read; use %q", gvk.GroupVersion(), k.GroupVersion())
	}
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return nil, err
		}
		u = &unstructured.Unstructured{Object: fields}
		u.SetGroupVersionKind(gvk)
	}
	if k.Custom() {
		return k.read(u)
	}
	target, _ := reflect.TypeAssert[metav1.Object](reflect.New(k.Type.Elem()))
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, target); err != nil {
		return nil, err
	}
	return target, KeepWorkloadRef(target, u.Object)
}

// kindOf returns what an object says that it is. Typed objects from an informer say
// nothing, so those of Kubernetes' own API are known by the path of their package.
func kindOf(obj metav1.Object) (schema.GroupVersionKind, error) {
	if o, ok := obj.(interface{ GetObjectKind() schema.ObjectKind }); ok && o.GetObjectKind().GroupVersionKind().Kind != "" {
		return o.GetObjectKind().GroupVersionKind(), nil
	}
	t := reflect.Indirect(reflect.ValueOf(obj)).Type()
	path, builtIn := strings.CutPrefix(t.PkgPath(), "k8s.io/api/")
	group, version, _ := strings.Cut(path, "/")
	for _, k := range Kinds() {
		switch {
		case k.Kind != t.Name():
		case builtIn && strings.TrimSuffix(k.Group, ".k8s.io") == group:
			return schema.GroupVersionKind{Group: k.Group, Version: version, Kind: k.Kind}, nil
		case !builtIn && k.Custom():
			return schema.GroupVersionKind{}, fmt.Errorf("%T %q: apiVersion and kind are empty; set them, or pass the object unstructured", obj, obj.GetName())
		}
	}
	return schema.GroupVersionKind{}, nil
}
