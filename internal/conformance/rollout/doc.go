// Package rollout compares flowsched's rollout arithmetic with Kubernetes' own
// Deployment controller and its utilities. It has only tests.
package rollout
