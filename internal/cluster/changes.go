package cluster

// Changes are kept until they are read, but only so many, so that deleted pods are let go. A
// reader that has missed more starts afresh.
const minKept, maxKept, keptPerPod = 64, 8192, 2

// Change is a pod that came, or with a sign of -1 went. An update is one of each.
type Change struct {
	*Pod
	Sign int
}

// changeLog lets what is kept between plans follow the events.
type changeLog struct {
	pods      []Change
	forgotten int  // how many came before those
	read      bool // until it is, nothing is kept
	objects   int  // events for what is neither pod nor node
	// upheavals counts the events that may change what any selector picks.
	upheavals int
}

func (s *State) note(pod *Pod, sign int) {
	if pod.Shape != nil && pod.Shape.readsNamespaces {
		before := s.namespaceReaders
		s.namespaceReaders += sign
		if before == 0 {
			s.log.upheavals++
		}
	}
	if pod.Phase == Bound {
		s.demands.Add(pod.Shape, int64(sign))
	}
	book := &s.log
	if !book.read {
		return
	}
	if len(book.pods) >= min(minKept+keptPerPod*s.pods.Len(), maxKept+len(s.hosts)) {
		book.pods, book.forgotten = nil, book.forgotten+len(book.pods)
	}
	book.pods = append(book.pods, Change{pod, sign})
}

// Version names one moment of one state. Equal versions give equal plans. The zero value is of none.
type Version struct {
	state                    *State
	table                    *Table
	pods, objects, upheavals int
}

// Version returns the present one.
func (s *State) Version() Version {
	s.log.read = true
	return Version{s, s.Table(), s.log.forgotten + len(s.log.pods), s.log.objects, s.log.upheavals}
}

// News is what has happened since a version.
type News struct {
	Pods    []Change // the next event rewrites it
	Objects bool     // that are neither pods nor nodes have changed
	// Lost is set in place of the others if nodes or namespaces have changed, or too many pods.
	Lost bool
}

// Follow returns the news since a version, and advances that to the present.
func (s *State) Follow(v *Version) News {
	since := *v
	*v = s.Version()
	if since.state != s || since.table != v.table || since.upheavals != v.upheavals || since.pods < s.log.forgotten {
		return News{Lost: true}
	}
	return News{Pods: s.log.pods[since.pods-s.log.forgotten:], Objects: since.objects != v.objects}
}

// DropNews lets go of the news so far, once every reader has followed it.
func (s *State) DropNews() {
	clear(s.log.pods)
	s.log.pods, s.log.forgotten = s.log.pods[:0], s.log.forgotten+len(s.log.pods)
}

// MayBeUndecided reports whether some term may be impossible to evaluate, for want of a
// Namespace, because of this pod.
func (s *State) MayBeUndecided(pod *Pod) bool {
	return s.namespaceReaders > 0 && (s.Namespace(pod.Namespace) == nil || pod.Shape != nil && pod.Shape.readsNamespaces)
}
