package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flowsched/flowsched/internal/admission"
)

// Source is something to read: a file, a folder or a stream.
type Source struct {
	name   string
	stream io.Reader
}

// Path names a file, or a folder. A folder stands for the .json, .yaml and .yml
// files below it, in lexical order, leaving out names that begin with a dot, and
// with a warning the files that hold no Kubernetes object.
func Path(path string) Source { return Source{name: path} }

// Stream reads r to its end. The name appears in errors.
func Stream(name string, r io.Reader) Source { return Source{name: name, stream: r} }

// Options adjust Load. The zero value reads the objects as they are written.
type Options struct {
	// Expand plays the controllers. It adds the pods that workloads still lack, with
	// their ReplicaSets and claims, binds new claims, and charges quotas.
	Expand bool
	// Namespace is for objects that name none. Empty means "default".
	Namespace string
	// RequireInput makes an error of a stream or pipe that holds no document, as that of a
	// failed "helm template" does. Otherwise it gets a warning, like an empty file.
	RequireInput bool
	// Distinct makes an error of a name that is given twice. Otherwise the later object is
	// applied to the earlier one.
	Distinct bool
	// Progress, if set, is called every few megabytes, from Load's goroutine. The
	// size of a stream is reported as 0.
	Progress func(name string, read, size int64)
}

// Result is what the sources held.
type Result struct {
	// Objects are in the order of their first appearance, followed by those that
	// expansion made. The pods of one workload share memory: copy before changing.
	Objects []metav1.Object
	// Changes are the objects that manifests named, as against those that were only dumped.
	Changes []Change
	// Manifests counts the objects, of any kind, that were no part of a dump.
	Manifests int
	// Hooks has the pods of each Helm hook that runs to its end before the rest of the
	// release is applied. They compete for room with no new pod, and are not in Objects.
	Hooks [][]*v1.Pod
	// Rejected are pending pods that were left out of Objects.
	Rejected []Rejected
	// Skipped counts, by kind, the objects that have no bearing on a plan.
	Skipped map[string]int
	// Expanded is the number of pods made for workloads.
	Expanded int
	// Warnings are for people: unknown fields, objects given twice, and the like.
	Warnings []string

	rules *admission.Rules
}

// Change is an object that a manifest named.
type Change struct {
	// Object is as it would be once applied. It is in [Result.Objects], unless it is a
	// refused claim, a pod in [Result.Hooks], or a workload of a kind that is skipped.
	// The last, such as a CronJob or an Argo Rollout, is unstructured.
	Object metav1.Object
	// Live is the dumped object that it replaces, or nil.
	Live metav1.Object
	// New is true if the object is yet to be created. It is false with no Live for a pod or
	// claim that was written by hand as one that exists.
	New bool
	// Err says why the API server would refuse the change, if it would.
	Err error
}

// Admit returns a copy of a new pod as the cluster in the sources would store it: with
// its defaults, and what LimitRanges and its priority and runtime classes add.
func (r *Result) Admit(pod *v1.Pod) (*v1.Pod, error) {
	pod = pod.DeepCopy()
	if err := r.rules.Pod(pod, nil); err != nil {
		return nil, err
	}
	return pod, nil
}

// Rejected is a pending pod that the API server would refuse, or that has a
// scheduling rule which could not be read.
type Rejected struct {
	metav1.ObjectMeta
	Err error
}

// Load reads the sources in order. A fault in a pending pod rejects that pod alone.
// Any other fault could make a whole plan wrong, and is returned as an error that
// names the file, the document and the field.
func Load(opts Options, sources ...Source) (*Result, error) {
	l := &loader{
		opts:    opts,
		decoder: decoder{namespace: cmp.Or(opts.Namespace, metav1.NamespaceDefault)},
		store:   store{index: map[key]*entry{}, notes: map[string]note{}, mentions: map[mention]bool{}},
		skipped: map[string]int{},
	}
	for _, s := range sources {
		if err := l.readSource(s); err != nil {
			return nil, err
		}
	}
	if l.repeated != nil {
		return nil, l.repeated
	}
	l.applyHooks()
	result := &Result{Skipped: l.skipped, Manifests: l.manifests, rules: admit(&l.store)}
	if opts.Expand {
		var err error
		result.Expanded, err = expand(&l.store, result.rules)
		if err != nil {
			return nil, err
		}
	}
	result.collect(l.entries)
	result.Warnings = slices.Concat(l.unused, l.warnings())
	return result, nil
}

