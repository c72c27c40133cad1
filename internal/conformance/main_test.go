package conformance_test

import (
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/affinity/cel"
	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/conformance"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
	"github.com/flowsched/flowsched/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Seed(500)
	flag.Parse()
	os.Exit(m.Run())
}

var selectors = cel.NewCompiler()

// testCase is one cluster, as generated and as the API server would store it.
type testCase struct {
	upstream           *conformance.Upstream
	snapshot, stored   *model.Snapshot
	original, admitted map[types.UID]*v1.Pod
}

// check tests a property on clusters with every rule but bandwidth, which
// kube-scheduler does not know.
func check(t *testing.T, property func(*rapid.T, *testCase)) {
	t.Helper()
	checkWith(t, testkit.All&^testkit.Bandwidth, property)
}

func checkWith(t *testing.T, features testkit.Features, property func(*rapid.T, *testCase)) {
	t.Helper()
	upstream, err := conformance.NewUpstream(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	clusters := testkit.Cluster(features)
	rapid.Check(t, func(t *rapid.T) {
		upstream.GaveUp = func() { t.Skip("kube-scheduler has no answer to compare with") }
		c := &testCase{upstream: upstream, snapshot: testkit.Draw(t, clusters)}
		withoutDifferences(c.snapshot)
		c.stored, err = conformance.Admit(c.snapshot)
		if err != nil {
			t.Fatal(err)
		}
		c.original, c.admitted = byUID(c.snapshot.Pods), byUID(c.stored.Pods)
		property(t, c)
	})
}

// withoutDifferences takes out of a cluster two things that we are stricter about on purpose, in
// ways that change nothing for kube-scheduler: a Namespace that is missing, which it never
// sees, and a storage capacity that claims could use up, which it reads as a largest size.
func withoutDifferences(s *model.Snapshot) {
	for _, pod := range s.Pods {
		name := model.KeyOf(pod).Namespace
		if !slices.ContainsFunc(s.Namespaces, func(ns *v1.Namespace) bool { return ns.Name == name }) {
			s.Namespaces = append(s.Namespaces, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	}
	for _, c := range s.CSIStorageCapacities {
		if c.Capacity != nil && c.Capacity.CmpInt64(100<<30) < 0 {
			if c.MaximumVolumeSize == nil {
				c.MaximumVolumeSize = c.Capacity
			}
			c.Capacity = nil
		}
	}
}

func byUID(pods []*v1.Pod) map[types.UID]*v1.Pod {
	m := map[types.UID]*v1.Pod{}
	for _, pod := range pods {
		m[pod.UID] = pod
	}
	return m
}

// load gives kube-scheduler the cluster without the evicted pods, and without the attachments
// of their volumes and the allocations of their claims, which the controllers would remove.
func (c *testCase) load(evicted []types.UID) error {
	s := *c.stored
	s.Pods = slices.DeleteFunc(slices.Clone(s.Pods), func(pod *v1.Pod) bool { return slices.Contains(evicted, pod.UID) })
	s.VolumeAttachments = slices.DeleteFunc(slices.Clone(s.VolumeAttachments), func(a *storagev1.VolumeAttachment) bool {
		return slices.ContainsFunc(evicted, func(uid types.UID) bool {
			pod := c.admitted[uid]
			return pod.Spec.NodeName == a.Spec.NodeName && slices.Contains(c.handlesOf(pod), c.handle(*a.Spec.Source.PersistentVolumeName))
		})
	})
	s.ResourceClaims = released(s.ResourceClaims, evicted)
	return c.upstream.Load(&s)
}

// handle returns the CSI handle of a persistent volume, or else its name.
func (c *testCase) handle(volume string) string {
	for _, pv := range c.stored.PersistentVolumes {
		if pv.Name == volume && pv.Spec.CSI != nil {
			return pv.Spec.CSI.VolumeHandle
		}
	}
	return volume
}

func (c *testCase) handlesOf(pod *v1.Pod) (handles []string) {
	for i := range pod.Spec.Volumes {
		name, _ := claim.Name(pod, &pod.Spec.Volumes[i])
		for _, each := range c.stored.PersistentVolumeClaims {
			if each.Namespace == pod.Namespace && each.Name == name {
				handles = append(handles, c.handle(each.Spec.VolumeName))
			}
		}
	}
	return handles
}

// diffFeasible compares our nodes for the pod with kube-scheduler's. We may leave out
// a node on which a waiting pod is owed more than room: see docs/conformance.md.
func (c *testCase) diffFeasible(pod *v1.Pod, ours []string, waiting []*v1.Pod) string {
	theirs := slices.DeleteFunc(c.upstream.Feasible(pod), func(node string) bool {
		return !slices.Contains(ours, node) && slices.ContainsFunc(waiting, func(other *v1.Pod) bool {
			switch {
			case other == pod || other.Status.NominatedNodeName != node:
				return false
			case corehelpers.PodPriority(other) < corehelpers.PodPriority(pod):
				return c.groupPriority(other) >= c.groupPriority(pod)
			}
			return len(fwk.GetPodAntiAffinityTerms(other.Spec.Affinity)) > 0 || c.shareExclusiveClaim(pod, other)
		})
	})
	return cmp.Diff(theirs, ours, cmpopts.EquateEmpty())
}

func (c *testCase) shareExclusiveClaim(a, b *v1.Pod) bool {
	return slices.ContainsFunc(c.stored.PersistentVolumeClaims, func(claim *v1.PersistentVolumeClaim) bool {
		names := func(v v1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		}
		return slices.Contains(claim.Spec.AccessModes, v1.ReadWriteOncePod) &&
			slices.ContainsFunc(a.Spec.Volumes, names) && slices.ContainsFunc(b.Spec.Volumes, names)
	})
}

// groupPriority is the priority that a pod's group states, or else the pod's own.
func (c *testCase) groupPriority(pod *v1.Pod) int32 {
	return gang.Priority(pod, gang.Lookup{
		Group: func(key gang.Key) *gang.Group {
			return first(c.snapshot.Groups, func(g *gang.Group) bool { return g.Key() == key })
		},
		PriorityClass: func(name string) *schedulingv1.PriorityClass {
			return first(c.snapshot.PriorityClasses, func(class *schedulingv1.PriorityClass) bool { return class.Name == name })
		},
	})
}

func first[T any](list []*T, is func(*T) bool) *T {
	if i := slices.IndexFunc(list, is); i >= 0 {
		return list[i]
	}
	return nil
}
