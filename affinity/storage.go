package affinity

import (
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/flowsched/flowsched/internal/rule/volume/claim"
	"github.com/flowsched/flowsched/labels"
	"github.com/flowsched/flowsched/labels/dataset"
)

// ErrWaiting is wrapped by the error about a claim or volume that is missing, not
// yet bound or being deleted. Ask again when the objects change.
var ErrWaiting = errors.New("waiting for a volume")

// Storage finds the objects behind a pod's claims. Each function returns nil for
// an object that is missing, and a nil function finds nothing.
type Storage struct {
	Claim  func(namespace, name string) *v1.PersistentVolumeClaim
	Volume func(name string) *v1.PersistentVolume
	Class  func(name string) *storagev1.StorageClass

	// Weights ranks the places that cache a dataset. Nil means the defaults.
	Weights *dataset.Weights
}

// Locality is where a pod's data lies.
type Locality struct {
	// Required lists selectors that must all match, besides the pod's own: one for
	// each bound volume that has node affinity, then one for each required dataset.
	Required []NodeSelector
	// Preferred draws the pod to the nodes, zones and regions that cache its datasets.
	Preferred []NodePreference
	// Unbound names the claims that wait for their first consumer. Which nodes they
	// allow depends on other pods, and is not part of Required.
	Unbound []string
}

// Locality returns the constraints that come from the pod's bound volumes and from
// the Fluid datasets that it mounts. Nodes tells which zones and regions cache a
// dataset; if it is nil, only the caching nodes themselves are preferred.
//
// Attach limits, volumes' zone labels and conflicts between pods are left to the
// scheduler in the root package.
func (s Storage) Locality(pod *v1.Pod, nodes *Nodes) (*Locality, error) {
	lookup := s.lookup()
	mounts, err := lookup.Mounts(pod)
	if err != nil {
		return nil, fmt.Errorf("pod %q: %w: %w", IdentityOf(pod).Name, ErrWaiting, err)
	}
	l := &Locality{}
	for _, m := range mounts {
		if m.Volume == nil {
			l.Unbound = append(l.Unbound, m.Claim.Name)
		} else if a := m.Volume.Spec.NodeAffinity; a != nil && a.Required != nil {
			l.Required = append(l.Required, NodeSelectorOf(a.Required))
		}
	}
	datasets := dataset.ForPod(pod, func(name string) *v1.PersistentVolumeClaim { return lookup.Claim(namespaceOf(pod), name) })
	if err := l.addDatasets(datasets, valueOr(s.Weights, dataset.DefaultWeights()), nodes); err != nil {
		return nil, fmt.Errorf("pod %q: %w spec.volumes: %w", IdentityOf(pod).Name, ErrInvalid, err)
	}
	return l, nil
}

func (l *Locality) addDatasets(datasets dataset.Locality, weights dataset.Weights, nodes *Nodes) error {
	for _, d := range datasets.Required {
		cached, err := d.Cached()
		if err != nil {
			return err
		}
		l.Required = append(l.Required, NodeSelector{{Labels: cached}})
	}
	var index *labels.Index
	if nodes != nil {
		index = nodes.labels
	}
	for _, d := range datasets.Preferred {
		if _, err := d.CacheKey(); err != nil {
			continue // no node can have such a label
		}
		preferences, err := weights.Preferences(d, index)
		if err != nil {
			return err
		}
		for _, p := range preferences {
			l.Preferred = append(l.Preferred, NodePreference{NodeTerm{Labels: p.Selector}, p.Weight})
		}
	}
	return nil
}

func (s Storage) lookup() claim.Lookup {
	l := claim.Lookup{Claim: s.Claim, Volume: s.Volume, Class: s.Class}
	if l.Claim == nil {
		l.Claim = func(string, string) *v1.PersistentVolumeClaim { return nil }
	}
	if l.Volume == nil {
		l.Volume = func(string) *v1.PersistentVolume { return nil }
	}
	if l.Class == nil {
		l.Class = func(string) *storagev1.StorageClass { return nil }
	}
	return l
}