func (r *Result) collect(entries []*entry) {
	hooks := map[*entry]int{}
	for _, e := range entries {
		if e.rejected != nil {
			r.Rejected = append(r.Rejected, Rejected{e.object.(*v1.Pod).ObjectMeta, e.wrap(e.rejected)})
			continue
		}
		if e.named {
			r.Changes = append(r.Changes, Change{e.object, e.live, e.fresh, e.wrap(e.refused)})
		}
		pod, isPod := e.object.(*v1.Pod)
		switch hook := cmp.Or(e.maker, e); {
		case isPod && hook.endsFirst():
			if _, ok := hooks[hook]; !ok {
				hooks[hook], r.Hooks = len(r.Hooks), append(r.Hooks, nil)
			}
			r.Hooks[hooks[hook]] = append(r.Hooks[hooks[hook]], pod)
		case e.kind.foreign, e.kind.name == "PersistentVolumeClaim" && e.fresh && e.refused != nil:
		default:
			r.Objects = append(r.Objects, e.object)
		}
	}
}

type loader struct {
	store
	opts Options
	decoder
	hooks     []*entry // wait until it is known which of them run
	manifests int
	skipped   map[string]int
	unused    []string // a warning for each source that held no object
	seen      int      // objects, skipped ones included
	repeated  error    // for the first name that is given twice, if none may be
}

func (l *loader) add(e *entry) {
	if e.named {
		l.manifests++
	}
	switch {
	case e.refused != nil:
		l.warn(e, "was skipped: "+e.refused.Error())
		l.skipped[e.kind.name]++
	case isHook(e):
		l.hooks = append(l.hooks, e)
	case l.opts.Distinct && l.index[e.key()] != nil:
		l.repeated = cmp.Or(l.repeated, e.wrap(errors.New("metadata.name: appears twice")))
	default:
		l.apply(e)
	}
}

func (l *loader) readSource(s Source) error {
	if s.stream != nil {
		return l.read(s.name, s.stream, -1)
	}
	info, err := os.Stat(s.name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return l.readFile(s.name)
	}
	files := 0
	err = fs.WalkDir(os.DirFS(s.name), ".", func(path string, d fs.DirEntry, err error) error {
		hidden := err == nil && path != "." && strings.HasPrefix(d.Name(), ".")
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", s.name, err)
		case hidden && d.IsDir():
			return fs.SkipDir
		case hidden || d.IsDir() || !slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(path))):
			return nil
		}
		files++
		err = l.readFile(filepath.Join(s.name, path))
		if _, ok := errors.AsType[noObjects](err); ok {
			l.unused = append(l.unused, filepath.Join(s.name, path)+" was skipped, as it holds no Kubernetes object")
			return nil
		}
		return err
	})
	if err == nil && files == 0 {
		return fmt.Errorf("%s: the folder has no .json, .yaml or .yml file", s.name)
	}
	return err
}

func (l *loader) readFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read from
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() > maxInputBytes {
		return fmt.Errorf("%s: %w", path, errInputSize())
	}
	if info.Mode()&fs.ModeNamedPipe != 0 {
		return l.read(path, f, -1)
	}
	return l.read(path, f, info.Size())
}

// noObjects is the error for a source that has documents, but no Kubernetes object.
type noObjects struct{ error }

// read takes a size of -1 for a stream.
func (l *loader) read(name string, r io.Reader, size int64) error {
	in, seen, objects := newInput(r), l.seen, 0
	var stray error
	err := split(name, in, func(batch []piece) error {
		for _, d := range l.decodeAll(batch) {
			objects += len(d.entries) + len(d.skipped)
			stray = cmp.Or(stray, d.stray)
			if d.err != nil || stray != nil && objects > 0 {
				return cmp.Or(stray, d.err)
			}
			l.seen += max(1, len(d.entries)+len(d.skipped))
			if l.seen > maxObjects {
				return fmt.Errorf("%s: %w", name, errObjects())
			}
			for _, e := range d.entries {
				l.add(e)
			}
			l.manifests += d.named
			for _, kind := range d.skipped {
				l.skipped[kind]++
			}
		}
		if l.opts.Progress != nil {
			l.opts.Progress(name, in.source.count, max(size, 0))
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case stray != nil:
		return noObjects{stray}
	case l.seen > seen:
	case size < 0 && l.opts.RequireInput:
		return fmt.Errorf("%s is empty; did the command that writes it fail?", name)
	default:
		l.unused = append(l.unused, name+" is empty")
	}
	return nil
}
