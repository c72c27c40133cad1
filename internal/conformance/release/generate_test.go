package release_test

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// scenario is a small, tight cluster and two releases for it. Scenarios share a control
// plane, each with a namespace and nodes of its own.
type scenario struct {
	*rand.Rand
	namespace string
	nodes     []*v1.Node
	// The first release is installed, and the second is forecast and then applied. Rules
	// go before each.
	firstRules, first, rules, second []metav1.Object
}

func inScenario(namespace string) map[string]string { return map[string]string{"scenario": namespace} }

// classes are shared by all scenarios.
func classes() []metav1.Object {
	return []metav1.Object{
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 1000},
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "now"}, Provisioner: driver},
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Provisioner: driver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)},
	}
}

func oneOf[T any](s *scenario, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *scenario) percent(n int) bool { return s.IntN(100) < n }

func (s *scenario) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func amounts(pairs ...string) v1.ResourceList {
	list := v1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[v1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

func generate(seed int) *scenario {
	s := &scenario{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), namespace: fmt.Sprint("s", seed)}
	for i := range 2 + s.IntN(4) {
		name := fmt.Sprint(s.namespace, "-n", i)
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: inScenario(s.namespace), Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		}}
		node.Labels[v1.LabelHostname], node.Labels[v1.LabelTopologyZone] = name, fmt.Sprint(s.namespace, "-z", i%2)
		node.Status.Capacity = amounts("cpu", oneOf(s, "2", "3", "4", "4"), "memory", oneOf(s, "8Gi", "16Gi"), "pods", "110")
		if i > 1 && s.percent(15) {
			node.Spec.Taints = []v1.Taint{{Key: "special", Effect: v1.TaintEffectNoSchedule}}
		}
		s.nodes = append(s.nodes, node)
	}
	if s.percent(20) {
		s.firstRules = append(s.firstRules, s.limitRange())
	}
	if s.percent(25) {
		s.rules = append(s.rules, s.limitRange())
	}
	if s.percent(25) {
		quota := &v1.ResourceQuota{ObjectMeta: s.meta("quota")}
		quota.Spec.Hard = oneOf(s, amounts("pods", fmt.Sprint(3+s.IntN(8))), amounts("requests.cpu", fmt.Sprint(3+s.IntN(6))), amounts("persistentvolumeclaims", "2"))
		if _, ofPods := quota.Spec.Hard["pods"]; ofPods && s.percent(40) {
			quota.Spec.ScopeSelector = &v1.ScopeSelector{MatchExpressions: []v1.ScopedResourceSelectorRequirement{
				{ScopeName: v1.ResourceQuotaScopePriorityClass, Operator: oneOf(s, v1.ScopeSelectorOpIn, v1.ScopeSelectorOpNotIn), Values: []string{"high"}},
			}}
		}
		s.rules = append(s.rules, quota)
	}
	if s.percent(30) {
		// Another team's workload, which may be stuck, behind a budget that allows nothing.
		other := s.newApp("other", "Deployment")
		other.priority, other.disk = "", ""
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: s.meta("other"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: other.selector(), MaxUnavailable: new(intstr.FromInt32(0))}}
		s.first = append(s.objects(other), budget)
	}
	for i := range 1 + s.IntN(4) {
		a := s.newApp(string(rune('a'+i)), oneOf(s, "Deployment", "Deployment", "Deployment", "StatefulSet", "StatefulSet", "DaemonSet"))
		if s.percent(80) {
			s.first = append(s.first, s.objects(a)...)
			s.edit(&a)
		}
		s.second = append(s.second, s.objects(a)...)
	}
	return s
}

func (s *scenario) limitRange() *v1.LimitRange {
	item := v1.LimitRangeItem{Type: v1.LimitTypeContainer, DefaultRequest: amounts("cpu", oneOf(s, "100m", "500m", "1"))}
	if s.percent(30) {
		item.Max = amounts("cpu", oneOf(s, "1", "1500m"))
	}
	return &v1.LimitRange{ObjectMeta: s.meta("limits"), Spec: v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{item}}}
}

// app is the values of one workload, as a chart would have them.
type app struct {
	name, kind, image, cpu, memory, rule, priority, disk, class, strategy string
	replicas, partition, autoscaled                                       int32
	surge, unavailable                                                    string
	parallel, tolerant, relabelled                                        bool
}

func (a app) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.name}}
}

func (s *scenario) cpu() string { return oneOf(s, "", "250m", "500m", "500m", "1", "1", "1500m", "2") }

func (s *scenario) rule() string {
	return oneOf(s, "", "", "", "", "", "apart", "apart by revision", "spread by zone", "spread by host", "host port", "beside a", "in one zone")
}

func (s *scenario) newApp(name, kind string) app {
	a := app{
		name: name, kind: kind, image: "app:1", cpu: s.cpu(), memory: oneOf(s, "256Mi", "1Gi", "3Gi"), rule: s.rule(), replicas: 1 + s.Int32N(4),
		priority: oneOf(s, "", "", "", "high"), class: oneOf(s, "now", "late"), parallel: s.percent(40), tolerant: s.percent(30),
	}
	if s.percent(5) {
		a.image = crashingTag
	}
	switch kind {
	case "Deployment":
		a.disk, a.strategy = oneOf(s, "", "", "", "", "", "shared", "ephemeral"), oneOf(s, "", "", "", "", "Recreate")
		bounds := oneOf(s, [2]string{"25%", "25%"}, [2]string{"25%", "25%"}, [2]string{"1", "0"}, [2]string{"0", "1"}, [2]string{"100%", "50%"})
		a.surge, a.unavailable = bounds[0], bounds[1]
		if a.disk == "shared" {
			a.replicas = oneOf[int32](s, 1, 1, 2)
		}
	case "StatefulSet":
		a.disk, a.strategy, a.unavailable = oneOf(s, "", "own"), oneOf(s, "", "", "", "", "", "OnDelete"), oneOf(s, "1", "1", "2")
	case "DaemonSet":
		a.cpu, a.rule, a.strategy = oneOf(s, "100m", "250m", "500m", "1"), oneOf(s, "", "", "host port", "in one zone"), oneOf(s, "", "", "", "", "", "OnDelete")
		bounds := oneOf(s, [2]string{"0", "1"}, [2]string{"0", "50%"}, [2]string{"1", "0"})
		a.surge, a.unavailable = bounds[0], bounds[1]
	}
	return a
}

