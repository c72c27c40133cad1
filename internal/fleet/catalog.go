package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/model"
)

// The annotations of a Node that give its price, and how many like it may be bought.
const (
	priceKey = "flowsched.io/price"
	maxKey   = "flowsched.io/max"
)

// maxPrice keeps sums of prices finite, and exact to well within a unit.
const maxPrice = 1e12

// Template converts to the public NodeTemplate.
type Template struct {
	Node    *v1.Node
	Price   float64
	Max     *int
	Objects []metav1.Object
}

// ReadCatalog makes templates of annotated nodes, and of the objects that name them.
func ReadCatalog(objects []metav1.Object) ([]Template, error) {
	catalog, byNode := make([]Template, 0, len(objects)), map[string][]metav1.Object{}
	for i, obj := range objects {
		obj, err := model.Read(obj)
		if err != nil {
			return nil, fmt.Errorf("object %d: %w", i, err)
		}
		node, isNode := obj.(*v1.Node)
		if !isNode {
			if name, ok := nodeOf(obj); ok {
				byNode[name] = append(byNode[name], obj)
			}
			continue
		}
		t, err := readTemplate(node)
		if err != nil {
			return nil, fmt.Errorf("template %q: %w", node.Name, err)
		}
		catalog = append(catalog, t)
	}
	for i := range catalog {
		name := catalog[i].Node.Name
		catalog[i].Objects = byNode[name]
		delete(byNode, name)
	}
	for _, obj := range objects {
		if name, ok := nodeOf(obj); ok && byNode[name] != nil {
			return nil, fmt.Errorf("%T %q is for the template %q, which is not in the catalog", obj, obj.GetName(), name)
		}
	}
	return catalog, checkCatalog(catalog)
}

// nodeOf returns the node that an object is for, if it is of a kind that may come with a template.
func nodeOf(obj metav1.Object) (name string, ok bool) {
	switch o := obj.(type) {
	case *storagev1.CSINode:
		return o.Name, true
	case *v1.Pod:
		return o.Spec.NodeName, true
	case *resourcev1.ResourceSlice:
		return *cmp.Or(o.Spec.NodeName, new("")), true
	}
	return "", false
}

func readTemplate(node *v1.Node) (t Template, err error) {
	var priced bool
	t.Node = node
	t.Price, priced, err = priceOf(node)
	if err != nil || !priced {
		return t, cmp.Or(err, fmt.Errorf("annotation %s is missing", priceKey))
	}
	if text, limited := node.Annotations[maxKey]; limited {
		most, err := strconv.Atoi(text)
		if err != nil {
			return t, fmt.Errorf("annotation %s: %q is not a whole number", maxKey, text)
		}
		t.Max = &most
	}
	return t, nil
}

func priceOf(node *v1.Node) (price float64, priced bool, _ error) {
	text, priced := node.Annotations[priceKey]
	if !priced {
		return 0, false, nil
	}
	price, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, false, fmt.Errorf("annotation %s: %q is not a number", priceKey, text)
	}
	return price, true, checkPrice(price)
}

func checkPrice(price float64) error {
	switch {
	case price < 0:
		return fmt.Errorf("the price %v is negative", price)
	case price > maxPrice || math.IsNaN(price):
		return fmt.Errorf("the price %v is not a number up to %g", price, maxPrice)
	}
	return nil
}

func checkCatalog(catalog []Template) error {
	seen := make(map[string]bool, len(catalog))
	for i := range catalog {
		t := &catalog[i]
		if t.Node == nil || t.Node.Name == "" {
			return fmt.Errorf("template %d: metadata.name is empty", i)
		}
		err := t.check()
		if seen[t.Node.Name] {
			err = errors.New("metadata.name: appears twice")
		}
		if err != nil {
			return fmt.Errorf("template %q: %w", t.Node.Name, err)
		}
		seen[t.Node.Name] = true
	}
	return nil
}

func allocatable(node *v1.Node) v1.ResourceList {
	if node.Status.Allocatable == nil {
		return node.Status.Capacity
	}
	return node.Status.Allocatable
}

// HoldsPods reports whether a node has a slot for a pod, as a template must.
func HoldsPods(node *v1.Node) bool {
	slots := allocatable(node)[v1.ResourcePods]
	return slots.Sign() > 0
}

func (t *Template) check() error {
	if !HoldsPods(t.Node) {
		return errors.New("status.allocatable.pods: missing, so no pod would fit")
	}
	if t.Max != nil && *t.Max < 0 {
		return fmt.Errorf("the limit %d is negative", *t.Max)
	}
	for i, obj := range t.Objects {
		if _, err := model.Read(obj); err != nil {
			return fmt.Errorf("object %d: %w", i, err)
		}
		if _, ok := nodeOf(obj); !ok {
			return fmt.Errorf("object %d: a %T cannot come with a node", i, obj)
		}
		if slice, ok := obj.(*resourcev1.ResourceSlice); ok && slice.Spec.NodeName == nil {
			return fmt.Errorf("ResourceSlice %q: spec.nodeName is not set, so its devices are not the node's own", slice.Name)
		}
	}
	return checkPrice(t.Price)
}

func (q *question) readCatalog() error {
	if err := checkCatalog(q.Catalog); err != nil {
		return err
	}
	q.Catalog = slices.Clone(q.Catalog)
	slices.SortFunc(q.Catalog, func(a, b Template) int { return strings.Compare(a.Node.Name, b.Node.Name) })
	if len(q.Catalog) > 0 {
		q.findDaemons()
	}
	return nil
}

// offeringOf returns the labels by which a cloud prices a node.
func offeringOf(node *v1.Node) [3]string {
	return [...]string{node.Labels[v1.LabelInstanceTypeStable], node.Labels[v1.LabelTopologyZone], node.Labels["karpenter.sh/capacity-type"]}
}

// priceNodes reads the real nodes' prices. One without any has that of its offering in the
// catalog, or the lowest of several.
func (q *question) priceNodes() error {
	q.prices = map[string]float64{}
	var offerings map[[3]string]float64
	for _, node := range q.origin.State().Table().Nodes {
		price, priced, err := priceOf(node)
		if err != nil {
			return fmt.Errorf("node %q: %w", node.Name, err)
		}
		if offering := offeringOf(node); !priced && offering[0] != "" {
			if offerings == nil {
				offerings = q.offerings()
			}
			price, priced = offerings[offering]
		}
		if priced {
			q.prices[node.Name] = price
		}
	}
	return nil
}

func (q *question) offerings() map[[3]string]float64 {
	prices := map[[3]string]float64{}
	for _, t := range q.Catalog {
		if price, known := prices[offeringOf(t.Node)]; !known || t.Price < price {
			prices[offeringOf(t.Node)] = t.Price
		}
	}
	return prices
}
