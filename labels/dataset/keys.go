// Package dataset builds and reads the labels of Fluid (fluid.io), which caches
// datasets on nodes, and works out where a pod should run to be near its data.
//
// Fluid labels each node that holds a cache with a key made from the dataset's
// namespace and name. Those keys are ambiguous, since namespace "a-b" with name
// "c" reads the same as "a" with "b-c", so this package builds them and offers no
// way back. [ForPod] says which datasets a pod requires or prefers, and
// [Weights.Preferences] ranks the nodes, zones and regions that cache one.
package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The keys that are the same for every dataset.
const (
	CountKey              = "fluid.io/dataset-num"                 // node: how many datasets it caches
	ManagedByKey          = "fluid.io/managed-by"                  // claim: the managing dataset
	WrappedByKey          = "fluid.io/wrapped-by"                  // claim: the older form of ManagedByKey
	ReferringNameKey      = "fluid.io/dataset.referring-name"      // claim: the dataset it refers to
	ReferringNamespaceKey = "fluid.io/dataset.referring-namespace" // claim: that dataset's namespace
	InjectionKey          = "fluid.io/enable-injection"            // pod: "false" turns locality off
	MarkerKey             = "fluid.io/dataset"                     // marks an object as a dataset's
	PublishMethodKey      = "fluid.io/node-publish-method"         // volume: how it is mounted
	ReplicasKey           = "controller.runtime.fluid.io/replicas" // a runtime controller's size
)

// Required is the value of a [SchedKey] label that makes locality a hard rule.
const Required = "required"

// ErrInvalid is wrapped by every error of this package.
var ErrInvalid = errors.New("invalid dataset label")

const (
	cachePrefix = "fluid.io/s-"
	fusePrefix  = "fluid.io/f-"
	schedPrefix = "fluid.io/dataset."
	schedSuffix = ".sched"

	// longKey is the length, prefix included, from which Fluid uses the UID.
	longKey = 63
)

// Dataset names a Fluid dataset. An empty namespace means "default".
type Dataset struct {
	Namespace string
	Name      string
	// UID stands in for the namespace and name in a key of 63 characters or more.
	// Without it such a key is kept if it is a valid label key, or else is an error.
	UID types.UID
}

// String returns "namespace/name".
func (d Dataset) String() string { return d.namespace() + "/" + d.Name }

func (d Dataset) namespace() string { return cmp.Or(d.Namespace, metav1.NamespaceDefault) }

// CacheKey returns the node label that is "true" where the dataset is cached.
func (d Dataset) CacheKey() (string, error) { return d.key(cachePrefix) }

// FuseKey returns the node label that is "true" where its FUSE client runs.
func (d Dataset) FuseKey() (string, error) { return d.key(fusePrefix) }

// RuntimeKey returns the node label that is "true" where a runtime, such as
// "alluxio", caches the dataset.
func (d Dataset) RuntimeKey(runtime string) (string, error) {
	if runtime == "" {
		return "", d.invalid("no runtime")
	}
	return d.key(cachePrefix + runtime + "-")
}

// Medium is the kind of storage whose size a [Dataset.SizeKey] label gives.
type Medium string

// The media.
const (
	Memory Medium = "m"
	Disk   Medium = "d"
	Total  Medium = "t"
)

// SizeKey returns the node label that gives the size of a runtime's cache.
func (d Dataset) SizeKey(runtime string, medium Medium) (string, error) {
	if runtime == "" {
		return "", d.invalid("no runtime")
	}
	if medium != Memory && medium != Disk && medium != Total {
		return "", d.invalid(fmt.Sprintf("unknown medium %q", medium))
	}
	return d.key(cachePrefix + "h-" + runtime + "-" + string(medium) + "-")
}

func (d Dataset) key(prefix string) (string, error) {
	if d.Name == "" {
		return "", d.invalid("no name")
	}
	key := prefix + d.namespace() + "-" + d.Name
	if len(key) >= longKey && d.UID != "" {
		key = prefix + string(d.UID)
	}
	return d.checked(key)
}

func (d Dataset) checked(key string) (string, error) {
	if problems := content.IsLabelKey(key); len(problems) > 0 {
		return "", d.invalid(fmt.Sprintf("key %q: %s", key, strings.Join(problems, "; ")))
	}
	return key, nil
}

func (d Dataset) invalid(problem string) error {
	return fmt.Errorf("dataset %q: %w: %s", d, ErrInvalid, problem)
}

// SchedKey returns the pod label that says how much the pod needs to be near the
// claim called name. The name is 1 to 49 of the characters A-Za-z0-9.-
func SchedKey(name string) (string, error) {
	key := schedPrefix + name + schedSuffix
	if !isSchedName(name) || len(content.IsLabelKey(key)) > 0 {
		return "", fmt.Errorf("claim %q: %w: the name must be 1 to 49 of the characters A-Za-z0-9.-", name, ErrInvalid)
	}
	return key, nil
}

// ParseSchedKey returns the name in a key of the form fluid.io/dataset.NAME.sched.
func ParseSchedKey(key string) (name string, ok bool) {
	rest, hasPrefix := strings.CutPrefix(key, schedPrefix)
	name, hasSuffix := strings.CutSuffix(rest, schedSuffix)
	if !hasPrefix || !hasSuffix || !isSchedName(name) {
		return "", false
	}
	return name, true
}

func isSchedName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-"
	return name != "" && strings.Trim(name, allowed) == ""
}
