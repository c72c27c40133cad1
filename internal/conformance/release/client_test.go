package release_test

import (
	"context"
	"reflect"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/internal/model"
)

// client reads and writes any kind that a snapshot holds.
type client struct{ *kubernetes.Clientset }

func kindOf(object metav1.Object) *model.Kind {
	return model.Kinds()[slices.IndexFunc(model.Kinds(), func(k *model.Kind) bool { return k.Type == reflect.TypeOf(object) })]
}

func (c client) request(verb string, k *model.Kind, namespace string) *rest.Request {
	group := map[string]rest.Interface{
		"": c.CoreV1().RESTClient(), "apps": c.AppsV1().RESTClient(), "autoscaling": c.AutoscalingV2().RESTClient(), "policy": c.PolicyV1().RESTClient(),
		"storage.k8s.io": c.StorageV1().RESTClient(), "scheduling.k8s.io": c.SchedulingV1().RESTClient(),
	}[k.Group]
	return group.Verb(verb).NamespaceIfScoped(namespace, !k.Global).Resource(k.Resource)
}

// apply creates an object, or replaces the spec of the one with its name.
func (c client) apply(ctx context.Context, object metav1.Object) error {
	k := kindOf(object)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.request("GET", k, object.GetNamespace()).Name(object.GetName()).Do(ctx).Get()
		if apierrors.IsNotFound(err) {
			return c.request("POST", k, object.GetNamespace()).Body(object).Do(ctx).Error()
		}
		if _, isClaim := object.(*v1.PersistentVolumeClaim); err != nil || isClaim {
			return err
		}
		updated := object.(runtime.Object).DeepCopyObject().(metav1.Object)
		updated.SetAnnotations(live.(metav1.Object).GetAnnotations())
		return c.request("PUT", k, object.GetNamespace()).Name(object.GetName()).Body(updated).Do(ctx).Error()
	})
}

// dump lists what belongs to a scenario, of the kinds of these objects.
func (c client) dump(t *testing.T, namespace string, kinds ...metav1.Object) *flowsched.Snapshot {
	t.Helper()
	var objects []metav1.Object
	for _, sample := range kinds {
		request := c.request("GET", kindOf(sample), namespace)
		switch sample.(type) {
		case *v1.Node, *v1.PersistentVolume:
			request.Param("labelSelector", "scenario="+namespace)
		}
		list, err := request.Do(t.Context()).Get()
		must(t, err)
		must(t, meta.EachListItem(list, func(item runtime.Object) error {
			objects = append(objects, item.(metav1.Object))
			return nil
		}))
	}
	snapshot, err := flowsched.NewSnapshot(objects...)
	must(t, err)
	return snapshot
}
