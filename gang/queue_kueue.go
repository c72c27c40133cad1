package gang

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// kueueQuotas is what a ClusterQueue and a Cohort both state.
type kueueQuotas struct {
	Groups []struct {
		Covered ignored `json:"coveredResources"` // which every flavor lists again
		Flavors []struct {
			Name      string `json:"name"`
			Resources []struct {
				Name    v1.ResourceName    `json:"name"`
				Nominal resource.Quantity  `json:"nominalQuota"`
				Borrow  *resource.Quantity `json:"borrowingLimit"`
				Lend    *resource.Quantity `json:"lendingLimit"`
			} `json:"resources"`
		} `json:"flavors"`
	} `json:"resourceGroups"`
	FairSharing struct {
		Weight *resource.Quantity `json:"weight"`
	} `json:"fairSharing"`
}

// addTo states the quotas, summed over the flavors of each resource.
func (k *kueueQuotas) addTo(q *Queue) error {
	if w := k.FairSharing.Weight; w != nil {
		q.Weight = new(w.AsApproximateFloat64())
	}
	q.Flavors = map[v1.ResourceName][]string{}
	// add leaves a resource out of a list once one of its flavors has no such limit.
	add := func(list *v1.ResourceList, name v1.ResourceName, amount *resource.Quantity) {
		sum, listed := (*list)[name]
		if amount == nil || !listed && len(q.Flavors[name]) > 0 {
			delete(*list, name)
			return
		}
		sum.Add(*amount)
		setAmount(list, name, sum)
	}
	for _, group := range k.Groups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				add(&q.Guarantee, r.Name, &r.Nominal)
				add(&q.BorrowLimit, r.Name, r.Borrow)
				add(&q.LendLimit, r.Name, r.Lend)
				q.Flavors[r.Name] = append(q.Flavors[r.Name], flavor.Name)
			}
		}
	}
	return cmp.Or(notNegative("nominalQuota", q.Guarantee), notNegative("borrowingLimit", q.BorrowLimit), notNegative("lendingLimit", q.LendLimit))
}

type clusterQueueSpec struct {
	kueueQuotas
	Cohort     string                `json:"cohortName"`
	OldCohort  string                `json:"cohort"`
	Strategy   string                `json:"queueingStrategy"`
	Namespaces *metav1.LabelSelector `json:"namespaceSelector"`
	StopPolicy string                `json:"stopPolicy"`
	Preemption struct {
		Reclaim string  `json:"reclaimWithinCohort"`
		Within  string  `json:"withinClusterQueue"`
		Borrow  ignored `json:"borrowWithinCohort"`
	} `json:"preemption"`
	OldChecks []ignored `json:"admissionChecks"`
	Checks    struct {
		List []ignored `json:"admissionChecks"`
	} `json:"admissionChecksStrategy"`

	Fungibility ignored `json:"flavorFungibility"`
	Concurrent  ignored `json:"concurrentAdmissionPolicy"`
	Scope       ignored `json:"admissionScope"`
}

func readClusterQueue(u *unstructured.Unstructured, q *Queue) error {
	var spec clusterQueueSpec
	err := decode(u.Object["spec"], "spec", &spec)
	q.Parent, q.Namespaces, q.Strict = cmp.Or(spec.Cohort, spec.OldCohort), spec.Namespaces, spec.Strategy == "StrictFIFO"
	q.NeverPreempts, q.Reclaims = cmp.Or(spec.Preemption.Within, "Never") == "Never", ReclaimNever
	switch spec.Preemption.Reclaim {
	case "Any":
		q.Reclaims = ReclaimAny
	case "LowerPriority":
		q.Reclaims = ReclaimLower
	}
	err = cmp.Or(err, spec.addTo(q), q.setStopPolicy(spec.StopPolicy),
		oneOf("spec.queueingStrategy", spec.Strategy, "BestEffortFIFO", "StrictFIFO"),
		oneOf("spec.preemption.reclaimWithinCohort", spec.Preemption.Reclaim, "Never", "LowerPriority", "Any"),
		oneOf("spec.preemption.withinClusterQueue", spec.Preemption.Within, "Never", "LowerPriority", "LowerOrNewerEqualPriority"),
	)
	switch {
	case err != nil:
		return err
	case len(spec.OldChecks)+len(spec.Checks.List) > 0:
		return unsupported("an entry of admissionChecks")
	case spec.Namespaces == nil:
		return invalid("spec.namespaceSelector is not set, so it takes pods of no namespace; {} would take all")
	}
	return nil
}

func (q *Queue) setStopPolicy(policy string) error {
	q.Closed = cmp.Or(policy, "None") != "None"
	return oneOf("spec.stopPolicy", policy, "None", "Hold", "HoldAndDrain")
}

func readCohort(u *unstructured.Unstructured, q *Queue) error {
	var spec struct {
		kueueQuotas
		Parent    string `json:"parentName"`
		OldParent string `json:"parent"`
	}
	err := decode(u.Object["spec"], "spec", &spec)
	q.Parent = cmp.Or(spec.Parent, spec.OldParent)
	return cmp.Or(err, spec.addTo(q))
}

func readLocalQueue(u *unstructured.Unstructured, q *Queue) error {
	var spec struct {
		ClusterQueue string  `json:"clusterQueue"`
		StopPolicy   string  `json:"stopPolicy"`
		FairSharing  ignored `json:"fairSharing"`
	}
	err := decode(u.Object["spec"], "spec", &spec)
	q.Parent = spec.ClusterQueue
	if err == nil && q.Parent == "" {
		err = invalid("spec.clusterQueue is empty")
	}
	return cmp.Or(err, q.setStopPolicy(spec.StopPolicy))
}

// readFlavor returns an error for a flavor that steers pods, which Kueue does by changing them.
func readFlavor(u *unstructured.Unstructured, _ *Queue) error {
	var spec struct {
		Labels      map[string]ignored `json:"nodeLabels"`
		Taints      []ignored          `json:"nodeTaints"`
		Tolerations []ignored          `json:"tolerations"`
		Topology    ignored            `json:"topologyName"`
	}
	err := decode(u.Object["spec"], "spec", &spec)
	switch {
	case err != nil:
		return err
	case len(spec.Labels) > 0:
		return unsupported("spec.nodeLabels")
	case len(spec.Taints) > 0:
		return unsupported("spec.nodeTaints")
	case len(spec.Tolerations) > 0:
		return unsupported("spec.tolerations")
	}
	return nil
}
