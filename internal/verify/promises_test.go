package verify_test

import (
	"testing"

	"github.com/flowsched/flowsched/internal/verify"
)

func TestComplete(t *testing.T) {
	tell(t, (*verify.Outcome).Complete, []story{
		{name: "every pending pod is listed", pods: []string{"r@a", "p", "q"}, good: "p@a ?q", bad: "p@a", want: "q Unlisted"},
	})
}

func TestMaximal(t *testing.T) {
	onA := spec("nodeSelector: {host: a}", cpu("3"))
	tell(t, (*verify.Outcome).Maximal, []story{
		{name: "a pod that fits", pods: []string{"p " + onA, "q " + onA}, good: "q@a ?p", bad: "?p ?q", want: "p a NotMaximal, q a NotMaximal"},
		{name: "a gated pod may wait", pods: []string{"p", "q " + spec("schedulingGates: [{name: g}]")}, good: "p@a ?q", bad: "?p ?q", want: "p a NotMaximal"},
		{
			name: "a pod whose partner was placed", pods: []string{"q " + web, "p " + spec(required("podAffinity", "{"+webBy("zone")+"}"))},
			good: "q@c p@c", bad: "q@c ?p", want: "p c NotMaximal",
		},
		{name: "a member beyond the minimum", pods: members("", "p", "q"), more: group("minimum: 1"), good: "?p ?q", bad: "p@a ?q", want: "q a NotMaximal"},
		{name: "only in its gang's domain", pods: members("", "p", "q", "s"), more: group("minimum: 2, required: [zone]"), good: "p@c q@c ?s", bad: "p@a q@a ?s", want: "s b NotMaximal"},
	})
}

func TestFair(t *testing.T) {
	const onA = "nodeSelector: {host: a}, containers: [{name: c, resources: {requests: {cpu: 3}}}]"
	choosy := required("podAntiAffinity", "{"+webBy("host")+"}")
	tell(t, (*verify.Outcome).Fair, []story{
		{name: "priority", pods: []string{"q " + spec(onA, "priority: 1"), "p " + spec(onA)}, good: "q@a ?p", bad: "p@a ?q", want: "q a Unfair"},
		{name: "queue order", pods: []string{"p " + spec(onA), "q " + spec(onA)}, good: "p@a ?q", bad: "q@a ?p", want: "p a Unfair"},
		{
			name: "a pod with inter-pod rules has a claim on lower priorities only", pods: []string{"p " + spec(onA, choosy), "q " + spec(onA), "low " + spec(onA, "priority: -1")},
			good: "q@a ?p ?low", bad: "low@a ?p", want: "p a Unfair",
		},
		{
			name: "a pod that a rule selects need not yield", pods: []string{"r@c " + spec(choosy), "p " + spec(onA), "q " + web + ", " + spec(onA), "s " + spec(onA)},
			good: "q@a ?p", bad: "s@a ?p", want: "p a Unfair",
		},
		{
			name: "nor a nominated one", pods: []string{"p " + spec(onA), "q status: {nominatedNodeName: b}, " + spec(onA), "s " + spec(onA)},
			good: "q@a ?p", bad: "s@a ?p", want: "p a Unfair",
		},
	})
}
