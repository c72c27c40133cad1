package admission

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/rule/volume/claim"
)

// Quotas keeps account of a cluster's ResourceQuotas. It is not safe for concurrent use.
type Quotas struct {
	quotas   map[string][]*v1.ResourceQuota // by namespace, in order of name
	extended map[string]string              // by device class: the resource that it serves
	// The lists in used are replaced and never changed, so clones share them.
	used map[*v1.ResourceQuota]v1.ResourceList
}

// NewQuotas starts from what the snapshot's objects use, or from a quota's status where
// that is more, as it is when a dump leaves some of them out.
func NewQuotas(s *model.Snapshot) *Quotas {
	q := &Quotas{byNamespace(s.ResourceQuotas), map[string]string{}, map[*v1.ResourceQuota]v1.ResourceList{}}
	if len(q.quotas) == 0 {
		return q
	}
	for _, class := range s.DeviceClasses {
		q.extended[class.Name] = text(class.Spec.ExtendedResourceName)
	}
	for _, list := range model.Lists() {
		for _, object := range s.In(list) {
			q.add(q.covering(object), object, 1)
		}
	}
	for _, quota := range s.ResourceQuotas {
		used := v1.ResourceList{}
		for name := range quota.Spec.Hard {
			used[name] = larger(q.used[quota][name], quota.Status.Used[name])
		}
		q.used[quota] = used
	}
	return q
}

// Clone returns an account that goes its own way from here.
func (q *Quotas) Clone() *Quotas { return &Quotas{q.quotas, q.extended, maps.Clone(q.used)} }

// Charge counts a new object, which has been through [Rules]. If a quota refuses it,
// Charge counts nothing and says why.
func (q *Quotas) Charge(object metav1.Object) error {
	quotas := q.covering(object)
	if len(quotas) == 0 {
		return nil
	}
	usage := q.usageOf(object)
	for _, quota := range quotas {
		err := firstFault(quota.Spec.Hard, func(name v1.ResourceName, hard resource.Quantity) error {
			if pod, ok := object.(*v1.Pod); ok {
				if c := undeclared(pod, name); c != nil {
					return fmt.Errorf("it limits %s, which container %q does not state", name, c.Name)
				}
			}
			asked, used := usage[name], q.used[quota][name]
			if total := plus(used, asked); asked.Sign() > 0 && total.Cmp(hard) > 0 {
				return fmt.Errorf("%v more of %s would exceed its %v, of which %v is used", &asked, name, &hard, &used)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("ResourceQuota %q refuses the %s: %w", quota.Name, kindOf(object).Kind, err)
		}
	}
	q.add(quotas, object, 1)
	return nil
}

// Release gives back what an object used.
func (q *Quotas) Release(object metav1.Object) { q.add(q.covering(object), object, -1) }

func (q *Quotas) add(quotas []*v1.ResourceQuota, object metav1.Object, sign int) {
	if len(quotas) == 0 {
		return
	}
	usage := q.usageOf(object)
	for _, quota := range quotas {
		used := make(v1.ResourceList, len(quota.Spec.Hard))
		for name := range quota.Spec.Hard {
			amount := usage[name].DeepCopy()
			if sign < 0 {
				amount.Neg()
			}
			used[name] = larger(plus(q.used[quota][name], amount), resource.Quantity{})
		}
		q.used[quota] = used
	}
}

func plus(a, b resource.Quantity) resource.Quantity {
	sum := a.DeepCopy()
	sum.Add(b)
	return sum
}

// covering returns the quotas whose scopes take an object in.
func (q *Quotas) covering(object metav1.Object) (quotas []*v1.ResourceQuota) {
	for _, quota := range q.quotas[namespaceOf(object)] {
		if covers(&quota.Spec, object) {
			quotas = append(quotas, quota)
		}
	}
	return quotas
}

// undeclared returns a container that leaves out CPU or memory which a quota limits.
// Resources stated for the whole pod excuse its containers.
func undeclared(pod *v1.Pod, limited v1.ResourceName) *v1.Container {
	name, list := strings.TrimPrefix(string(limited), v1.DefaultResourceRequestsPrefix), requestsOf
	if rest, ok := strings.CutPrefix(name, "limits."); ok {
		name, list = rest, limitsOf
	}
	if name != "cpu" && name != "memory" || resourcehelper.IsPodLevelResourcesSet(pod) {
		return nil
	}
	return lacking(&pod.Spec, v1.ResourceName(name), list)
}

// usageOf returns what an object uses, under every name that a quota may have for it.
func (q *Quotas) usageOf(object metav1.Object) v1.ResourceList {
	one, kind := *resource.NewQuantity(1, resource.DecimalSI), kindOf(object)
	usage := v1.ResourceList{v1.ResourceName("count/" + strings.TrimSuffix(kind.Resource+"."+kind.Group, ".")): one}
	if pod, ok := object.(*v1.Pod); ok && (pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed) {
		return usage
	}
	if kind.Group == "" {
		usage[v1.ResourceName(kind.Resource)] = one
	}
	switch o := object.(type) {
	case *v1.Pod:
		options := resourcehelper.PodResourcesOptions{UseStatusResources: true}
		for name, amount := range resourcehelper.PodRequests(o, options) {
			usage[v1.DefaultResourceRequestsPrefix+name] = amount
			if !isExtended(name) {
				usage[name] = amount
			}
		}
		for name, amount := range resourcehelper.PodLimits(o, options) {
			if !isExtended(name) && !isHugePages(name) {
				usage["limits."+name] = amount
			}
		}
	case *resourcev1.ResourceClaim:
		q.addDevices(usage, o)
	case *v1.PersistentVolumeClaim:
		size := larger(o.Spec.Resources.Requests[v1.ResourceStorage], o.Status.AllocatedResources[v1.ResourceStorage])
		usage[v1.ResourceRequestsStorage] = size
		if class := claim.ClassName(o); class != "" {
			prefix := v1.ResourceName(class + ".storageclass.storage.k8s.io/")
			usage[prefix+v1.ResourcePersistentVolumeClaims], usage[prefix+v1.ResourceRequestsStorage] = one, size
		}
	}
	return usage
}

// kindOf returns the row of an object's type in the table of kinds, or an empty one.
func kindOf(object metav1.Object) *model.Kind {
	kinds := model.Kinds()
	if i := slices.IndexFunc(kinds, func(k *model.Kind) bool { return k.Type == reflect.TypeOf(object) }); i >= 0 {
		return kinds[i]
	}
	return &model.Kind{}
}
