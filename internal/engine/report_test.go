package engine

import (
	"errors"
	"math"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/flow"
	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/internal/problem"
	"github.com/flowsched/flowsched/internal/queue"
	"github.com/flowsched/flowsched/internal/solve"
)

func TestANetworkThatCannotBeSolvedIsAnError(t *testing.T) {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	node.Status.Allocatable = v1.ResourceList{v1.ResourcePods: resource.MustParse("1")}
	pods := []*v1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
	state := cluster.New("")
	err := state.Load(t.Context(), &model.Snapshot{Nodes: []*v1.Node{node}, Pods: pods})
	if err != nil {
		t.Fatal(err)
	}
	p, err := problem.Compile(t.Context(), state, queue.New(state.Pending()), problem.Options{})
	if err != nil {
		t.Fatal(err)
	}
	p.Classes[0].Nodes.Extra = []int64{math.MinInt64 / 2} // no input gives such a cost
	if plan, err := report(t.Context(), t.Context(), solve.Solve(t.Context(), p, solve.Options{}), nil, Listed); plan != nil || !errors.Is(err, flow.ErrOverflow) {
		t.Errorf("got the plan %v and the error %v", plan, err)
	}
}
