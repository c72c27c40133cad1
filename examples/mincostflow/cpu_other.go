//go:build !unix

package main

import "time"

// cpuTime stands in wall time for CPU time, which is close for a solver that uses
// one thread.
func cpuTime() time.Duration { return time.Duration(time.Now().UnixNano()) }
