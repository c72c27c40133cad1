package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"
)

// Typed objects are decoded by encoding/json/v2, from its module until Go 1.27 is required.
// It matches names by case as the API server's decoder does, in about half the time.
var (
	quantities = json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, q *resource.Quantity) error {
		if isHugeNumber(text) {
			return errors.New("out of range for a quantity")
		}
		return q.UnmarshalJSON(text)
	}))
	strict  = json.JoinOptions(quantities, json.RejectUnknownMembers(true))
	lenient = json.JoinOptions(quantities, tolerant)
)

// decoder turns pieces of text into objects. It is safe for concurrent use.
type decoder struct {
	namespace string
	fields    fieldCache
	foreign   sync.Map     // of *kind, by schema.GroupKind
	aliased   atomic.Int64 // bytes that aliases have added
}

// decoded is what one piece held.
type decoded struct {
	entries []*entry
	skipped []string
	named   int   // of the skipped objects, those that are no part of a dump
	stray   error // for the first value that is nothing like a Kubernetes object
	err     error
}

// value is a JSON value, and what YAML knew of it.
type value struct {
	origin
	data  jsontext.Value
	twice map[string]bool // the paths of the keys that its document had twice
	path  string          // within that document
}

// repeats reports whether the key at a path below the value was given twice.
func (v value) repeats(path ...string) bool {
	return len(v.twice) > 0 && v.twice[v.below(path...)]
}

func (v value) below(path ...string) string {
	return strings.TrimPrefix(joinPath(append([]string{v.path}, path...)), ".")
}

// decodeAll decodes pieces in parallel. Those after an error may be left out.
func (d *decoder) decodeAll(pieces []piece) []decoded {
	out := make([]decoded, len(pieces))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(pieces)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(pieces)); i = next.Add(1) - 1 {
				out[i].err = d.piece(pieces[i], &out[i])
				if out[i].err != nil {
					next.Store(int64(len(pieces)))
				}
			}
		})
	}
	workers.Wait()
	return out
}

func (d *decoder) piece(p piece, out *decoded) error {
	v, err := p.value()
	// Without aliases, YAML seldom grows at all as JSON.
	if added := len(v.data) - 2*len(p.text); err == nil && added > 0 && d.aliased.Add(int64(added)) > maxAliasBytes {
		err = errAliases()
	}
	if err == nil {
		err = checkDepth(v.data)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", p.origin, err)
	}
	return d.value(v, *cmp.Or(p.list, &metav1.TypeMeta{}), out)
}

// value decodes an object, or a list of them.
func (d *decoder) value(v value, list metav1.TypeMeta, out *decoded) error {
	h := headerOf(v.data)
	if h.kinds > 1 || v.repeats("kind") {
		return fmt.Errorf(`%v: kind: given twice; is a "---" missing between two objects?`, v.origin)
	}
	t := h.TypeMeta
	t.Kind = cmp.Or(t.Kind, strings.TrimSuffix(list.Kind, "List"))
	if list.Kind == t.Kind+"List" {
		t.APIVersion = cmp.Or(t.APIVersion, list.APIVersion)
	}
	switch k, kindErr := kindOf(t); {
	case k != nil:
		e, err := d.object(v, k, t)
		out.entries = append(out.entries, e)
		return err
	case v.data.Kind() == 'n' || string(v.data) == "{}" || h.items.Kind() == 'n':
	case v.data.Kind() == '[':
		return d.list(v, t, out)
	case h.items.Kind() == '[':
		v.data, v.path = h.items, v.below("items")
		return d.list(v, t, out)
	case v.data.Kind() != '{':
		out.stray = cmp.Or(out.stray, fmt.Errorf("%v: expected a Kubernetes object, found %s", v.origin, excerpt(v.data)))
	case t.Kind == "":
		err := fmt.Errorf("%v: kind: missing; is this a Kubernetes object?", v.origin)
		if member(h.metadata, "name") != nil {
			return err
		}
		out.stray = cmp.Or(out.stray, err)
	case kindErr != nil:
		return fmt.Errorf("%v: %w", v.origin, kindErr)
	case t.Kind == "List":
		return fmt.Errorf("%v: items: missing, or not a list", v.origin)
	default:
		out.skipped = append(out.skipped, t.Kind)
		if e := d.foreignWorkload(v, t); e != nil {
			out.entries = append(out.entries, e)
		} else if !dumped(h.metadata) {
			out.named++
		}
	}
	return nil
}

