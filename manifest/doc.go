// Package manifest reads Kubernetes objects from the JSON and YAML that kubectl,
// Helm and people write, and returns them as a cluster would hold them: with
// defaults set, and with priority, runtime and storage classes resolved.
//
// The built-in kinds that a snapshot holds are returned as their API types. PodGroups,
// Volcano Jobs, Tuned objects, machine config pools, MachineDeployments and MachineSets
// are returned unstructured. Other kinds are skipped and counted.
//
// An object that an API server has stored is part of a dump, and any other is a manifest.
// A manifest is merged with the dumped object of its name as by "kubectl apply" or Helm,
// and is then listed in [Result.Changes]. Helm hooks count only at their own events.
//
// A field that a newer cluster added is ignored with a warning. One that is a likely
// misspelling, or a scheduling field in the wrong place, is a fault.
//
// # Limits
//
// An input past a limit is refused with [ErrLimit]: 16 GiB in one file or stream,
// 2,000,000 objects in all, 4 MiB and 100,000 values in one object, 200 levels of
// nesting, YAML aliases that make a document 100 times as long or add 16 MiB in all,
// and 500,000 pods and claims made for workloads.
package manifest
