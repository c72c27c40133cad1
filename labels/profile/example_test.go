package profile_test

import (
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/labels/profile"
)

// An infra node gets the search profile for as long as it runs a search pod.
func Example() {
	rules, err := profile.Compile([]profile.Tuned{{
		Name: "default",
		Recommend: []profile.Rule{
			{Profile: "search", Priority: new(uint64(10)), Match: []profile.Match{{
				Type: profile.MatchPod, Label: new("app"), Value: new("es"),
				Match: []profile.Match{{Label: new("node-role.kubernetes.io/infra")}},
			}}},
			{Profile: "openshift-node", Priority: new(uint64(30))},
		},
	}}, nil)
	if err != nil {
		log.Fatal(err)
	}

	var tracker profile.Tracker
	retune := func(event string, changed []string) {
		fmt.Println(event, "changes", changed)
		for _, node := range changed {
			choice, err := tracker.Choose(rules, node)
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(" ", node, "gets", choice.Profile, "by", choice.Rule)
		}
	}
	search := func(name string) *v1.Pod {
		return &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "logs", Name: name, Labels: map[string]string{"app": "es"}},
			Spec:       v1.PodSpec{NodeName: "infra-1"},
		}
	}
	tracker.SetNode(&v1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: "infra-1", Labels: map[string]string{"node-role.kubernetes.io/infra": ""},
	}})
	retune("adding es-0", tracker.SetPod(search("es-0")))
	retune("adding es-1", tracker.SetPod(search("es-1")))
	retune("removing es-0", tracker.RemovePod("logs", "es-0"))
	retune("removing es-1", tracker.RemovePod("logs", "es-1"))
	// Output:
	// adding es-0 changes [infra-1]
	//   infra-1 gets search by default[0]
	// adding es-1 changes []
	// removing es-0 changes []
	// removing es-1 changes [infra-1]
	//   infra-1 gets openshift-node by default[1]
}
