package rollout_test

import (
	"context"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	_ "unsafe" // for go:linkname

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/deployment/util"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched/internal/testkit"
	"github.com/flowsched/flowsched/rollout"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	testkit.Seed(500)
	flag.Parse()
	os.Exit(m.Run())
}

// The controller exports only a loop that never ends, and a test needs a single pass.
//
//go:linkname syncDeployment k8s.io/kubernetes/pkg/controller/deployment.(*DeploymentController).syncDeployment
func syncDeployment(dc *deployment.DeploymentController, ctx context.Context, key string) error //nolint:revive // the receiver comes first

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// outcome is what one pass leaves in the cluster, without the template hash.
type outcome struct {
	Sets     map[string]setOutcome
	Revision string
	Status   [4]int32 // replicas, updated, ready, available
	Reason   string
}

type setOutcome struct {
	Size, MinReadySeconds int32
	Annotations           map[string]string
}

func outcomeOf(t *rapid.T, client *fake.Clientset) map[string]setOutcome {
	list, err := client.AppsV1().ReplicaSets(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	sets := map[string]setOutcome{}
	for _, set := range list.Items {
		if strings.HasPrefix(set.Name, "web-") {
			set.Name = "created"
		}
		sets[set.Name] = setOutcome{*set.Spec.Replicas, set.Spec.MinReadySeconds, set.Annotations}
	}
	return sets
}

func (c *testCase) client() *fake.Clientset {
	objects := []runtime.Object{c.d}
	for _, set := range c.sets {
		objects = append(objects, set)
	}
	return fake.NewSimpleClientset(objects...)
}

func (c *testCase) theirs(t *rapid.T) outcome {
	ctx, client := t.Context(), c.client()
	factory := informers.NewSharedInformerFactory(client, 0)
	deployments, sets := factory.Apps().V1().Deployments(), factory.Apps().V1().ReplicaSets()
	dc, err := deployment.NewDeploymentController(ctx, deployments, sets, factory.Core().V1().Pods(), client)
	must(t, err)
	must(t, deployments.Informer().GetIndexer().Add(c.d.DeepCopy()))
	for _, set := range c.sets {
		must(t, sets.Informer().GetIndexer().Add(set.DeepCopy()))
	}
	must(t, syncDeployment(dc, ctx, namespace+"/web"))
	d, err := client.AppsV1().Deployments(namespace).Get(ctx, "web", metav1.GetOptions{})
	must(t, err)
	return outcome{
		Sets: outcomeOf(t, client), Revision: d.Annotations[util.RevisionAnnotation],
		Status: [4]int32{d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.ReadyReplicas, d.Status.AvailableReplicas},
		Reason: util.GetDeploymentCondition(d.Status, appsv1.DeploymentAvailable).Reason,
	}
}

// ours applies a step as a controller author would.
func (c *testCase) ours(t *rapid.T, step *rollout.Step) outcome {
	ctx, client := t.Context(), c.client()
	sets := client.AppsV1().ReplicaSets(namespace)
	if step.Create != nil {
		_, err := sets.Create(ctx, step.Create.ReplicaSet(), metav1.CreateOptions{})
		must(t, err)
	}
	for _, u := range step.Updates {
		_, err := sets.Patch(ctx, u.Name, types.MergePatchType, u.MergePatch(), metav1.PatchOptions{})
		must(t, err)
	}
	for _, name := range step.Delete {
		must(t, sets.Delete(ctx, name, metav1.DeleteOptions{}))
	}
	s := step.Status
	out := outcome{outcomeOf(t, client), step.Revision, [4]int32{s.Replicas, s.Updated, s.Ready, s.Available}, s.AvailableReason}
	if out.Revision == "" {
		out.Revision = c.d.Annotations[util.RevisionAnnotation]
	}
	return out
}

// One step must equal one pass of the real controller, but for the faults of that
// controller which docs/rollouts.md lists.
func TestStepEqualsTheControllers(t *testing.T) {
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		c := genCase(t)
		d, sets := c.model()
		step, err := d.Next(sets)
		must(t, err)
		got, want := c.ours(t, step), c.theirs(t)
		seen[c.allow(step, &got, &want)]++
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("(-Kubernetes +flowsched):\n%s\nscaling: %v", diff, step.Scaling)
		}
	})
	t.Logf("cases by allowed difference: %v", seen)
	if seen["none"] < 2*(seen["restamp"]+seen["leftover"]+seen["recreate"]+seen["revived"]) {
		t.Errorf("too few cases are compared in full: %v", seen)
	}
}

// allow removes a documented difference from the outcomes, and names it.
func (c *testCase) allow(step *rollout.Step, got, want *outcome) string {
	d, sets := c.model()
	difference := "none"
	newSet, _ := d.Split(sets)
	// Kubernetes mirrors the revision in the pass after it annotates the set.
	if newSet != nil && want.Revision == c.d.Annotations[util.RevisionAnnotation] &&
		(newSet.MinReadySeconds != d.MinReadySeconds || !cmp.Equal(newSet.Annotations, want.Sets[newSet.Name].Annotations)) {
		want.Revision = want.Sets[newSet.Name].Annotations[util.RevisionAnnotation]
	}

	if rolling := *d; d.Strategy == rollout.Recreate && !d.Paused && !d.ScalingEvent(sets) {
		rolling.Strategy = rollout.RollingUpdate
		if rolling.ScalingEvent(sets) {
			got.Sets, want.Sets = nil, nil // Kubernetes never leaves this state
			return "recreate"
		}
	}
	if step.Scaling == nil {
		return difference
	}
	shares := step.Scaling.Shares
	if step.Scaling.Proportional {
		// Kubernetes drops what the first set cannot give up, and stays above the target.
		excess := -step.Scaling.Target
		for _, s := range shares {
			excess += want.Sets[s.Name].Size
		}
		for i := 1; i < len(shares) && excess > 0 && want.Sets[shares[0].Name].Size == 0; i++ {
			theirs := want.Sets[shares[i].Name]
			cut := min(excess, theirs.Size)
			theirs.Size, excess = theirs.Size-cut, excess-cut
			want.Sets[shares[i].Name], difference = theirs, "leftover"
		}
	}
	if len(shares) != 1 {
		return difference
	}
	sole := shares[0]
	if _, kept := want.Sets[sole.Name]; !kept && slices.ContainsFunc(step.Updates, func(u rollout.Update) bool { return u.Name == sole.Name }) {
		delete(got.Sets, sole.Name)
		return "revived"
	}
	if theirs, kept := want.Sets[sole.Name]; kept && sole.From == sole.To {
		limits, _ := d.Limits()
		var changed bool
		theirs.Annotations, changed = d.Kind.Stamp(theirs.Annotations, limits)
		if changed {
			want.Sets[sole.Name], difference = theirs, "restamp"
		}
	}
	return difference
}
