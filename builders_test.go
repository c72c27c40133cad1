package flowsched_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Seed(200)
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		debug.SetGCPercent(400) // the tests have small heaps and much garbage
	}
	os.Exit(m.Run())
}

const (
	host = v1.LabelHostname
	zone = v1.LabelTopologyZone
	rack = "example.com/rack"
	gpu  = "nvidia.com/gpu"
)

// fixture is anything that stands for objects of a cluster.
type fixture interface{ objects() []metav1.Object }

type raw struct{ metav1.Object }

func (r raw) objects() []metav1.Object { return []metav1.Object{r.Object} }

// fixtures is a list of them.
type fixtures []fixture

func (list fixtures) objects() (all []metav1.Object) {
	for _, f := range list {
		all = append(all, f.objects()...)
	}
	return all
}

// times makes n fixtures named prefix-0 and on.
func times[F fixture](n int, prefix string, build func(name string) F) (list fixtures) {
	for i := range n {
		list = append(list, build(fmt.Sprintf("%s-%d", prefix, i)))
	}
	return list
}

func at(second int) metav1.Time { return metav1.NewTime(time.Unix(1_700_000_000+int64(second), 0)) }

type nodeBuilder struct{ *v1.Node }

// node has 110 pod slots and the CPUs given.
func node(name string, cpus int64) nodeBuilder {
	n := nodeBuilder{&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name}}}}
	n.Status.Allocatable = v1.ResourceList{}
	return n.has(v1.ResourcePods, 110).has(v1.ResourceCPU, cpus)
}

func (n nodeBuilder) objects() []metav1.Object { return []metav1.Object{n.Node} }

func (n nodeBuilder) has(name v1.ResourceName, amount int64) nodeBuilder {
	n.Status.Allocatable[name] = *resource.NewQuantity(amount, resource.DecimalSI)
	return n
}

func (n nodeBuilder) label(key, value string) nodeBuilder {
	n.Labels[key] = value
	return n
}

func (n nodeBuilder) taint(key string, effect v1.TaintEffect) nodeBuilder {
	n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: key, Effect: effect})
	return n
}

type podBuilder struct{ *v1.Pod }

// pod is pending, and labelled app=<its name up to the last dash>.
func pod(name string, cpus int64) podBuilder {
	p := podBuilder{&v1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: at(0),
		Labels: map[string]string{"app": appOf(name)}, Annotations: map[string]string{},
	}}}
	p.Spec.Containers = []v1.Container{{Name: "main", Resources: v1.ResourceRequirements{Requests: v1.ResourceList{}}}}
	p.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{}, PodAffinity: &v1.PodAffinity{}, PodAntiAffinity: &v1.PodAntiAffinity{}}
	return p.asks(v1.ResourceCPU, cpus)
}

func appOf(name string) string {
	if i := strings.LastIndex(name, "-"); i >= 0 {
		return name[:i]
	}
	return name
}

func (p podBuilder) objects() []metav1.Object { return []metav1.Object{p.Pod} }

func (p podBuilder) edit(change func(*v1.Pod)) podBuilder {
	change(p.Pod)
	return p
}

func (p podBuilder) asks(name v1.ResourceName, amount int64) podBuilder {
	p.Spec.Containers[0].Resources.Requests[name] = *resource.NewQuantity(amount, resource.DecimalSI)
	return p
}

func (p podBuilder) on(node string) podBuilder {
	p.Spec.NodeName, p.Status.Phase = node, v1.PodRunning
	return p
}

func (p podBuilder) priority(value int32) podBuilder {
	p.Spec.Priority = &value
	return p
}

func (p podBuilder) created(second int) podBuilder {
	p.CreationTimestamp = at(second)
	return p
}

func (p podBuilder) label(key, value string) podBuilder {
	p.Labels[key] = value
	return p
}

func (p podBuilder) annotate(key, value string) podBuilder {
	p.Annotations[key] = value
	return p
}

func (p podBuilder) selects(key, value string) podBuilder {
	p.Spec.NodeSelector = map[string]string{key: value}
	return p
}

func (p podBuilder) prefers(weight int32, key string, values ...string) podBuilder {
	list := &p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	*list = append(*list, v1.PreferredSchedulingTerm{Weight: weight, Preference: nodeTerm(key, values)})
	return p
}

func (p podBuilder) requires(key string, values ...string) podBuilder {
	p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{nodeTerm(key, values)}}
	return p
}

func nodeTerm(key string, values []string) v1.NodeSelectorTerm {
	return v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: values}}}
}

func appSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func (p podBuilder) near(app, key string) podBuilder {
	list := &p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*list = append(*list, v1.PodAffinityTerm{LabelSelector: appSelector(app), TopologyKey: key})
	return p
}

func (p podBuilder) apart(app, key string) podBuilder {
	list := &p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*list = append(*list, v1.PodAffinityTerm{LabelSelector: appSelector(app), TopologyKey: key})
	return p
}

// likes adds a preferred affinity, or with a negative weight an anti-affinity.
func (p podBuilder) likes(weight int32, app, key string) podBuilder {
	list := &p.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	if weight < 0 {
		list, weight = &p.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution, -weight
	}
	*list = append(*list, v1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: v1.PodAffinityTerm{LabelSelector: appSelector(app), TopologyKey: key}})
	return p
}

func (p podBuilder) spreads(key string, when v1.UnsatisfiableConstraintAction) podBuilder {
	p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints,
		v1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: when, LabelSelector: appSelector(p.Labels["app"])})
	return p
}

func (p podBuilder) port(number int32) podBuilder {
	p.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: number, HostPort: number}}
	return p
}

