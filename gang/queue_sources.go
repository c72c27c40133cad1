package gang

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// This file reads the queues of Volcano, KAI and scheduler-plugins.

type volcanoQueueSpec struct {
	Parent     string          `json:"parent"`
	Weight     int32           `json:"weight"`
	Priority   int32           `json:"priority"`
	Capability v1.ResourceList `json:"capability"`
	Deserved   v1.ResourceList `json:"deserved"`
	Guarantee  struct {
		Resource v1.ResourceList `json:"resource"`
	} `json:"guarantee"`
	Reclaimable *bool  `json:"reclaimable"`
	Strategy    string `json:"dequeueStrategy"`
	Affinity    struct {
		To   nodeGroupRule `json:"nodeGroupAffinity"`
		From nodeGroupRule `json:"nodeGroupAntiAffinity"`
	} `json:"affinity"`

	Type     ignored `json:"type"`
	Clusters ignored `json:"extendClusters"`
}

type nodeGroupRule struct {
	Required  []string `json:"requiredDuringSchedulingIgnoredDuringExecution"`
	Preferred ignored  `json:"preferredDuringSchedulingIgnoredDuringExecution"`
}

func readVolcanoQueue(u *unstructured.Unstructured, q *Queue) error {
	var spec volcanoQueueSpec
	err := decode(u.Object["spec"], "spec", &spec)
	state, _, _ := unstructured.NestedString(u.Object, "status", "state")
	q.Parent, q.Priority, q.Weight = spec.Parent, spec.Priority, new(float64(cmp.Or(spec.Weight, 1)))
	q.Closed, q.Strict, q.KeepsLoans = state != "" && state != "Open", spec.Strategy == "fifo", spec.Reclaimable != nil && !*spec.Reclaimable
	err = cmp.Or(err,
		checkVolcanoAmounts("spec.capability", spec.Capability), checkVolcanoAmounts("spec.deserved", spec.Deserved),
		checkVolcanoAmounts("spec.guarantee.resource", spec.Guarantee.Resource), oneOf("spec.dequeueStrategy", spec.Strategy, "fifo", "traverse"),
	)
	q.Cap = spec.Capability
	maps.DeleteFunc(q.Cap, func(name v1.ResourceName, amount resource.Quantity) bool { // which Volcano reads as no cap
		return amount.IsZero() && (name == v1.ResourceCPU || name == v1.ResourceMemory)
	})
	// What a queue deserves is lent while it is idle, and what it is guaranteed is not.
	q.Guarantee = spec.Deserved
	for name, kept := range spec.Guarantee.Resource {
		lent := q.Guarantee[name].DeepCopy()
		lent.Sub(kept)
		if lent.Sign() <= 0 {
			lent = resource.Quantity{}
			setAmount(&q.Guarantee, name, kept)
		}
		setAmount(&q.LendLimit, name, lent)
	}
	if len(spec.Affinity.To.Required)+len(spec.Affinity.From.Required) > 0 {
		return cmp.Or(err, unsupported("a required spec.affinity"))
	}
	return err
}

func checkVolcanoAmounts(field string, amounts v1.ResourceList) error {
	for name := range amounts {
		if strings.Contains(string(name), "deviceclass/") {
			return unsupported("a device class in " + field)
		}
	}
	return notNegative(field, amounts)
}

func setAmount(list *v1.ResourceList, name v1.ResourceName, amount resource.Quantity) {
	if *list == nil {
		*list = v1.ResourceList{}
	}
	(*list)[name] = amount
}

// oneOf returns an error unless a field is empty or has one of some values.
func oneOf(field, value string, values ...string) error {
	if value == "" || slices.Contains(values, value) {
		return nil
	}
	return invalid("%s is %q, must be one of %s", field, value, strings.Join(values, ", "))
}

type kaiQueueSpec struct {
	Parent    string `json:"parentQueue"`
	Priority  *int32 `json:"priority"`
	Resources struct {
		GPU    kaiQuota `json:"gpu"`
		CPU    kaiQuota `json:"cpu"`
		Memory kaiQuota `json:"memory"`
	} `json:"resources"`
	PreemptAfter *metav1.Duration `json:"preemptMinRuntime"`
	ReclaimAfter *metav1.Duration `json:"reclaimMinRuntime"`

	DisplayName ignored `json:"displayName"`
}

type kaiQuota struct {
	Quota  float64 `json:"quota"`
	Weight float64 `json:"overQuotaWeight"`
	Limit  float64 `json:"limit"`
}

const (
	kaiUnlimited     = -1
	kaiQueuePriority = 100 // where none is stated
)

func readKAIQueue(u *unstructured.Unstructured, q *Queue) error {
	var spec kaiQueueSpec
	err := decode(u.Object["spec"], "spec", &spec)
	q.Parent, q.Priority = spec.Parent, *cmp.Or(spec.Priority, new(int32(kaiQueuePriority)))
	if spec.PreemptAfter != nil {
		q.PreemptAfter = &spec.PreemptAfter.Duration
	}
	if spec.ReclaimAfter != nil {
		q.ReclaimAfter = &spec.ReclaimAfter.Duration
	}
	gpu, cpu, memory := spec.Resources.GPU, spec.Resources.CPU, spec.Resources.Memory
	q.Weight, q.Weights = new(max(gpu.Weight, cpu.Weight, memory.Weight)), map[v1.ResourceName]float64{}
	return cmp.Or(err,
		gpu.addTo(q, "gpu", "nvidia.com/gpu", 1, 0), gpu.addTo(q, "gpu", "amd.com/gpu", 1, 0),
		cpu.addTo(q, "cpu", v1.ResourceCPU, 1, resource.Milli), memory.addTo(q, "memory", v1.ResourceMemory, 1e6, 0),
	)
}

// addTo states a quota for a resource. One of KAI's units is so many of the scale's.
func (k kaiQuota) addTo(q *Queue, field string, name v1.ResourceName, unit float64, scale resource.Scale) error {
	if k.Quota < 0 && k.Quota != kaiUnlimited || k.Limit < 0 && k.Limit != kaiUnlimited || k.Weight < 0 {
		return invalid("spec.resources.%s has a negative number other than a quota or limit of -1", field)
	}
	amount := func(n float64) resource.Quantity {
		const most = 1 << 62
		if n == kaiUnlimited {
			n = most
		}
		return *resource.NewScaledQuantity(int64(min(math.Floor(n*unit), most)), scale)
	}
	q.Weights[name] = k.Weight
	setAmount(&q.Guarantee, name, amount(k.Quota))
	if k.Limit != kaiUnlimited {
		setAmount(&q.Cap, name, amount(k.Limit))
	}
	return nil
}

func readElasticQuota(u *unstructured.Unstructured, q *Queue) error {
	var spec struct {
		Min v1.ResourceList `json:"min"`
		Max v1.ResourceList `json:"max"`
	}
	err := decode(u.Object["spec"], "spec", &spec)
	q.Guarantee, q.Cap = spec.Min, spec.Max
	return cmp.Or(err, notNegative("spec.min", spec.Min), notNegative("spec.max", spec.Max))
}