func (d *decoder) list(v value, t metav1.TypeMeta, out *decoded) error {
	for i, data := range elements(v.data) {
		item := v
		item.data, item.path, item.item = data, v.below(index(i)), i+1
		if err := d.value(item, t, out); err != nil {
			return err
		}
	}
	return nil
}

// object decodes one object of a known kind.
func (d *decoder) object(v value, k *kind, t metav1.TypeMeta) (*entry, error) {
	e := &entry{origin: v.origin, kind: k}
	err := d.unmarshal(e, v)
	if k.anyVersion() && !k.custom && t.APIVersion != k.apiVersion() {
		t.APIVersion, e.notes = k.apiVersion(), nil
	}
	if err != nil {
		// Keep what can be had of the metadata, to say which object is at fault.
		stub := &v1.Pod{}
		if meta := member(v.data, "metadata"); !errors.Is(err, ErrLimit) {
			_ = kjson.UnmarshalCaseSensitivePreserveInts(meta, &stub.ObjectMeta)
			stub.Name = unquote(member(meta, "name"))
			stub.Namespace = unquote(member(meta, "namespace"))
		}
		e.object = stub
	}
	d.identify(e, v.data, t)
	named := e.object.GetName() != "" || e.object.GetGenerateName() != ""
	switch {
	case err == nil && named:
	case k.auxiliary:
		e.refused = cmp.Or(err, errNoName)
	case named && isPendingPod(k, v.data):
		e.rejected = err
	default:
		return nil, e.wrap(cmp.Or(err, errNoName))
	}
	return e, nil
}

var errNoName = errors.New("metadata.name: missing")

// identify completes an entry whose object has been decoded.
func (d *decoder) identify(e *entry, data []byte, t metav1.TypeMeta) {
	e.setType(t)
	if e.kind.global {
		e.object.SetNamespace("")
	} else if e.object.GetNamespace() == "" {
		e.object.SetNamespace(d.namespace)
	}
	e.admitted = served(e.object)
	if !e.admitted {
		e.named, e.text = true, data
	}
}

// unmarshal sets the entry's object. Fields are inspected one by one only when the
// decoder has a complaint, or cannot know what to complain of.
func (d *decoder) unmarshal(e *entry, v value) error {
	if err := checkValues(v.data); err != nil {
		return err
	}
	decode := func(options json.Options) error {
		if e.kind.custom {
			u := &unstructured.Unstructured{}
			e.object = u
			return kjson.UnmarshalCaseSensitivePreserveInts(v.data, &u.Object)
		}
		e.object = reflect.New(e.kind.shape).Interface().(metav1.Object)
		return json.Unmarshal(v.data, e.object, options)
	}
	if !e.kind.custom && len(v.twice) == 0 && decode(strict) == nil {
		return nil
	}
	failure := decode(lenient)
	var fault error
	e.notes, fault = d.fields.inspect(e.kind, v, e.kind.custom || failure != nil)
	return cmp.Or(fault, failure, keepWorkloadRef(e.object, v.data))
}

// isPendingPod reports whether an object is certainly a pod that holds no room,
// however its fields are spelt.
func isPendingPod(k *kind, data []byte) bool {
	if k.name != "Pod" {
		return false
	}
	var namesNode func(object []byte, depth int) bool
	namesNode = func(object []byte, depth int) bool {
		for name, value := range members(object) {
			if resembles(name, "nodeName") && string(value) != `""` && string(value) != "null" ||
				depth == 0 && namesNode(value, 1) {
				return true
			}
		}
		return false
	}
	phase := unquote(member(data, "status", "phase"))
	return (phase == "" || phase == string(v1.PodPending)) && !namesNode(data, 0)
}

func excerpt(value []byte) string {
	const most = 60
	if len(value) > most {
		return strings.ToValidUTF8(string(value[:most]), "") + "..."
	}
	return string(value)
}
