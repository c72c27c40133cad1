package manifest

import (
	"bytes"
	"reflect"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/flowsched/flowsched/gang"
	"github.com/flowsched/flowsched/internal/model"
	"github.com/flowsched/flowsched/rollout"
)

// workloadRefField is how a pod of Kubernetes 1.35 names its gang. The Pod type lacks it.
const workloadRefField = "workloadRef"

func isWorkloadRef(parent reflect.Type, field string) bool {
	return field == workloadRefField && parent == reflect.TypeFor[v1.PodSpec]()
}

// keepWorkloadRef gives an object the gang that decoding it from data has dropped, if any.
func keepWorkloadRef(object metav1.Object, data []byte) error {
	if !bytes.Contains(data, []byte(workloadRefField)) {
		return nil
	}
	var fields map[string]any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &fields); err != nil {
		return err
	}
	return model.KeepWorkloadRef(object, fields)
}

// labelPartition says which partition of its task a Volcano Job's pod is in.
func labelPartition(pod *v1.Pod, policy *gang.PartitionPolicy, index int) {
	if policy != nil {
		pod.Labels = rollout.WithLabel(pod.Labels, gang.VolcanoPartitionKey, strconv.Itoa(index/max(int(policy.PartitionSize), 1)))
	}
}
