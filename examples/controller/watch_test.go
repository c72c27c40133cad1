package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// install defines a custom kind, or redefines it. Only the last of its versions is served.
func (w *world) install(group, kind string, versions ...string) {
	w.installAs("Namespaced", group, kind, versions...)
}

func (w *world) installAs(scope, group, kind string, versions ...string) {
	var list []string
	for i, version := range versions {
		list = append(list, fmt.Sprintf(`{name: %s, served: %t, storage: %[2]t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
			version, i == len(versions)-1))
	}
	w.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %[3]ss.%[1]s, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}},
  spec: {group: %[1]s, scope: %[5]s, names: {kind: %[2]s, plural: %[3]ss}, versions: [%[4]s]}}`,
		group, kind, strings.ToLower(kind), strings.Join(list, ", "), scope)
}

func (w *world) addPodGroup(apiVersion, name string, minimum int) *unstructured.Unstructured {
	return w.apply(w.t, fmt.Sprintf(`{apiVersion: %s, kind: PodGroup, metadata: {name: %s, namespace: default}, spec: {minMember: %d}}`, apiVersion, name, minimum))[0]
}

// may reports whether the controller's account may do something across the cluster.
func (w *world) may(verb, group, resource string) bool {
	review, err := w.AuthorizationV1().SubjectAccessReviews().Create(w.afterwards(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: "system:serviceaccount:kube-system:flowsched", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource},
	}}, metav1.CreateOptions{})
	must(w.t, err)
	return review.Status.Allowed
}

// forbid takes a resource out of the controller's ClusterRole, until the function that it returns is called.
func (w *world) forbid(group, resource string) (restore func()) {
	roles := w.RbacV1().ClusterRoles()
	role, err := roles.Get(w.t.Context(), "flowsched", metav1.GetOptions{})
	must(w.t, err)
	role.ResourceVersion = ""
	set := func(role *rbacv1.ClusterRole, allowed bool) {
		_, err := roles.Update(w.afterwards(), role, metav1.UpdateOptions{})
		must(w.t, err)
		eventually(w.t, "the role takes effect", func() error { return expect(w.may("list", group, resource) == allowed, "it has not") })
	}
	restore = func() { set(role, true) }
	w.t.Cleanup(restore)
	less := role.DeepCopy()
	less.Rules = slices.DeleteFunc(less.Rules, func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.APIGroups, group) && slices.Contains(r.Resources, resource)
	})
	set(less, false)
	return restore
}

func followsOptionalResources(w *world) {
	const group = "scheduling.x-k8s.io"
	const unreadable = `unreadable_resource{resource="podgroups.` + group + `"}`
	w.addNodes(2)
	w.install(group, "PodGroup", "v1alpha1")
	w.addPodGroup(group+"/v1alpha1", "first", 2)
	w.addPodGroup(group+"/v1alpha1", "dropped", 2)
	allow := w.forbid(group, "podgroups")
	c := w.startController(nil)

	w.t.Log("while the groups may not be listed, only their members wait")
	w.createPods(slices.Concat(replicas("first", 2, inPodGroup), replicas("web", 1)))
	w.awaitBound("web")
	w.awaitWaiting("first", "first")
	w.awaitMetric(c, unreadable, 1)
	allow()
	w.awaitBound("first")
	w.awaitMetric(c, unreadable, 0)

	w.t.Log("a new version is followed, with what was made or deleted in between")
	w.install(group, "PodGroup", "v1alpha1", "v1")
	second := w.addPodGroup(group+"/v1", "second", 2)
	must(w.t, w.custom.Resource(resourceOf(second)).Namespace(metav1.NamespaceDefault).Delete(w.t.Context(), "dropped", metav1.DeleteOptions{}))
	w.createPods(replicas("second", 2, inPodGroup))
	w.awaitBound("second")
	w.createPods(replicas("dropped", 2, inPodGroup))
	w.awaitWaiting("dropped", "dropped")
}

func givesUpLeaseWithoutRequiredResource(w *world) {
	ends := func(c *instance, when string) {
		code := c.exitCode(w.t)
		if output := readFile(w.t, c.output); code != 1 || !strings.Contains(output, "ing poddisruptionbudgets.policy") || w.leaseHolder() != "" {
			w.t.Errorf("forbidden %s: exit code %d, lease holder %q", when, code, w.leaseHolder())
		}
	}
	leader := w.startController(nil)
	w.awaitMetric(leader, "leader", 1)
	w.forbid("policy", "poddisruptionbudgets")
	leader.proxy.CloseClientConnections() // an open watch is not authorized again
	ends(leader, "while it leads")
	ends(w.startController(nil), "from the start")
}

