package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flowsched/flowsched/gang"
)

// queueSources are the resources by whose objects pods' names of queues come to count.
var queueSources = map[schema.GroupResource]gang.Source{
	{Group: "scheduling.volcano.sh", Resource: "queues"}: gang.Volcano,
	{Group: "scheduling.run.ai", Resource: "queues"}:     gang.KAI,
	{Group: "kueue.x-k8s.io", Resource: "localqueues"}:   gang.Kueue,
	{Group: "kueue.x-k8s.io", Resource: "clusterqueues"}: gang.Kueue,
}

// standIn keeps an empty queue in the scheduler while a resource of queues is installed and has
// not been read. Without any, pods that name a queue would be placed as if there were none. With
// it they wait, as their own is not found.
func (o *optional) standIn(unread bool) {
	if source, ok := queueSources[o.resource]; ok {
		o.apply(&gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: "(" + o.resource.Resource + " that cannot be read)"}, Source: source}, !unread)
	}
}
