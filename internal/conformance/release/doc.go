// Package release compares forecasts with what a real control plane does with generated
// releases. It has only tests, which need etcd and Kubernetes' servers on the PATH.
//
//	go test ./release -releases 300 -timeout 1h
package release
