package fleet

import (
	"maps"
	"strconv"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flowsched/flowsched/internal/cluster"
	"github.com/flowsched/flowsched/internal/disruption"
	"github.com/flowsched/flowsched/internal/model"
)

// Node is a node to add.
type Node struct {
	Name     string
	Template *Template
	// Objects are the node itself, and then all that comes with it.
	Objects []metav1.Object
}

// namer gives new nodes the name of their template and a number.
type namer struct {
	*world
	taken map[string]bool // by the nodes that have been added, even if they have gone again
	last  map[*Template]int
}

func (w *world) newNamer() *namer {
	n := &namer{w, map[string]bool{}, map[*Template]int{}}
	for _, step := range w.steps {
		for _, node := range step.Added {
			n.taken[node.Name] = true
		}
	}
	return n
}

func (n *namer) next(t *Template) string {
	for {
		n.last[t]++
		name := t.Node.Name + "-" + strconv.Itoa(n.last[t])
		if !n.taken[name] && !n.wasThere(name) && len(n.State().ResidentsOf(name)) == 0 {
			n.taken[name] = true
			return name
		}
	}
}

// Instance returns a node made from the template, and the objects other than pods that come with it.
func (t *Template) Instance(name string) []metav1.Object {
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: make(map[string]string, len(t.Node.Labels)+1), Annotations: t.Node.Annotations},
		Spec:       v1.NodeSpec{Taints: t.Node.Spec.Taints, Unschedulable: t.Node.Spec.Unschedulable}, Status: t.Node.Status,
	}
	maps.Copy(node.Labels, t.Node.Labels)
	node.Labels[v1.LabelHostname] = name
	objects := []metav1.Object{node}
	for _, obj := range t.Objects {
		switch o := obj.(type) {
		case *storagev1.CSINode:
			objects = append(objects, &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: o.Annotations}, Spec: o.Spec})
			t.ownTopology(node, o)
		case *resourcev1.ResourceSlice:
			slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name + "-" + o.Name}, Spec: o.Spec}
			slice.Spec.NodeName, slice.Spec.Pool.Name = &name, name
			if o.Spec.Pool.Name != t.Node.Name {
				slice.Spec.Pool.Name += "/" + o.Spec.Pool.Name
			}
			objects = append(objects, slice)
		}
	}
	return objects
}

// ownTopology gives a node its own value of each label by which a driver tells single nodes apart.
func (t *Template) ownTopology(node *v1.Node, limits *storagev1.CSINode) {
	for _, driver := range limits.Spec.Drivers {
		for _, key := range driver.TopologyKeys {
			if value := t.Node.Labels[key]; value != "" && value == t.Node.Labels[v1.LabelHostname] {
				node.Labels[key] = node.Name
			}
		}
	}
}

// launch makes a node, with a copy of each of some pods.
func (w *world) launch(t *Template, name string, residents []*v1.Pod) *Node {
	n := &Node{name, t, t.Instance(name)}
	node := n.Objects[0].(*v1.Node)
	node.Annotations = labels.Merge(t.Node.Annotations, labels.Set{priceKey: strconv.FormatFloat(t.Price, 'g', -1, 64)})
	delete(node.Annotations, maxKey)
	for _, resident := range residents {
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: resident.Namespace, Name: resident.Name + "-" + name,
				Labels: resident.Labels, Annotations: resident.Annotations, OwnerReferences: resident.OwnerReferences,
			},
			Spec: resident.Spec, Status: v1.PodStatus{Phase: v1.PodRunning},
		}
		pod.Spec.NodeName = name
		if !disruption.GoesWithNode(pod) {
			pod.Annotations = labels.Merge(pod.Annotations, labels.Set{v1.MirrorPodAnnotationKey: name})
		}
		for w.State().Pod(model.KeyOf(pod)) != nil {
			pod.Name += "-x"
		}
		n.Objects = append(n.Objects, pod)
	}
	return n
}

func (w *world) add(nodes []*Node) {
	for _, node := range nodes {
		w.upsert(node.Objects...)
	}
}

func (w *world) cordon(name string) {
	node := *w.node(name)
	node.Spec.Unschedulable = true
	w.upsert(&node)
}

// retire deletes a node, and the pods that go with it.
func (w *world) retire(name string) {
	for _, pod := range w.State().ResidentsOf(name) {
		w.remove(pod.Object)
	}
	w.remove(w.node(name))
}

// unbind makes a pod pending. A running one stands for its own replacement from then on.
func (w *world) unbind(pod *cluster.Pod) *cluster.Pod {
	if pod.Phase != cluster.Bound {
		return pod
	}
	w.Replace(pod.Ref())
	return w.State().Pod(pod.Key)
}

// price returns that of a node, real or added, and whether it has one.
func (w *world) price(name string) (float64, bool) {
	if price, priced := w.prices[name]; priced || w.wasThere(name) {
		return price, priced
	}
	price, priced, _ := priceOf(w.node(name)) // which launch has written
	return price, priced
}

// stock returns how many more nodes may be bought of each template that has a limit.
func (w *world) stock() map[*Template]int {
	left := map[*Template]int{}
	for i := range w.Catalog {
		if t := &w.Catalog[i]; t.Max != nil {
			left[t] = *t.Max
		}
	}
	for _, step := range w.steps {
		for _, node := range step.Added {
			left[node.Template]--
		}
	}
	return left
}
