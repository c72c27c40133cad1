package cluster

import (
	"hash/maphash"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/flowsched/flowsched/internal/model"
)

// Fingerprint stands for a pod's key, or its labels. It is worked out while the pod is
// being read, so that later steps need not fetch those from memory again. At 128 randomly
// seeded bits, different ones do not share a fingerprint.
type Fingerprint [2]uint64

// Labelling stands for a pod's namespace and labels.
type Labelling struct {
	shared   Fingerprint
	ordinals uint64 // tell apart only the pods that share the rest
}

// Unnumbered leaves out the ordinals.
func (l Labelling) Unnumbered() Labelling { return Labelling{shared: l.shared} }

// IsOrdinal reports whether a label is one of those in which the pods of a StatefulSet, or of an indexed Job, all differ.
func IsOrdinal(key string) bool {
	return key == batchv1.JobCompletionIndexAnnotation || key == appsv1.PodIndexLabel || key == appsv1.StatefulSetPodNameLabel
}

type seeds [2]maphash.Seed

func (s seeds) of(key model.Key) Fingerprint {
	return Fingerprint{maphash.Comparable(s[0], key), maphash.Comparable(s[1], key)}
}

func (s seeds) ofLabels(namespace string, set map[string]string) Labelling {
	l := Labelling{shared: Fingerprint{maphash.String(s[0], namespace), maphash.String(s[1], namespace)}}
	for key, value := range set {
		if label := s.of(model.Key{Namespace: key, Name: value}); IsOrdinal(key) {
			l.ordinals += label[0]
		} else {
			l.shared[0], l.shared[1] = l.shared[0]+label[0], l.shared[1]+label[1]
		}
	}
	return l
}
