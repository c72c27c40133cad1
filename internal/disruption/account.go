// Package disruption decides whether a pod may be evicted, as the API server's Eviction
// call would, and keeps count of what evictions draw from the disruption budgets.
package disruption

import (
	"fmt"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/flowsched/flowsched/internal/model"
)

// maxDisruptedPods is the length of status.disruptedPods past which the API server refuses
// further evictions.
const maxDisruptedPods = 2000

// Unlimited is the allowance of a pod that draws on no budget.
const Unlimited = math.MaxInt32

// Account counts one plan's evictions against the budgets. It is not safe for concurrent use.
type Account struct {
	budgets *Budgets
	spent   map[model.Key]*int32 // by budget
	charged bool                 // any of them has been
	terms   map[*v1.Pod]terms
}

// terms say what evicting one pod takes.
type terms struct {
	refusal string  // why it may not go, whatever else is evicted
	budget  *budget // that it draws on, if any
	spent   *int32  // of that, in an account
}

// NewAccount starts from the assumed evictions. The budgets must not change while it is in use.
func (b *Budgets) NewAccount() *Account {
	a := &Account{budgets: b, spent: map[model.Key]*int32{}, terms: map[*v1.Pod]terms{}}
	for _, c := range b.charges.All() {
		*a.spentOf(c.budget)++
		a.charged = true
	}
	return a
}

func (a *Account) spentOf(budget model.Key) *int32 {
	if a.spent[budget] == nil {
		a.spent[budget] = new(int32)
	}
	return a.spent[budget]
}

// Refusal says why the pod may not be evicted now, or returns "" if it may.
func (a *Account) Refusal(pod *v1.Pod) string {
	t := a.termsOf(pod)
	if t.refusal == "" && a.Allowance(pod) <= 0 {
		return exhausted(t.budget)
	}
	return t.refusal
}

// Allowance returns how many more pods like this one may be evicted.
func (a *Account) Allowance(pod *v1.Pod) int32 {
	switch t := a.termsOf(pod); {
	case t.refusal != "":
		return 0
	case t.budget != nil:
		return allowed(t.budget.Value) - *t.spent
	}
	return Unlimited
}

// Spent reports whether the pod draws on a budget that allows no more.
func (a *Account) Spent(pod *v1.Pod) bool { return a.charged && a.Allowance(pod) <= 0 }

// Forbids reports whether the pod may not be evicted even if no other is.
func (a *Account) Forbids(pod *v1.Pod) bool {
	t := a.termsOf(pod)
	return t.refusal != "" || t.budget != nil && allowed(t.budget.Value) <= 0
}

// Allows reports whether all the pods may be evicted together.
func (a *Account) Allows(pods []*v1.Pod) bool {
	drawn := map[*budget]int32{}
	return !slices.ContainsFunc(pods, func(pod *v1.Pod) bool {
		b := a.termsOf(pod).budget
		drawn[b]++
		return a.Allowance(pod) < drawn[b]
	})
}

// Shared reports whether two pods draw on the same budget, or both on none.
func (a *Account) Shared(pod, other *v1.Pod) bool {
	return a.termsOf(pod).budget == a.termsOf(other).budget
}

// Idle reports whether there is no budget, so that only a futile eviction is refused.
func (a *Account) Idle() bool { return a.budgets.index.Len() == 0 }

// Charge counts an eviction of the pod, or with -1 takes one back.
func (a *Account) Charge(pod *v1.Pod, evictions int32) {
	if a.Idle() {
		return
	}
	if spent := a.termsOf(pod).spent; spent != nil {
		*spent += evictions
		a.charged = true
	}
}

// Remainder returns a budget whose status allows only what the account has left of it.
func (a *Account) Remainder(b *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	if spent := *a.spentOf(model.KeyOf(b)); spent > 0 {
		b = new(*b)
		b.Status.DisruptionsAllowed = max(0, b.Status.DisruptionsAllowed-spent)
	}
	return b
}

func (a *Account) termsOf(pod *v1.Pod) terms {
	if a.Idle() {
		return a.budgets.termsOf(pod)
	}
	t, known := a.terms[pod]
	if !known {
		t = a.budgets.termsOf(pod)
		if t.budget != nil {
			t.spent = a.spentOf(model.KeyOf(t.budget.Value))
		}
		a.terms[pod] = t
	}
	return t
}

// Futile reports whether deleting the pod would free nothing: it only mirrors a static pod.
func Futile(pod *v1.Pod) bool {
	_, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	return mirror
}

func (b *Budgets) termsOf(pod *v1.Pod) terms {
	if Futile(pod) {
		return terms{refusal: "it mirrors a static pod"}
	}
	key := model.KeyOf(pod)
	if c := b.charges.Get(key); c != nil && !c.leaving && model.SameUID(c.pod.UID, pod.UID) {
		// Its eviction is paid for, but may not have been asked for yet.
		if paid := b.index.Get(c.budget.Namespace, c.budget.Name); paid != nil && allowed(paid.Value) <= 0 {
			return terms{refusal: exhausted(paid)}
		}
	}
	if pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodPending {
		return terms{}
	}
	var only *budget
	for each := range b.index.Picking(key.Namespace, pod.Labels) {
		if only != nil {
			return terms{refusal: "more than one disruption budget selects it"}
		}
		only = each
	}
	if only == nil || readiness(pod) != v1.ConditionTrue && sparesUnready(only.Value) {
		return terms{}
	}
	return terms{budget: only}
}

func exhausted(b *budget) string {
	return fmt.Sprintf("the disruption budget %q allows no more evictions", b.Value.Name)
}

// readiness returns the status of the pod's Ready condition, or "" if it has none.
func readiness(pod *v1.Pod) v1.ConditionStatus {
	for _, c := range pod.Status.Conditions {
		if c.Type == v1.PodReady {
			return c.Status
		}
	}
	return ""
}

// sparesUnready reports whether a pod that is not ready may go without drawing on the budget.
func sparesUnready(b *policyv1.PodDisruptionBudget) bool {
	policy := b.Spec.UnhealthyPodEvictionPolicy
	return policy != nil && *policy == policyv1.AlwaysAllow || b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

// allowed returns how many evictions a budget's status allows. One that its controller has
// not caught up with allows none.
func allowed(b *policyv1.PodDisruptionBudget) int32 {
	if b.Status.ObservedGeneration < b.Generation {
		return 0
	}
	return max(0, min(b.Status.DisruptionsAllowed, int32(maxDisruptedPods+1-len(b.Status.DisruptedPods))))
}
