// Package conformance runs the plugins of the real kube-scheduler in-process, so
// that tests can compare flowsched's verdicts with theirs and benchmarks can
// compare its speed. It is a module of its own to keep k8s.io/kubernetes out of
// the library's dependencies.
package conformance
