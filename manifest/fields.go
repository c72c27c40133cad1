package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// rules are the fields within which every field restricts where a pod may go.
var rules = []string{
	"affinity", "constraints", "exactly", "firstAvailable", "nodeAffinity", "nodeSelector", "podAffinity", "podAntiAffinity", "resources",
	"schedulingGates", "schedulingGroup", "taints", "tolerations", "topologySpreadConstraints",
}

// schedulingFields are the names that change a plan wherever they belong.
var schedulingFields = append([]string{
	"allocatable", "containers", "hostNetwork", "hostPort", "initContainers", "labels", "limits",
	"matchExpressions", "matchLabels", "metadata", "namespace", "nodeName", "overhead", "parallelism",
	"persistentVolumeClaim", "priorityClassName", "replicas", "requests", "resourceClaims", "runtimeClassName",
	"schedulerName", "spec", "template", "unschedulable", "volumeClaimTemplates", "volumes",
}, rules...)

// fieldCache remembers what is worked out about struct types, because a dump from a
// newer cluster asks the same of every object.
type fieldCache struct{ types, guesses sync.Map }

// guess is what an unknown field may have been meant as.
type guess struct {
	meant      string // the most similar field of its struct, if any is
	scheduling bool   // it is like one of the schedulingFields
}

func (c *fieldCache) guess(t reflect.Type, name string) (g guess) {
	type question struct {
		t    reflect.Type
		name string
	}
	if known, ok := c.guesses.Load(question{t, name}); ok {
		return known.(guess)
	}
	for field := range c.of(t) {
		if resembles(name, field) && (g.meant == "" || cmp.Or(distance(name, field)-distance(name, g.meant), strings.Compare(field, g.meant)) < 0) {
			g.meant = field
		}
	}
	g.scheduling = slices.ContainsFunc(schedulingFields, func(field string) bool { return resembles(name, field) })
	c.guesses.Store(question{t, name}, g)
	return g
}

// of returns the types of a struct's fields, by JSON name.
func (c *fieldCache) of(t reflect.Type) map[string]reflect.Type {
	if fields, ok := c.types.Load(t); ok {
		return fields.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, c.of(f.Type))
		}
	}
	c.types.Store(t, fields)
	return fields
}

// inspect walks an object beside its type. It returns the first fault, and notes on
// fields that can be dropped without harm. With values set, it also tries to decode
// each value, because the decoder's own errors seldom say where they arose.
func (c *fieldCache) inspect(k *kind, v value, values bool) (notes []string, err error) {
	in := inspector{cache: c, kind: k, whole: v, values: values, served: dumped(member(v.data, "metadata"))}
	err = in.walk(v.data, k.shape)
	return in.notes, err
}

type inspector struct {
	cache  *fieldCache
	kind   *kind
	values bool
	served bool
	whole  value
	path   []string
	notes  []string
}

func (in *inspector) walk(value []byte, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch leaf := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()); {
	case t == reflect.TypeFor[resource.Quantity]() && isHugeNumber(value):
		return in.fault("%s is out of range for a quantity", excerpt(value))
	case !leaf && value[0] == '{' && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		return in.object(value, t)
	case !leaf && value[0] == '[' && t.Kind() == reflect.Slice:
		for i, element := range elements(value) {
			if err := in.descend(index(i), func() error { return in.walk(element, t.Elem()) }); err != nil {
				return err
			}
		}
	case in.values:
		if err := json.Unmarshal(value, reflect.New(t).Interface()); err != nil {
			return in.fault("%s %s", excerpt(value), explain(err, value, t))
		}
	}
	return nil
}

func (in *inspector) descend(step string, visit func() error) error {
	in.path = append(in.path, step)
	err := visit()
	in.path = in.path[:len(in.path)-1]
	return err
}

func (in *inspector) object(object jsontext.Value, t reflect.Type) error {
	seen := map[string]bool{}
	for name, value := range members(object) {
		err := in.descend(name, func() error {
			if seen[name] || in.whole.repeats(in.path...) {
				if in.withinRule() || t.Kind() == reflect.Struct && slices.Contains(schedulingFields, name) {
					return in.fault("given twice")
				}
				in.note("is given twice")
			}
			seen[name] = true
			if t.Kind() == reflect.Map {
				return in.walk(value, t.Elem())
			}
			if field, ok := in.cache.of(t)[name]; ok {
				return in.walk(value, field)
			}
			return in.unknown(name, value, t)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// unknown judges a field that the struct type t lacks. An API server writes no
// misspellings, so what it served is doubted only where an edit would change a plan.
func (in *inspector) unknown(name string, value []byte, t reflect.Type) error {
	guess := in.cache.guess(t, name)
	meant := guess.meant
	inStatus := in.path[0] == "status"
	partial := in.kind.custom && !strings.HasPrefix(t.PkgPath(), "k8s.io/")
	switch {
	case isWorkloadRef(t, name) && !in.kind.custom:
	case meant != "" && (!in.served || strings.EqualFold(name, meant) || slices.Contains(schedulingFields, meant) ||
		!inStatus && (partial || in.withinRule())):
		return in.fault("unknown field; did you mean %q?", meant)
	case partial || in.served && inStatus || slices.Contains([]string{"null", "{}", "[]"}, string(value)):
	case guess.scheduling:
		return in.fault("this field does not belong here; check its indentation")
	case in.withinRule() && (!in.served || isPendingPod(in.kind, in.whole.data)):
		return in.fault("unknown field in a scheduling rule")
	default:
		in.note("is unknown, and was ignored")
	}
	return nil
}

func (in *inspector) withinRule() bool {
	return slices.ContainsFunc(in.path[:len(in.path)-1], func(step string) bool { return slices.Contains(rules, step) })
}

func (in *inspector) fault(format string, args ...any) error {
	return errors.New(joinPath(in.path) + ": " + fmt.Sprintf(format, args...))
}

// note leaves out indexes, so that one warning stands for all its occurrences.
func (in *inspector) note(text string) {
	path := slices.DeleteFunc(slices.Clone(in.path), func(step string) bool { return strings.HasPrefix(step, "[") })
	in.notes = append(in.notes, joinPath(path)+" "+text)
}

func index(i int) string { return "[" + strconv.Itoa(i) + "]" }

func joinPath(path []string) string { return strings.ReplaceAll(strings.Join(path, "."), ".[", "[") }

// explain completes a sentence about a value that does not decode as type t.
func explain(err error, value []byte, t reflect.Type) string {
	if t == reflect.TypeFor[resource.Quantity]() {
		return "is not a quantity such as 500m, 2 or 4Gi"
	}
	if t == reflect.TypeFor[metav1.Time]() {
		return "is not a time such as 2026-01-31T12:00:00Z"
	}
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); !ok || t.Kind() == reflect.Struct && value[0] != '[' && value[0] != '"' {
		return "is not a valid " + t.Name()
	}
	switch t.Kind() {
	case reflect.String:
		if value[0] == '{' || value[0] == '[' {
			return "should be a string"
		}
		return "should be a string; put it in quotes"
	case reflect.Bool:
		return "should be true or false, without quotes"
	case reflect.Slice:
		return "should be a list"
	case reflect.Map, reflect.Struct:
		return "should be a mapping"
	}
	return "should be a whole number, without quotes, that fits an " + t.Kind().String()
}
