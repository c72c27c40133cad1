// Package marks names the labels and annotations by which pods, or their controllers, name another
// scheduler's queue.
package marks

// Volcano's is an annotation, and the others are labels.
const (
	VolcanoQueue = "scheduling.volcano.sh/queue-name"
	KueueQueue   = "kueue.x-k8s.io/queue-name"
	KAIQueue     = "kai.scheduler/queue"
)
