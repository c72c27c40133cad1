// Package rollout compares flowsched's rollout arithmetic with Kubernetes' own
// controllers and their utilities. It has only tests.
package rollout
