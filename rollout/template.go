package rollout

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Template describes one replica. Pod is set for pods and Machine for machines.
type Template struct {
	metav1.ObjectMeta

	Pod     *v1.PodSpec
	Machine json.RawMessage // the machine's spec
}

func (t *Template) clone() Template {
	return Template{*t.DeepCopy(), t.Pod.DeepCopy(), slices.Clone(t.Machine)}
}

// SameTemplate reports whether two templates mean the same, whatever their hash
// labels. It never compares hashes: 1Gi equals 1024Mi, and an empty list equals none.
func (k Kind) SameTemplate(a, b *Template) bool {
	if a == nil || b == nil {
		return a == b
	}
	return (a.Pod == b.Pod || equality.Semantic.DeepEqual(a.Pod, b.Pod)) &&
		equality.Semantic.DeepEqual(k.unhashed(a), k.unhashed(b)) &&
		sameMachine(a.Machine, b.Machine)
}

func sameMachine(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	a, errA := canonical(a)
	b, errB := canonical(b)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func (k Kind) unhashed(t *Template) *metav1.ObjectMeta {
	meta := t.ObjectMeta
	meta.Labels = maps.Clone(meta.Labels)
	delete(meta.Labels, k.HashLabel())
	return &meta
}

// canonical sorts the keys of a JSON document, and drops spaces and the fields that
// say nothing.
func canonical(data json.RawMessage) (json.RawMessage, error) {
	if len(data) == 0 {
		return json.RawMessage("{}"), nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	fields := map[string]any{}
	if err := decoder.Decode(&fields); err != nil {
		return nil, err
	}
	dropEmpty(fields)
	if len(fields) == 0 {
		return json.RawMessage("{}"), nil
	}
	return json.Marshal(fields)
}

// dropEmpty removes nulls, empty lists and empty metadata from nested objects. Any
// other empty object may be a switch, as emptyDir is.
func dropEmpty(fields map[string]any) {
	for key, value := range fields {
		switch value := value.(type) {
		case nil:
			delete(fields, key)
		case []any:
			if len(value) == 0 {
				delete(fields, key)
			}
		case map[string]any:
			dropEmpty(value)
			if len(value) == 0 && key == "metadata" {
				delete(fields, key)
			}
		}
	}
}

// Hash is the 32-bit FNV-1a of the template's canonical JSON without the hash label,
// followed by the collision count if there is one. Kubernetes hashes a dump of its
// Go structs instead, so its values differ; nothing depends on their being equal.
func (k Kind) Hash(t *Template, collisions *int32) (uint32, error) {
	if t == nil {
		return 0, fmt.Errorf("template is nil: %w", ErrInvalid)
	}
	data, err := k.templateJSON(t)
	if err != nil {
		return 0, fmt.Errorf("template: %w: %w", err, ErrInvalid)
	}
	if collisions != nil {
		data = binary.LittleEndian.AppendUint32(data, uint32(*collisions))
	}
	hash := fnv.New32a()
	_, _ = hash.Write(data) // a hash never fails
	return hash.Sum32(), nil
}

func (k Kind) templateJSON(t *Template) (data []byte, err error) {
	document := machineTemplate{Metadata: *k.unhashed(t), Spec: t.Machine}
	if t.Pod != nil {
		document.Spec, err = json.Marshal(t.Pod)
		if err != nil {
			return nil, err
		}
	}
	data, err = json.Marshal(document)
	if err != nil {
		return nil, err
	}
	return canonical(data)
}

// EncodeHash spells a hash's decimal digits with characters that form no words.
func EncodeHash(hash uint32) string {
	spell := func(digit rune) rune { return rune("456789bcdf"[digit-'0']) }
	return strings.Map(spell, strconv.FormatUint(uint64(hash), 10))
}

// SetName joins a deployment's name, cut if the whole would be too long, and an
// encoded hash.
func SetName(deployment string, hash uint32) string {
	suffix := "-" + EncodeHash(hash)
	if room := validation.DNS1123SubdomainMaxLength - len(suffix); len(deployment) > room {
		// A dot before the dash would make the name invalid.
		deployment = strings.TrimRight(deployment[:room], ".")
	}
	return deployment + suffix
}

// WithLabel returns a copy of the labels with one more. An empty key adds nothing.
func WithLabel(labels map[string]string, key, value string) map[string]string {
	out := make(map[string]string, len(labels)+1)
	maps.Copy(out, labels)
	if key != "" {
		out[key] = value
	}
	return out
}

// SelectorWithLabel returns a copy of the selector that also requires one label. A
// nil selector is taken as empty, and an empty key adds nothing.
func SelectorWithLabel(selector *metav1.LabelSelector, key, value string) *metav1.LabelSelector {
	out := &metav1.LabelSelector{}
	if selector != nil {
		out = selector.DeepCopy()
	}
	if key != "" {
		out.MatchLabels = WithLabel(out.MatchLabels, key, value)
	}
	return out
}
