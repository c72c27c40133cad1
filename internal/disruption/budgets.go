package disruption

import (
	"iter"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/flowsched/flowsched/internal/cow"
	"github.com/flowsched/flowsched/internal/match"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/labels"
)

type budget = match.Entry[*policyv1.PodDisruptionBudget]

// Budgets holds a cluster's disruption budgets, and the assumed evictions that their
// statuses do not show yet. The zero value is empty and ready to use.
type Budgets struct {
	index   match.Index[*policyv1.PodDisruptionBudget]
	charges cow.Map[model.Key, *charge] // by pod
}

// charge is an assumed eviction that a budget's status may not count yet. It is immutable.
type charge struct {
	pod     *v1.Pod
	budget  model.Key
	status  *policyv1.PodDisruptionBudget // as it was when the eviction was assumed
	leaving bool                          // an event has shown the pod terminating or gone
}

// Fork returns an independent copy. It counts as a write.
func (b *Budgets) Fork() *Budgets { return &Budgets{b.index.Fork(), b.charges.Fork()} }

// Add enters a budget, and ends the charges that it lists as disrupted pods. A malformed
// selector covers its whole namespace, as whatever it meant to protect is there.
func (b *Budgets) Add(obj *policyv1.PodDisruptionBudget) {
	key := model.KeyOf(obj)
	if selector, _ := match.Convert(obj.Spec.Selector); obj.Spec.Selector != nil {
		b.index.Add(key.Name, &budget{Namespace: key.Namespace, Selector: selector, Value: obj})
	}
	for name, since := range obj.Status.DisruptedPods {
		pod := model.NewKey(key.Namespace, name)
		// An entry that is older than the pod is about an earlier namesake.
		if c := b.charges.Get(pod); c != nil && c.budget == key && (since.IsZero() || !since.Before(&c.pod.CreationTimestamp)) {
			b.charges.Delete(pod)
		}
	}
}

// Remove takes out a budget. Its charges stay for its next version.
func (b *Budgets) Remove(obj *policyv1.PodDisruptionBudget) {
	key := model.KeyOf(obj)
	b.index.Remove(key.Namespace, key.Name)
}

// Assume charges an eviction to the pod's budget until that budget's status counts it.
func (b *Budgets) Assume(pod *v1.Pod) {
	if paid := b.termsOf(pod).budget; paid != nil {
		key := model.KeyOf(pod)
		if old := b.charges.Get(key); old != nil { // of an earlier namesake, which stays owed
			b.charges.Set(model.Key{Namespace: key.Namespace, Name: key.Name + "/" + string(old.pod.UID)}, old)
		}
		b.charges.Set(key, &charge{pod: pod, budget: model.KeyOf(paid.Value), status: paid.Value})
	}
}

// Leaving notes that an event has shown a pod terminating or gone.
func (b *Budgets) Leaving(pod model.Key) {
	if c := b.charges.Get(pod); c != nil && !c.leaving {
		b.charges.Set(pod, &charge{c.pod, c.budget, c.status, true})
	}
}

// Refund ends the charge for an eviction that did not happen.
func (b *Budgets) Refund(pod model.Key) {
	if c := b.charges.Get(pod); c != nil && !c.leaving {
		b.charges.Delete(pod)
	}
}

// Reconcile ends the charges whose budgets have caught up without ever listing their pods, as
// happens when a watch skips versions. That is so once the pod has left, the budget has a
// newer status, and that status counts no more healthy pods than the caller knows of.
func (b *Budgets) Reconcile(running func(namespace string, selector labels.Selector) iter.Seq[*v1.Pod]) {
	var ended []model.Key
	caughtUp := map[*budget]bool{}
	for key, c := range b.charges.All() {
		current := b.index.Get(c.budget.Namespace, c.budget.Name)
		if !c.leaving || current != nil && current.Value == c.status {
			continue
		}
		if _, known := caughtUp[current]; !known {
			caughtUp[current] = current == nil || current.Value.Status.CurrentHealthy <= healthy(running(current.Namespace, current.Selector))
		}
		if caughtUp[current] {
			ended = append(ended, key)
		}
	}
	for _, key := range ended {
		b.charges.Delete(key)
	}
}

// healthy counts the pods that are not known to be unhealthy.
func healthy(pods iter.Seq[*v1.Pod]) (count int32) {
	for pod := range pods {
		if ready := readiness(pod); pod.DeletionTimestamp == nil && pod.Status.Phase != v1.PodPending && (ready == "" || ready == v1.ConditionTrue) {
			count++
		}
	}
	return count
}