// The test's server need not be 1.35, so the proxy plays that part. It reports that version, turns
// a pod's subdomain into a workloadRef, and serves a custom resource as Kubernetes' Workload.
func keepsWorkloadGangWhole(w *world) {
	w.addNodes(1)
	w.install("workloads.example.com", "Workload", "v1alpha1")
	w.apply(w.t, `{apiVersion: workloads.example.com/v1alpha1, kind: Workload, metadata: {name: train, namespace: default},
  spec: {podGroups: [{name: workers, policy: {gang: {minCount: 2}}}]}}`)
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: stand-in},
  rules: [{apiGroups: [workloads.example.com], resources: [workloads], verbs: [list, watch]}]}`)
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: stand-in},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stand-in}, subjects: [{kind: ServiceAccount, name: flowsched, namespace: kube-system}]}`)
	members := replicas("train", 2, wantsCPUs(cpus), func(p *v1.Pod) { p.Spec.Subdomain = "train" })
	w.createPods(members[:1])
	disguise := strings.NewReplacer(`"subdomain":"train"`, `"workloadRef":{"name":"train","podGroup":"workers"}`, "workloads.example.com", "scheduling.k8s.io")
	w.startController(func(out http.ResponseWriter, r request, forward func(http.ResponseWriter)) {
		if r.URL.Path == "/version" {
			_, _ = fmt.Fprint(out, `{"gitVersion": "v1.35.2-vendor.1"}`)
			return
		}
		if strings.Contains(r.Header.Get("Accept"), "protobuf") {
			forward(out)
			return
		}
		r.URL.Path = strings.Replace(r.URL.Path, "scheduling.k8s.io/v1alpha1", "workloads.example.com/v1alpha1", 1)
		r.Header.Del("Accept-Encoding")
		var rest string // of a line that has not ended
		forward(filtered{out, func(data []byte) (int, error) {
			rest += string(data)
			end := strings.LastIndexByte(rest, '\n') + 1
			_, err := disguise.WriteString(out, rest[:end])
			rest = rest[end:]
			return len(data), err
		}})
	})
	w.awaitWaiting("train", "workers")
	w.createPods(members[1:])
	w.awaitWaiting("train", "1 of the 2 required fit")
	w.addNodes(2)
	w.awaitBound("train")
}

// The test plays Volcano's job controller, which makes pods only once the phase is past Pending.
func writesVolcanoPhase(w *world) {
	w.addNodes(1)
	w.install("scheduling.volcano.sh", "PodGroup", "v1beta1")
	w.install("batch.volcano.sh", "Job", "v1alpha1")
	submit := func(name, scheduler string) *unstructured.Unstructured {
		job := w.apply(w.t, fmt.Sprintf(`{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: %s, namespace: default},
  spec: {schedulerName: %s, minAvailable: 2, tasks: [{name: worker, replicas: 2, template: {spec: {}}}]}}`, name, scheduler))[0]
		return w.addPodGroup("scheduling.volcano.sh/v1beta1", name+"-"+string(job.GetUID()), 2)
	}
	awaitPhase := func(group *unstructured.Unstructured, want string) {
		w.t.Helper()
		eventually(w.t, "the phase is "+want, func() error {
			now, err := w.custom.Resource(resourceOf(group)).Namespace(metav1.NamespaceDefault).Get(w.t.Context(), group.GetName(), metav1.GetOptions{})
			must(w.t, err)
			got, _, _ := unstructured.NestedString(now.Object, "status", "phase")
			return expect(got == want, "it is %q", got)
		})
	}
	theirs, ours := submit("theirs", "volcano"), submit("ours", "flowsched")
	w.startController(nil)
	awaitPhase(ours, "Inqueue")
	w.createPods(replicas("ours", 2, func(p *v1.Pod) { p.Annotations = map[string]string{"scheduling.k8s.io/group-name": ours.GetName()} }))
	awaitPhase(ours, "Running")
	for _, pod := range w.awaitBound("ours") {
		w.patchPod(pod.Name, `{"status": {"phase": "Succeeded"}}`, "status")
	}
	awaitPhase(ours, "Completed")
	awaitPhase(theirs, "")
}
