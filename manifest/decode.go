package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"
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
	named   int // of the skipped objects, those that are no part of a dump
	err     error
}

// decodeAll decodes pieces in parallel. Those after an error may be left out.
func (d *decoder) decodeAll(pieces []piece) []decoded {
	out := make([]decoded, len(pieces))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(pieces)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(pieces)); i = next.Add(1) - 1 {
				if out[i].err = d.piece(pieces[i], &out[i]); out[i].err != nil {
					next.Store(int64(len(pieces)))
				}
			}
		})
	}
	workers.Wait()
	return out
}

func (p piece) json() ([]byte, error) {
	if !p.yaml {
		return p.text, nil
	}
	data, err := yamlToJSON(p.text, p.line)
	if err == nil && p.list != nil { // the text was a sequence of one item
		data, _ = cutValue(data, "[")
	}
	return data, err
}

func (d *decoder) piece(p piece, out *decoded) error {
	data, err := p.json()
	// Without aliases, YAML seldom grows at all as JSON.
	if added := len(data) - 2*len(p.text); err == nil && added > 0 && d.aliased.Add(int64(added)) > maxAliasBytes {
		err = errAliases()
	}
	if err != nil {
		return fmt.Errorf("%v: %w", p.origin, err)
	}
	var list metav1.TypeMeta
	if p.list != nil {
		list = *p.list
	}
	return d.value(p.origin, data, !p.yaml, list, out)
}

// value decodes an object, or a list of them. Lines can be counted in data if it
// is verbatim from the file.
func (d *decoder) value(at origin, data []byte, verbatim bool, list metav1.TypeMeta, out *decoded) error {
	o := outlineOf(data)
	if o.depth > maxDepth {
		return fmt.Errorf("%v: %w", at, errDepth())
	}
	if o.kinds > 1 {
		return fmt.Errorf(`%v: kind: given twice; is a "---" missing between two objects?`, at)
	}
	t := o.TypeMeta
	t.Kind = cmp.Or(t.Kind, strings.TrimSuffix(list.Kind, "List"))
	if list.Kind == t.Kind+"List" {
		t.APIVersion = cmp.Or(t.APIVersion, list.APIVersion)
	}
	k, kindErr := kindOf(t)
	if k != nil {
		e, err := d.object(at, data, o, k, t)
		if err != nil || e.rejected != nil {
			err = cmp.Or(checkSyntax(at, data), err)
		}
		if err == nil {
			out.entries = append(out.entries, e)
		}
		return err
	}
	if err := checkSyntax(at, data); err != nil {
		return err
	}
	items := data
	if !bytes.HasPrefix(data, []byte{'['}) {
		items = member(data, "items")
	}
	switch {
	case string(data) == "null" || string(data) == "{}" || string(items) == "null":
	case bytes.HasPrefix(items, []byte{'['}):
		counted := 0 // bytes of data whose lines are in at.line
		at.item = 0
		for item := range elements(items) {
			at.item++
			if offset := cap(data) - cap(item); verbatim {
				at.line += bytes.Count(data[counted:offset], []byte{'\n'})
				counted = offset
			}
			if err := d.value(at, item, verbatim, t, out); err != nil {
				return err
			}
		}
	case !bytes.HasPrefix(data, []byte{'{'}):
		return fmt.Errorf("%v: expected a Kubernetes object, found %s", at, excerpt(data))
	case t.Kind == "":
		return fmt.Errorf("%v: kind: missing; is this a Kubernetes object?", at)
	case kindErr != nil:
		return fmt.Errorf("%v: %w", at, kindErr)
	case t.Kind == "List":
		return fmt.Errorf("%v: items: missing, or not a list", at)
	default:
		out.skipped = append(out.skipped, t.Kind)
		if e := d.foreignWorkload(at, data, t); e != nil {
			out.entries = append(out.entries, e)
		} else if member(data, "metadata", "resourceVersion") == nil && member(data, "metadata", "uid") == nil {
			out.named++
		}
	}
	return nil
}

func errDepth() error { return fmt.Errorf("%w: nested more than %d deep", ErrLimit, maxDepth) }

func checkSyntax(at origin, data []byte) error {
	if json.Valid(data) {
		return nil
	}
	err := json.Unmarshal(data, &struct{}{})
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		at.line += bytes.Count(data[:max(0, syntax.Offset-1)], []byte{'\n'})
	}
	return fmt.Errorf("%v: invalid JSON: %w", at, err)
}

// object decodes one object of a known kind.
func (d *decoder) object(at origin, data []byte, o outline, k *kind, t metav1.TypeMeta) (*entry, error) {
	e := &entry{origin: at, kind: k}
	err := d.unmarshal(e, data)
	if k.anyVersion() && !k.custom && t.APIVersion != k.apiVersion() {
		t.APIVersion, e.notes = k.apiVersion(), nil
	}
	if err != nil {
		// Keep what can be had of the metadata, to say which object is at fault.
		stub := &v1.Pod{}
		if meta := member(data, "metadata"); o.values <= maxValues {
			_ = json.Unmarshal(meta, &stub.ObjectMeta)
			stub.Name = unquote(member(meta, "name"))
			stub.Namespace = unquote(member(meta, "namespace"))
		}
		e.object = stub
	}
	d.identify(e, data, t)
	named := e.object.GetName() != "" || e.object.GetGenerateName() != ""
	if err == nil && !named {
		err = errors.New("metadata.name: missing")
	}
	switch {
	case err != nil && k.auxiliary:
		e.refused = err
		return e, nil
	case err == nil:
		return e, nil
	case named && isPendingPod(k, data) && !errors.Is(err, ErrLimit):
		e.rejected = err
		return e, nil
	}
	return nil, e.wrap(err)
}

// identify completes an entry whose object has been decoded.
func (d *decoder) identify(e *entry, data []byte, t metav1.TypeMeta) {
	e.setType(t)
	if e.kind.global {
		e.object.SetNamespace("")
	} else if e.object.GetNamespace() == "" {
		e.object.SetNamespace(d.namespace)
	}
	if e.admitted = served(e.object); !e.admitted {
		e.named, e.text = true, bytes.Clone(data)
	}
}

// unmarshal sets the entry's object. Fields are inspected one by one only when the
// decoder has a complaint, or must be kept from a quantity that would stall it.
func (d *decoder) unmarshal(e *entry, data []byte) error {
	o := outlineOf(data)
	if o.values > maxValues {
		return fmt.Errorf("%w: more than %d values in one object", ErrLimit, maxValues)
	}
	inspect := func(values bool) (err error) {
		e.notes, err = d.fields.inspect(e.kind, data, values)
		return err
	}
	if o.hugeNumber || e.kind.custom {
		if err := inspect(e.kind.custom); err != nil {
			return err
		}
	}
	if e.kind.custom {
		u := &unstructured.Unstructured{}
		e.object = u
		return kjson.UnmarshalCaseSensitivePreserveInts(data, &u.Object)
	}
	e.object = reflect.New(e.kind.shape).Interface().(metav1.Object)
	complaints, err := kjson.UnmarshalStrict(data, e.object)
	if err != nil || len(complaints) > 0 {
		return cmp.Or(inspect(err != nil), err)
	}
	return nil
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
			if resembles(unquote(name), "nodeName") && string(value) != `""` && string(value) != "null" ||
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
