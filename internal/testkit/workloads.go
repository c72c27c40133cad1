package testkit

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Start is when the first pods are created and started.
func Start() time.Time { return stamp(0).Time }

func stamp(seconds int) metav1.Time { return metav1.Date(2026, 1, 1, 0, 0, seconds, 0, time.UTC) }

// addWorkload adds one pod, or several replicas of one template. The first
// workload has a pending pod.
func (g *generator) addWorkload(index int) {
	name := fmt.Sprint("w", index)
	namespace := g.namespace()
	pods := g.replicas(name, namespace, index == 0)
	if g.uses(Gangs, 2) {
		if g.oneIn(2) { // a second role, of another shape
			push(&pods, g.replicas(name+"x", namespace, false)...)
		}
		g.formGang(name, pods)
	}
	g.enqueue(pods)
	if namespace == metav1.NamespaceDefault && g.uses(Namespaces, 4) {
		for _, pod := range pods {
			pod.Namespace = ""
		}
	}
	push(&g.Pods, pods...)
}

func (g *generator) replicas(name, namespace string, firstPending bool) (pods []*v1.Pod) {
	template := g.template(name, namespace)
	mount, claim := g.mounter(template), g.claimer(name, namespace)
	running := pick(g, 0, 0, 2, 4)              // in 4, the share of replicas that are bound
	if !firstPending && g.uses(Priorities, 4) { // something to preempt
		running, template.Spec.Priority = 4, new(int32(-10))
	}
	created, staggered := g.intn(4), g.oneIn(2)
	for i := range pick(g, 1, 2, 3, 1, 4, 2, 3, 6) {
		pod := template.DeepCopy()
		meta := g.meta(namespace, fmt.Sprint(name, "-", i))
		pod.Name, pod.UID, pod.CreationTimestamp = meta.Name, meta.UID, stamp(created)
		if staggered {
			pod.CreationTimestamp = stamp(g.intn(4))
		}
		if g.oneIn(8) {
			pod.Labels[revisionKey] = "2"
		}
		if !firstPending || i > 0 {
			if running > 0 && g.intn(4) < running {
				g.bind(pod)
			}
			g.age(pod)
		}
		if pod.Spec.NodeName == "" && g.uses(Nominated, 8) {
			pod.Status.NominatedNodeName = g.nodeName()
		}
		mount(pod)
		claim(pod)
		push(&pods, pod)
	}
	return pods
}

func (g *generator) template(name, namespace string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: name + "-", Namespace: namespace, Labels: labels{appKey: g.app()}}}
	if g.oneIn(2) {
		pod.Labels[tierKey] = pick(g, "front", "back")
	}
	if g.oneIn(2) {
		pod.Labels[revisionKey] = "1"
	}
	if g.uses(Soft, 2) {
		pod.Labels["taskType"] = pick(g, "Rabbit", "Devil", "Turtle", "Sheep")
	}
	if g.uses(Bandwidth, 2) {
		pod.Labels["networkRequirement"] = pick(g, "400", "250", "1000", "0")
	}
	if g.has(Priorities) {
		pod.Spec.Priority = new(pick[int32](g, 0, 100, 1000, -10))
		if g.oneIn(8) {
			pod.Spec.PreemptionPolicy = new(v1.PreemptNever)
		}
	}
	g.addContainers(&pod.Spec)
	g.addNodeRules(&pod.Spec)
	g.addPodRules(pod)
	return pod
}

// bind ignores the pod's rules, as a running pod may. It seldom overfills a node,
// and leaves the pod pending instead.
func (g *generator) bind(pod *v1.Pod) {
	i, cpu := g.intn(len(g.Nodes)), pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	if cpu > g.freeCPU[i] && !g.oneIn(4) {
		return
	}
	g.freeCPU[i] -= cpu
	pod.Spec.NodeName, pod.Status.Phase = g.Nodes[i].Name, v1.PodRunning
	if g.uses(Resize, 4) {
		g.resize(pod)
	}
}

// age now and then moves the pod to an unusual part of its life.
func (g *generator) age(pod *v1.Pod) {
	if !g.uses(Lifecycle, 4) {
		return
	}
	switch roll, bound := g.intn(4), pod.Spec.NodeName != ""; {
	case roll == 0 || roll == 1 && bound:
		pod.DeletionTimestamp = new(stamp(60))
	case roll == 1:
		pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/gate"}}
	case roll == 2:
		pod.Status.Phase = pick(g, v1.PodSucceeded, v1.PodFailed)
	case !bound:
		pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "device", ResourceClaimName: new("device")}}
	case g.oneIn(2):
		pod.Spec.NodeName = "gone"
	default:
		pod.Status.Phase = pick(g, v1.PodPending, v1.PodUnknown)
	}
}

func (g *generator) addBudgets() {
	for i := 0; g.has(Budgets) && i < 3 && (i == 0 || g.oneIn(2)); i++ {
		push(&g.PodDisruptionBudgets, &policyv1.PodDisruptionBudget{
			ObjectMeta: g.meta(g.namespace(), fmt.Sprint("budget", i)),
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: g.podSelector(g.app())},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: pick[int32](g, 0, 1, 1, 2)},
		})
		switch b := g.PodDisruptionBudgets[i]; g.intn(8) {
		case 5:
			b.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		case 6:
			b.Status.CurrentHealthy, b.Status.DesiredHealthy = 1+b.Status.DisruptionsAllowed, 1
		case 7:
			b.Generation = 1
		}
	}
}