// edit changes an app as a new version of its chart might. A crashing image that stays
// keeps its template too, since nothing could tell that another template crashes.
func (s *scenario) edit(a *app) {
	if s.percent(30) {
		a.replicas = max(1, a.replicas+oneOf[int32](s, -2, -1, 1, 2))
	}
	if a.kind != "DaemonSet" && s.percent(10) {
		a.autoscaled = a.replicas + 1 + s.Int32N(2)
	}
	if s.percent(20) || a.image == crashingTag && s.percent(50) {
		return
	}
	a.image = "app:2"
	if s.percent(35) {
		a.cpu = s.cpu()
	}
	if s.percent(15) && a.kind != "DaemonSet" {
		a.rule = s.rule()
	}
	if s.percent(25) {
		a.partition = s.Int32N(3)
	}
	a.tolerant, a.relabelled = a.tolerant != s.percent(10), s.percent(2)
}

func (s *scenario) template(a app) v1.PodTemplateSpec {
	t := v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.selector().MatchLabels}, Spec: v1.PodSpec{
		NodeSelector: inScenario(s.namespace), PriorityClassName: a.priority,
		Containers: []v1.Container{{Name: "main", Image: a.image, Resources: v1.ResourceRequirements{Requests: amounts("memory", a.memory)}}},
	}}
	spec, main := &t.Spec, &t.Spec.Containers[0]
	if a.cpu != "" {
		main.Resources.Requests["cpu"] = resource.MustParse(a.cpu)
	}
	if a.tolerant {
		spec.Tolerations = []v1.Toleration{{Key: "special", Operator: v1.TolerationOpExists}}
	}
	terms := []v1.PodAffinityTerm{{TopologyKey: v1.LabelHostname, LabelSelector: a.selector()}}
	spread := v1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: v1.LabelTopologyZone, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: a.selector()}
	switch a.rule {
	case "apart by revision":
		terms[0].MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey}
		fallthrough
	case "apart":
		spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	case "beside a":
		terms[0].LabelSelector = app{name: "a"}.selector()
		spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	case "spread by host":
		spread.TopologyKey = v1.LabelHostname
		fallthrough
	case "spread by zone":
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{spread}
	case "host port":
		main.Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8000 + int32(a.name[0])}}
	case "in one zone":
		spec.NodeSelector[v1.LabelTopologyZone] = s.namespace + "-z0"
	}
	switch a.disk {
	case "shared":
		spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: a.name}}}}
	case "ephemeral":
		template := &v1.PersistentVolumeClaimTemplate{Spec: a.claim()}
		spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: template}}}}
	}
	return t
}

func (a app) claim() v1.PersistentVolumeClaimSpec {
	return v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}, StorageClassName: &a.class,
		Resources: v1.VolumeResourceRequirements{Requests: amounts("storage", "1Gi")},
	}
}

// objects renders an app's manifests.
func (s *scenario) objects(a app) (objects []metav1.Object) {
	template, selector := s.template(a), a.selector()
	if a.relabelled {
		selector.MatchLabels["chart"], template.Labels["chart"] = "2", "2"
	}
	if a.disk == "shared" {
		objects = append(objects, &v1.PersistentVolumeClaim{ObjectMeta: s.meta(a.name), Spec: a.claim()})
	}
	surge, unavailable := new(intstr.Parse(a.surge)), new(intstr.Parse(a.unavailable))
	switch a.kind {
	case "Deployment":
		spec := appsv1.DeploymentSpec{Replicas: &a.replicas, Selector: selector, Template: template}
		spec.Strategy.Type = appsv1.DeploymentStrategyType(a.strategy)
		if a.strategy == "" {
			spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: surge, MaxUnavailable: unavailable}
		}
		objects = append(objects, &appsv1.Deployment{ObjectMeta: s.meta(a.name), Spec: spec})
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{Replicas: &a.replicas, Selector: selector, Template: template}
		spec.UpdateStrategy.Type = appsv1.StatefulSetUpdateStrategyType(a.strategy)
		if a.strategy == "" {
			spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &a.partition, MaxUnavailable: unavailable}
		}
		if a.parallel {
			spec.PodManagementPolicy = appsv1.ParallelPodManagement
		}
		if a.disk == "own" {
			spec.VolumeClaimTemplates = []v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: a.claim()}}
		}
		objects = append(objects, &appsv1.StatefulSet{ObjectMeta: s.meta(a.name), Spec: spec})
	case "DaemonSet":
		spec := appsv1.DaemonSetSpec{Selector: selector, Template: template}
		spec.UpdateStrategy.Type = appsv1.DaemonSetUpdateStrategyType(a.strategy)
		if a.strategy == "" {
			spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: surge, MaxUnavailable: unavailable}
		}
		objects = append(objects, &appsv1.DaemonSet{ObjectMeta: s.meta(a.name), Spec: spec})
	}
	if a.autoscaled > 0 {
		objects = append(objects, &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: s.meta(a.name), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: a.kind, Name: a.name}, MinReplicas: &a.autoscaled, MaxReplicas: 20,
		}})
	}
	return objects
}