func (p podBuilder) gang(name string) podBuilder {
	p.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: &name}
	return p
}

type groupBuilder struct{ *gang.Group }

func group(name string, minimum, created int) groupBuilder {
	return groupBuilder{&gang.Group{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, CreationTimestamp: at(created)}, Minimum: minimum}}
}

func (g groupBuilder) objects() []metav1.Object { return []metav1.Object{g.Group} }

func (g groupBuilder) edit(change func(*gang.Group)) groupBuilder {
	change(g.Group)
	return g
}

const local = "local"

func localClass() fixture {
	return raw{&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: local}, Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}}
}

func storage(gibibytes int64) v1.ResourceList {
	return v1.ResourceList{v1.ResourceStorage: *resource.NewQuantity(gibibytes<<30, resource.BinarySI)}
}

func localVolume(name, node string, gibibytes int64) fixture {
	pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pv.Spec.StorageClassName, pv.Spec.Capacity, pv.Status.Phase = local, storage(gibibytes), v1.VolumeAvailable
	pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{nodeTerm(host, []string{node})}}}
	return raw{pv}
}

// claiming returns the pod with an unbound claim of its own.
func claiming(p podBuilder, gibibytes int64) fixture {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}}
	claim.Spec.StorageClassName, claim.Spec.Resources.Requests = new(local), storage(gibibytes)
	p.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: p.Name}}}}
	return fixtures{p, raw{claim}}
}

// attachLimits lets each of the first nodes, named n-0 and so on, attach so many volumes.
func attachLimits(nodes int, volumes int32) fixtures {
	return times(nodes, "n", func(name string) raw {
		driver := storagev1.CSINodeDriver{Name: "csi", NodeID: name, Allocatable: &storagev1.VolumeNodeResources{Count: &volumes}}
		return raw{&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}}}}
	})
}

// attaching returns the pod with a claim of its own, which is bound to a volume of that driver in a zone.
func attaching(p podBuilder, inZone string) fixture {
	claim := claiming(p, 1).objects()[1].(*v1.PersistentVolumeClaim)
	claim.Annotations, claim.Spec.VolumeName, claim.Status.Phase = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}, p.Name, v1.ClaimBound
	pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: p.Name}}
	pv.Spec.CSI, pv.Spec.ClaimRef = &v1.CSIPersistentVolumeSource{Driver: "csi", VolumeHandle: p.Name}, &v1.ObjectReference{Namespace: p.Namespace, Name: p.Name}
	pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{nodeTerm(zone, []string{inZone})}}}
	return fixtures{p, raw{claim}, raw{pv}}
}

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func snapshotOf(list ...fixture) *flowsched.Snapshot {
	return must(flowsched.NewSnapshot(fixtures(list).objects()...))
}

// checkedPlan schedules a snapshot and holds the plan to its promises.
func checkedPlan(t failer, snapshot *flowsched.Snapshot, config flowsched.Config) *flowsched.Plan {
	t.Helper()
	plan, err := flowsched.Schedule(context.Background(), snapshot, config)
	if err != nil {
		t.Fatalf("Schedule: %v", err)
	}
	check := flowsched.CheckPromises
	if config.Hooks.Filter != nil || config.Hooks.Admit != nil || config.SchedulerName != "" {
		check = flowsched.Verify // the verifier does not know why these leave pods out
	}
	if err := check(snapshot, plan); err != nil {
		t.Fatalf("%v\nplacements: %v\nevictions: %v", err, plan.Placements, plan.Evictions)
	}
	return plan
}

// planInAnyOrder is checkedPlan, which must not depend on the order of the objects.
func planInAnyOrder(t *testing.T, config flowsched.Config, list ...fixture) *flowsched.Plan {
	t.Helper()
	objects, random := fixtures(list).objects(), rand.New(rand.NewPCG(1, 2))
	first := checkedPlan(t, snapshotOf(list...), config)
	for turn := range 6 {
		slices.Reverse(objects)
		if turn > 0 {
			random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		}
		if diff := cmp.Diff(first, checkedPlan(t, must(flowsched.NewSnapshot(objects...)), config)); diff != "" {
			t.Fatalf("the plan depends on the order of the objects (-first +shuffled):\n%s", diff)
		}
	}
	return first
}

// counts says how many pods each thing has.
type counts map[string]int

// byApp counts the placed pods of each app.
func byApp(plan *flowsched.Plan) counts {
	placed := counts{}
	for _, p := range plan.Placements {
		placed[appOf(p.Name)]++
	}
	return placed
}

// byPlace counts the placed pods by "app@" and their node's name up to the last dash.
func byPlace(plan *flowsched.Plan) counts {
	placed := counts{}
	for _, p := range plan.Placements {
		placed[appOf(p.Name)+"@"+appOf(p.Node)]++
	}
	return placed
}

func want[T any](t failer, what string, want, got T) {
	t.Helper()
	if reflect.DeepEqual(want, got) { // which is much quicker on a plan
		return
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// inParallel makes a test of a property, to run beside others.
func inParallel(property func(*rapid.T)) func(*testing.T) {
	return func(t *testing.T) {
		t.Parallel()
		rapid.Check(t, property)
	}
}

func eachPolicy(t *testing.T, name string, test func(*testing.T, flowsched.Config)) {
	t.Helper()
	for _, policy := range []flowsched.Policy{flowsched.LookAhead, flowsched.Spread, flowsched.Pack} {
		t.Run(name+"/"+policy.String(), func(t *testing.T) { test(t, flowsched.Config{Policy: policy, Selectors: flowsched.Selectors}) })
	}
}
