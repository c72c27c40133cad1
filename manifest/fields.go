package manifest

import (
	"bytes"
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

	"k8s.io/apimachinery/pkg/api/resource"
)

// rules are the fields within which every field restricts where a pod may go.
var rules = []string{
	"affinity", "nodeAffinity", "nodeSelector", "podAffinity", "podAntiAffinity", "resources",
	"schedulingGates", "schedulingGroup", "taints", "tolerations", "topologySpreadConstraints",
}

// schedulingFields are the names that change a plan wherever they belong.
var schedulingFields = append([]string{
	"allocatable", "containers", "hostNetwork", "hostPort", "initContainers", "labels", "limits",
	"matchExpressions", "matchLabels", "metadata", "namespace", "nodeName", "overhead", "parallelism",
	"persistentVolumeClaim", "priorityClassName", "replicas", "requests", "resourceClaims", "runtimeClassName",
	"schedulerName", "spec", "template", "unschedulable", "volumeClaimTemplates", "volumes",
}, rules...)

// fieldCache maps a struct type to the types of its fields, by JSON name.
type fieldCache struct{ types sync.Map }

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
func (c *fieldCache) inspect(k *kind, data []byte, values bool) (notes []string, err error) {
	in := inspector{cache: c, kind: k, values: values}
	in.served = member(data, "metadata", "resourceVersion") != nil || member(data, "metadata", "uid") != nil
	in.pending = isPendingPod(k, data)
	err = in.walk(data, k.shape)
	return in.notes, err
}

type inspector struct {
	cache           *fieldCache
	kind            *kind
	values          bool
	served, pending bool
	path            []string
	notes           []string
}

func (in *inspector) walk(value []byte, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch leaf := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()); {
	case t == reflect.TypeFor[resource.Quantity]() && isHugeNumber(bytes.Trim(value, `"`)):
		return in.fault("%s is out of range for a quantity", excerpt(value))
	case !leaf && value[0] == '{' && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		return in.object(value, t)
	case !leaf && value[0] == '[' && t.Kind() == reflect.Slice:
		i := 0
		for element := range elements(value) {
			if err := in.descend("["+strconv.Itoa(i)+"]", func() error { return in.walk(element, t.Elem()) }); err != nil {
				return err
			}
			i++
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

func (in *inspector) object(object []byte, t reflect.Type) error {
	seen := map[string]bool{}
	for quoted, value := range members(object) {
		name := unquote(quoted)
		err := in.descend(name, func() error {
			if seen[name] {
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
	var meant string
	for field := range in.cache.of(t) {
		if resembles(name, field) && (meant == "" || cmp.Or(distance(name, field)-distance(name, meant), strings.Compare(field, meant)) < 0) {
			meant = field
		}
	}
	inStatus := in.path[0] == "status"
	partial := in.kind.custom && !strings.HasPrefix(t.PkgPath(), "k8s.io/")
	switch {
	case meant != "" && (!in.served || strings.EqualFold(name, meant) || slices.Contains(schedulingFields, meant) ||
		!inStatus && (partial || in.withinRule())):
		return in.fault("unknown field; did you mean %q?", meant)
	case partial || in.served && inStatus || slices.Contains([]string{"null", "{}", "[]"}, string(value)):
	case slices.ContainsFunc(schedulingFields, func(field string) bool { return resembles(name, field) }):
		return in.fault("this field does not belong here; check its indentation")
	case in.withinRule() && (in.pending || !in.served):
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

func joinPath(path []string) string { return strings.ReplaceAll(strings.Join(path, "."), ".[", "[") }

// explain completes a sentence about a value that does not decode as type t.
func explain(err error, value []byte, t reflect.Type) string {
	if t == reflect.TypeFor[resource.Quantity]() {
		return "is not a quantity such as 500m, 2 or 4Gi"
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

// resembles reports whether a name is a likely slip for another: it differs in
// case, in separators, or by an edit or two.
func resembles(name, other string) bool {
	slack := 1
	if len(other) >= 8 {
		slack = 2
	}
	if len(name) > len(other)+8 || len(name) < len(other)-slack {
		return false
	}
	return distance(name, other) <= slack
}

// distance counts the insertions, deletions, changes and swaps between two names,
// ignoring case and separators.
func distance(a, b string) int {
	fold := func(s string) string {
		return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(s, "_", ""), "-", ""))
	}
	a, b = fold(a), fold(b)
	width := len(b) + 1
	cells := make([]int, 3*width)
	older, old, row := cells[:width], cells[width:2*width], cells[2*width:]
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(old[j], row[j-1], old[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = old[j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
