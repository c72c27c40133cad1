package testkit

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flowsched/flowsched/internal/marks"
	"github.com/flowsched/flowsched/internal/model"
)

// Parse reads an object from one line of a story: a kind, a name, any shorthand words, and then
// any YAML map to merge in. The README of testdata/stories lists the words.
func Parse(line string) (metav1.Object, error) {
	head, rest, _ := strings.Cut(line, "{")
	words := strings.Fields(head)
	if len(words) < 2 {
		return nil, fmt.Errorf("%q lacks a kind or a name", line)
	}
	kind, name := words[0], words[1]
	layers := []string{typeOf(kind), fmt.Sprintf("{metadata: {name: %q}}", name)}
	var amounts []string
	for _, word := range words[2:] {
		key, value, _ := strings.Cut(word, "=")
		if layer := shorthand(key, value); layer != "" {
			layers = append(layers, layer)
		} else {
			amounts = append(amounts, fmt.Sprintf("%s: %q", strings.Replace(key, "gpu", "nvidia.com/gpu", 1), value))
		}
	}
	layers = append(layers, defaults(kind, name, strings.Join(amounts, ", "))...)
	if rest != "" {
		layers = append(layers, "{"+rest)
	}
	u := &unstructured.Unstructured{Object: map[string]any{}}
	for _, layer := range layers {
		var fields map[string]any
		if err := yaml.Unmarshal([]byte(layer), &fields); err != nil {
			return nil, err
		}
		merge(u.Object, fields)
	}
	obj, err := model.Read(u)
	if obj == nil && err == nil {
		err = fmt.Errorf("the kind %q is not read", kind)
	}
	return obj, err
}

// typeOf finds a kind by its name, or by its name and group as in "PodGroup.scheduling.k8s.io".
func typeOf(kind string) string {
	for _, k := range model.Kinds() {
		if kind == k.Kind || kind == k.GroupKind().String() {
			return fmt.Sprintf("{apiVersion: %q, kind: %s}", strings.TrimPrefix(k.Group+"/"+max(k.Version, "v1"), "/"), k.Kind)
		}
	}
	return "{}"
}

func shorthand(key, value string) string {
	if label, ok := strings.CutPrefix(key, "@"); ok {
		return fmt.Sprintf("{metadata: {labels: {%s: %q}}}", strings.Replace(label, "zone", zoneKey, 1), value)
	}
	term := func(kind string) string {
		app, topology, _ := strings.Cut(value, "/")
		topology = strings.NewReplacer("host", hostKey, "zone", zoneKey).Replace(topology)
		return fmt.Sprintf("{spec: {affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}}}", kind, topology, app)
	}
	switch key {
	case "in":
		return fmt.Sprintf("{metadata: {namespace: %q}}", value)
	case "price", "max":
		return fmt.Sprintf("{metadata: {annotations: {flowsched.io/%s: %q}}}", key, value)
	case "uid":
		return fmt.Sprintf("{metadata: {uid: %q}}", value)
	case "at":
		since, _ := time.ParseDuration(value + "s")
		return fmt.Sprintf("{metadata: {creationTimestamp: %q}}", stamp(0).Add(since).Format(time.RFC3339))
	case "terminating":
		return fmt.Sprintf("{metadata: {deletionTimestamp: %q}}", stamp(0).Format(time.RFC3339))
	case "owner":
		kind, name, _ := strings.Cut(value, "/")
		return fmt.Sprintf("{metadata: {ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, controller: true}]}}", kind, name)
	case "on":
		return fmt.Sprintf("{spec: {nodeName: %q}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}", value)
	case "unready":
		return "{status: {conditions: [{type: Ready, status: 'False'}]}}"
	case "ends":
		return fmt.Sprintf("{spec: {restartPolicy: Never, activeDeadlineSeconds: %s}, status: {startTime: %q}}", cmp.Or(value, "null"), stamp(0).Format(time.RFC3339))
	case "queue":
		return fmt.Sprintf("{metadata: {annotations: {%s: %q}}}", marks.VolcanoQueue, value)
	case "priority":
		return fmt.Sprintf("{spec: {priority: %s}}", value)
	case "gang":
		return fmt.Sprintf("{spec: {schedulingGroup: {podGroupName: %q}}}", value)
	case "minimum":
		return fmt.Sprintf("{spec: {schedulingPolicy: {gang: {minCount: %s}}}}", value)
	case "claims":
		var volumes []string
		for claim := range strings.SplitSeq(value, ",") {
			volumes = append(volumes, fmt.Sprintf("{name: %q, persistentVolumeClaim: {claimName: %[1]q}}", claim))
		}
		return fmt.Sprintf("{spec: {volumes: [%s]}}", strings.Join(volumes, ", "))
	case "near":
		return term("podAffinity")
	case "apart":
		return term("podAntiAffinity")
	case "selects":
		return fmt.Sprintf("{spec: {selector: {matchLabels: {app: %q}}}}", value)
	case "allows":
		return fmt.Sprintf("{status: {disruptionsAllowed: %s}}", value)
	case "class":
		return fmt.Sprintf("{spec: {storageClassName: %q}}", value)
	case "host":
		return fmt.Sprintf("{spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%q]}]}]}}}}", hostKey, value)
	}
	return deviceShorthand(key, value)
}

// defaults places the amounts, and adds what most objects of a kind have.
func defaults(kind, name, amounts string) []string {
	switch kind {
	case "Node":
		return []string{fmt.Sprintf("{metadata: {labels: {%s: %q}}, status: {allocatable: {pods: '110'}}}", hostKey, name), "{status: {allocatable: {" + amounts + "}}}"}
	case "Pod":
		app := name
		if i := strings.LastIndex(name, "-"); i >= 0 {
			app = name[:i]
		}
		return []string{fmt.Sprintf("{metadata: {labels: {app: %q}}, spec: {containers: [{name: main, resources: {requests: {%s}}}]}}", app, amounts)}
	case "PersistentVolume":
		return []string{"{spec: {capacity: {" + amounts + "}}, status: {phase: Available}}"}
	case "PersistentVolumeClaim":
		return []string{"{spec: {resources: {requests: {" + amounts + "}}}}"}
	case "DeviceClass":
		return []string{fmt.Sprintf(`{spec: {selectors: [{cel: {expression: 'device.driver == %q'}}]}}`, name)}
	case "ResourceSlice":
		return []string{fmt.Sprintf("{spec: {pool: {name: %q, resourceSliceCount: 1}}}", name)}
	case "StorageClass":
		return []string{"{provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}"}
	}
	return nil
}

func merge(into, from map[string]any) {
	for key, value := range from {
		inner, isMap := value.(map[string]any)
		if old, wasMap := into[key].(map[string]any); isMap && wasMap {
			merge(old, inner)
		} else {
			into[key] = value
		}
	}
}
